"""The one sort, and the one weighted quantile. Conformal thresholds lie in the upper tail, so only that is sorted."""

import math

from qhat_core.tables import Row, Rows, kernel, record, resize, rows, table_of

_FEW = 12  # points, up to which insertion is quicker than partitioning

POINT = record(value="f8", weight="f4", place="i4")  # `place` breaks ties, and says where the point came from
SORTER = record(points=table_of(POINT), bounds=table_of("i8"))


@kernel
def put(points: Rows, index: int, value: float, weight: float, place: int) -> None:
    points[index].value = value
    points[index].weight = weight
    points[index].place = place


@kernel
def _precedes(value: float, place: int, other: Row) -> bool:
    return bool((value > other.value) | ((value == other.value) & (place < other.place)))


@kernel
def _swap(points: Rows, one: int, other: int) -> None:
    value = points[one].value
    weight = points[one].weight
    place = points[one].place
    put(points, one, points[other].value, points[other].weight, points[other].place)
    put(points, other, value, weight, place)


@kernel
def _partition(points: Rows, low: int, high: int) -> int:
    """Return where the pivot ends up. The loop has no branch, as a processor could not predict one."""
    _swap(points, low + (high - low) * 5 // 13, high - 1)
    pivot = points[high - 1]
    border = low
    for index in range(low, high - 1):
        is_before = _precedes(points[index].value, points[index].place, pivot)
        _swap(points, index, border)
        border += is_before
    _swap(points, border, high - 1)
    return border


@kernel
def sort_top(sorter: Row, weight: float) -> None:
    """Put the largest points first, in descending order, until more than this weight is in place.

    This is incremental quicksort (Paredes and Navarro 2006).
    """
    points = rows(sorter.points)
    resize(sorter.bounds, len(points) + 1)
    bounds = rows(sorter.bounds)
    bounds[0] = len(points)
    depth = 0
    done = 0
    while done < len(points) and weight >= 0:
        end = bounds[depth]
        if end - done > _FEW:
            depth += 1
            bounds[depth] = _partition(points, done, end)
            continue
        for index in range(done + 1, end):
            while index > done and _precedes(points[index].value, points[index].place, points[index - 1]):
                _swap(points, index, index - 1)
                index -= 1
        for index in range(done, min(end + 1, len(points))):
            weight -= points[index].weight
        done = end + 1
        depth -= 1


@kernel
def upper_quantiles(sorter: Row, tails: Rows) -> None:
    """Replace each weight in `tails` by the least value that has no more than that weight above it.

    A weight below 0 gives infinity. It is quickest if they ascend.
    """
    most = 0.0
    for tail in tails:
        most = max(most, tail)
    sort_top(sorter, most)
    points = rows(sorter.points)
    index = 0
    above = 0.0
    for each in range(len(tails)):
        if tails[each] < above:
            index = 0
            above = 0.0
        while index < len(points) - 1 and above + points[index].weight <= tails[each]:
            above += points[index].weight
            index += 1
        tails[each] = points[index].value if tails[each] >= 0 else math.inf

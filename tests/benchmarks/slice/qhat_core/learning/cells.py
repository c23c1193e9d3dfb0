"""The few cells that an event falls in. An effect on its answer is the sum of its cells' weights."""

from qhat_core.tables import Row, append, kernel, record, resize, rows, table_of
from qhat_core.tables.index import MISSING, find, insert, mix
from qhat_core.tables.sorting import put, upper_quantiles

KINDS = 9  # of cell: all events, the output's bin, hour, weekday, both, group, and the group with day, bin and both
BIN = 1
GROUP_AND_DAY = 6
GROUP_AND_HOUR = 8
BINS = 16
PRIOR = 20.0  # labels' worth of belief in no effect
_BUCKETS = 4096  # cells of one kind, which further values share
_SAMPLE = 512  # outputs, from which the bins are cut
_SPAN = 128  # samples' worth of outputs that the sample is drawn from, at most
# The share of outputs above each edge. Bins are finer in the tails, where one may span orders of magnitude.
_ABOVE = (0.01, 0.04, 0.1, 0.17, 0.25, 0.33, 0.41, 0.5, 0.59, 0.67, 0.75, 0.83, 0.9, 0.96, 0.99)

BINNING = record(edges=("f8", BINS - 1), sample=table_of("f8"), seen="i8", taken="i8", cut_at="i8", due="f8")
SETTING = record(time="f8", group="i8", signal="f8")  # of a prediction. `signal` is its value, or its confidence.


@kernel
def sample(binning: Row, signal: float) -> None:
    """Keep a sample that is even over time, so that the order within a batch does not matter."""
    binning.seen += 1
    binning.due += min(1.0, max(_SAMPLE / binning.seen, 1 / _SPAN))
    if binning.due >= 1:
        binning.due -= 1
        binning.taken += 1
        place = append(binning.sample, 1) if binning.sample.length < _SAMPLE else mix(binning.taken, 1) % _SAMPLE
        rows(binning.sample)[place] = signal


@kernel
def cut(binning: Row, sorter: Row) -> None:
    """Call only as labels are learned, so that bins do not move under their weights in the middle of a batch."""
    if binning.taken < binning.cut_at + 32:
        return
    binning.cut_at = binning.taken
    resize(sorter.points, binning.sample.length)
    for index in range(binning.sample.length):
        put(rows(sorter.points), index, rows(binning.sample)[index], 1.0, index)
    for edge in range(BINS - 1):
        binning.edges[edge] = _ABOVE[edge] * binning.sample.length
    upper_quantiles(sorter, binning.edges)


@kernel
def bin_of(binning: Row, signal: float) -> int:
    """From 0 for the lowest outputs."""
    found = 0
    for edge in range(BINS - 1):
        found += signal > binning.edges[edge]
    return found


@kernel
def locate(index: Row, setting: Row, bin: int, found: Row) -> None:
    """Fill `found` with the numbers of an event's cells. Events with no time share cells of their own."""
    hour = int(setting.time / 3600) % 24 if setting.time > 0 else 24
    day = int(setting.time / 86400) % 7 if setting.time > 0 else 7
    group = setting.group
    values = (bin * 0, bin, hour, day, hour // 3 * 8 + day, group, group * 7 + day, group * 17 + bin)
    for kind in range(KINDS):
        value = values[kind] if kind < GROUP_AND_HOUR else (group * 201 + hour * 8 + day) % (_BUCKETS // 2)
        key = kind * _BUCKETS + value % _BUCKETS
        found[kind] = find(index, key)
        if found[kind] == MISSING:
            found[kind] = insert(index, key, key, key * 0)


@kernel
def step_of(kind: int, labels: float, memory: float) -> float:
    """A cell's share of one gradient step. A bin's is larger, as errors can differ a hundredfold between bins."""
    return (3.0 if kind == BIN else 1.0) / KINDS / min(labels + PRIOR, memory)

"""The `adaptive` method: windows of several lengths, mixed by how well each has been forecasting.

Each window gives a curve of thresholds. The pooled curve is that of the windows' mixture, which widens when they
disagree. The weights come from a running backtest: each new block of scores is set against the threshold that every
window gave about 1, 4, 16, 64 and 256 blocks earlier. So just after a burst of labels short windows may be best, and
as the burst grows stale, long ones take over.
"""

import math

from qhat_core.calibration import feedback
from qhat_core.calibration.feedback import CURVE, POINTS, STEPS
from qhat_core.calibration.window import score_at
from qhat_core.tables import Row, append, kernel, record, resize, rows, table_of
from qhat_core.tables.sorting import put, sort_top, upper_quantiles

LAGS = 5
_GROWTH = 4  # from one window to the next, and from one lag to the next
_REDRAW = 4  # a curve is drawn anew once one in so many of its scores is new
_SHARPNESS = 15.0  # a window whose loss is 5% above the best gets half the weight
_TILT_STILL = 0.8  # at equal loss, a window's weight is this power of its length
_TILT_DRIFTING = 0.1
_CALM = 0.25  # the strength of feedback on a still stream
_SWING = 8  # blocks over which excess misses are summed
_SWING_MEMORY = 512  # and over which that sum's variance is taken
_MEMORY = 32  # blocks of loss to remember, which hold about 50 misses

EXPERT = record(  # one of the windows
    length="i8",
    curve=CURVE,
    loss=("f8", LAGS),  # pinball
    tested=("f8", LAGS),  # the threshold that is being tested at each lag
    queued=("f8", LAGS),  # and the one that will be next
)
POOL = record(
    experts=table_of(EXPERT),
    block="i8",  # scores between two backtests
    blocks="i8",
    waiting="i8",  # scores of the block in progress
    swing="f8",  # the longest window's recent excess of misses, in standard deviations of a block
    variance="f8",  # of the swing, as a multiple of what chance gives
    derived={"mixed": CURVE, "mixed_lag": "i8"},  # that is 1 more than the lag which `mixed` is for
)


def start(pool: Row, shortest: int, longest: int) -> None:
    """Give an empty pool its windows."""
    lengths = [shortest * _GROWTH**power for power in range(12)]
    for length in [*(each for each in lengths if each < longest), longest]:
        index = append(pool.experts)
        rows(pool.experts)[index].length = length
    pool.block = max(1, shortest // 2)
    pool.variance = 2.0


@kernel
def _drift(pool: Row) -> float:
    """0 on a stream that is still, and 1 on one that clearly drifts."""
    return float(min(max(pool.variance - 1, 0.0), 1.0))


@kernel
def strength(pool: Row) -> float:
    """How hard feedback should steer."""
    return _CALM + (1 - _CALM) * _drift(pool)


@kernel
def _draw(expert: Row, window: Row, alpha: float, sorter: Row) -> None:
    """Conformal quantiles, interpolated so that a short window is not biased, and capped at its largest score."""
    count = min(expert.length, window.length)
    resize(sorter.points, count)
    points = rows(sorter.points)
    for index in range(count):
        put(points, index, score_at(window, window.length - 1 - index).value, 1.0, index)
    sort_top(sorter, feedback.miss_rate(alpha, POINTS) * (count + 1) + 1)
    for point in range(POINTS):
        place = min(max(feedback.miss_rate(alpha, point) * (count + 1) - 1, 0.0), count - 1)
        higher = points[int(place)].value
        lower = points[min(int(place) + 1, count - 1)].value
        expert.curve[point] = higher + (place - int(place)) * (lower - higher)


@kernel
def _backtest(pool: Row, window: Row, alpha: float) -> None:
    """Beyond every threshold, a score's size tells no window from another, so an outlier cannot drown the rest."""
    experts = rows(pool.experts)
    longest = experts[len(experts) - 1]
    ceiling = longest.curve[1]
    for expert in experts:
        for lag in range(LAGS):
            ceiling = max(ceiling, expert.tested[lag])
            expert.loss[lag] *= 1 - 1 / (_MEMORY + (4 << 2 * lag))
    count = min(pool.waiting, window.length)
    misses = 0
    for index in range(window.length - count, window.length):
        score = min(score_at(window, index).value, ceiling)
        misses += score > longest.curve[STEPS]
        for expert in experts:
            for lag in range(LAGS):
                gap = score - expert.tested[lag]
                expert.loss[lag] += max(gap, 0.0) - alpha * gap
    kept = 1 - 1 / _SWING
    pool.swing = kept * pool.swing + (misses - alpha * count) / math.sqrt(alpha * count * (1 - alpha))
    pool.variance += (pool.swing**2 * (1 - kept**2) - pool.variance) / min(_SWING_MEMORY, pool.blocks + _SWING)


@kernel
def follow(pool: Row, window: Row, alpha: float, sorter: Row) -> None:
    """Call after each score that the window takes."""
    pool.waiting += 1
    if pool.waiting < pool.block:
        return
    if pool.blocks:
        _backtest(pool, window, alpha)
    for expert in rows(pool.experts):
        if not pool.blocks % max(1, min(expert.length, window.length) // (_REDRAW * pool.block)):
            _draw(expert, window, alpha, sorter)
        for lag in range(LAGS):
            if not pool.blocks % (1 << 2 * lag):
                expert.tested[lag] = expert.queued[lag] if lag and pool.blocks else expert.curve[STEPS]
                expert.queued[lag] = expert.curve[STEPS]
    pool.blocks += 1
    pool.waiting = 0
    pool.mixed_lag = 0


@kernel
def mix(pool: Row, stale: int, sorter: Row) -> None:
    """Bring `mixed` up to date, for when the newest labelled prediction is so many predictions old."""
    lag = 0
    while lag < LAGS - 1 and stale >= 2 * pool.block << 2 * lag:
        lag += 1
    if pool.mixed_lag == lag + 1:
        return
    experts = rows(pool.experts)
    least = math.inf
    for expert in experts:
        least = min(least, expert.loss[lag])
    tilt = _TILT_STILL + (_TILT_DRIFTING - _TILT_STILL) * _drift(pool)
    resize(sorter.points, len(experts) * POINTS)
    total = 0.0
    place = 0
    for expert in experts:
        weight = math.exp(tilt * math.log(expert.length) + _SHARPNESS * (1 - expert.loss[lag] / (least + 1e-300)))
        total += weight
        for point in range(POINTS):
            put(rows(sorter.points), place, expert.curve[point], weight if point else weight / 2, place)
            place += 1
    for point in range(POINTS):
        pool.mixed[point] = (point + 0.05) * total
    upper_quantiles(sorter, pool.mixed)
    pool.mixed_lag = lag + 1

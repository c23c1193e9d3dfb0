"""Stage two of both forecasters: a weight for each proposal, which starts at 0.

A weight is trained on its proposal as that was when the answer was issued. So a proposal counts only as far as it has
proved right at the real label delay.
"""

from qhat_core.learning.cells import PRIOR
from qhat_core.tables import Row, Rows, kernel, record

MOST_PROPOSALS = 15
TIMESCALES = (2.0, 14.0, 98.0)  # labels behind each mean of recent errors
_MEMORY = 1000.0  # labels that a weight remembers, unless they come late
_FAINT = 0.06  # a mean square below which a proposal is too faint to be weighed quickly

WEIGHTS = record(value=("f4", MOST_PROPOSALS), mean_square=("f4", MOST_PROPOSALS))


@kernel
def clip(value: float, limit: float) -> float:
    """No further from 0 than the limit."""
    return min(max(value, -limit), limit)


@kernel
def freshness(timescale: float, silence: float) -> float:
    """What is left of a recent error, so many predictions after the last label."""
    return 1 / (1 + silence / (4 * timescale))


@kernel
def rate_of(labels: float, delay: float) -> float:
    """The size of a step. To follow what is over within the label delay would only add jitter."""
    return 1 / min(labels + PRIOR, max(_MEMORY, 4 * delay))


@kernel
def cell_memory(delay: float) -> float:
    """In labels."""
    return _MEMORY + 8 * max(0.0, delay - 2 * _MEMORY)


@kernel
def total(weights: Row, proposals: Rows, first: int) -> float:
    """The weighted sum of the proposals, from one of them on."""
    found = 0.0
    for each in range(first, len(proposals)):
        found += weights.value[each] * proposals[each]
    return found


@kernel
def step(weights: Row, each: int, gradient: float, square: float, rate: float, least: float, most: float) -> None:
    """RMSProp, within bounds."""
    weights.mean_square[each] += rate * (square - weights.mean_square[each])
    moved = weights.value[each] + rate * gradient / (weights.mean_square[each] + _FAINT)
    weights.value[each] = min(max(moved, least), most)

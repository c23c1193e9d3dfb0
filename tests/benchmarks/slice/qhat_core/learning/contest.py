"""Whether the learned answers are beating the plain ones, by a proper loss: an answer's size, plus a price for a miss.

The size counts when an answer is issued, and only the price waits for its label. So answers that grow are stopped with
no label at all.
"""

from qhat_core.tables import Row, kernel, record

_MEMORIES = (20.0, 200.0)  # in expected misses
_LATE_SLACK = 0.3  # the share by which the learned answers may be losing over the shorter one
_BATCHES = 2.0
_FEWEST = 100  # labels

CONTEST = record(
    batch="f8",  # labels in the last batch. Its events may have been sorted, so each memory spans several batches.
    issued="f8",
    judged="f8",
    extra_size=("f8", 2),
    extra_price=("f8", 2),
    plain_loss=("f8", 2),
)


@kernel
def _memory(contest: Row, each: int, alpha: float) -> float:
    return float(max(_MEMORIES[each] / alpha, _BATCHES * contest.batch))


@kernel
def enter(contest: Row, alpha: float, extra_size: float, slack: float) -> bool:
    """Count how much larger a learned answer is than the plain one. Return True if it is to be given.

    `slack` is the share by which the learned answers may be losing over the longer memory.
    """
    contest.issued += 1
    for each in range(2):
        rate = 1 / min(contest.issued, _memory(contest, each, alpha))
        contest.extra_size[each] += rate * (extra_size - contest.extra_size[each])
    return bool(contest.judged > _FEWEST and excess(contest, 0) <= _LATE_SLACK and excess(contest, 1) <= slack)


@kernel
def excess(contest: Row, memory: int) -> float:
    """The learned answers' loss beyond the plain ones', as a share of that."""
    return float((contest.extra_size[memory] + contest.extra_price[memory]) / (contest.plain_loss[memory] + 1e-300))


@kernel
def judge(contest: Row, alpha: float, extra_price: float, plain_loss: float) -> None:
    """Count what a label cost the learned answer beyond the plain one, and the plain one in all."""
    contest.judged += 1
    for each in range(2):
        rate = 1 / min(contest.judged, _memory(contest, each, alpha))
        contest.extra_price[each] += rate * (extra_price - contest.extra_price[each])
        contest.plain_loss[each] += rate * (plain_loss - contest.plain_loss[each])

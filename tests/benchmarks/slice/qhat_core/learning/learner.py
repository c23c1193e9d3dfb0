"""What the learners of intervals and of sets share: cells, strata, the contest, and the gate for batches of labels."""

import math

from qhat_core.calibration import feedback
from qhat_core.config import ModelConfig
from qhat_core.learning import bounds, cells, contest, intervals, sets, strata
from qhat_core.tables import Row, address_of, append, at, kernel, move, record, rows, span_of, table_of
from qhat_core.tables.index import INDEX

_STRENGTH = 0.25  # of feedback on learned scores
_BURST = 16  # labels between two predictions, past which they are a batch, and may be sorted
_ROOM = 4 << 20  # bytes of a batch
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, modulo 1

NUMBER = record(fit=intervals.FIT, plain=bounds.INTERVAL, learned=bounds.INTERVAL)
ANSWER = record(  # the head of a block, after which lie its spans
    next="i8",  # the address of another model's answer for the same id, or 0
    size="i8",  # of the block, in bytes
    digest="i8",  # of the output, to tell a repeat from a conflict
    model="i4",
    is_pending="?",
    setting=cells.SETTING,
    sequence="i8",
    plain_threshold="f8",
    threshold="f8",  # of the learned score; infinite if there was no learned answer
    trained="i8",  # labels that had been learned
    label="f8",  # a number, or that of a class
    stratum="i4",
    is_learned="?",  # which of the two was sent
    number=span_of(NUMBER),  # one row, for a regressor
    fit=sets.FIT,
    offered=span_of(sets.OFFERED),
    notes=span_of(sets.NOTE),
)
LEARNER = record(
    binning=cells.BINNING,
    index=INDEX,  # of the cells
    strata=strata.STRATA,
    contest=contest.CONTEST,
    trained="i8",
    silence="i8",  # predictions since the last label
    burst="i8",  # labels since the last prediction
    held=table_of("u1"),  # the answers of a batch of labels that has not ended
    starts=table_of("i8"),  # of those
    dropped="f8",  # the share of the batch that there is no room for
    derived={"found": ("i8", cells.KINDS), "bin": "i8"},  # the cells of the event at hand
)


def start(learner: Row, config: ModelConfig) -> None:
    """Give a new learner its strata."""
    learner.strata.capacity = config.capacity
    append(learner.strata.strata, cells.BINS)
    for stratum in rows(learner.strata.strata):
        stratum.window.capacity = max(16, config.capacity // cells.BINS)


@kernel
def locate(learner: Row, answer: Row) -> None:
    """Find an event's bin and its cells."""
    learner.bin = cells.bin_of(learner.binning, answer.setting.signal)
    cells.locate(learner.index, answer.setting, learner.bin, learner.found)


@kernel
def open_answer(learner: Row, answer: Row) -> None:
    """Count a prediction that is to have a learned answer, and give it its threshold."""
    locate(learner, answer)
    answer.stratum = learner.bin
    answer.trained = learner.trained
    answer.threshold = strata.threshold(learner.strata)
    strata.predicted(learner.strata, answer.stratum)


@kernel
def is_outdated(learner: Row, answer: Row) -> bool:
    """Whether the learner knew far less when it answered, so that the score must be taken as of now."""
    return bool(answer.threshold == math.inf or 2 * answer.trained + 100 < learner.trained)


@kernel
def calibrate(learner: Row, answer: Row, score: float, alpha: float, delay: float, sorter: Row) -> None:
    """Take the learned score of an answer that has been located."""
    if not is_outdated(learner, answer):
        feedback.steer(learner.strata.feedback, alpha, score <= answer.threshold, delay, _STRENGTH)
    if answer.threshold == math.inf:
        answer.stratum = learner.bin
        strata.predicted(learner.strata, learner.bin)
    strata.add(learner.strata, answer.stratum, score, answer.setting.time)
    strata.refresh(learner.strata, alpha, delay, sorter)
    cells.cut(learner.binning, sorter)
    learner.trained += 1


@kernel
def _is_sampled(learner: Row, answer: Row) -> bool:
    return bool((answer.sequence + 1) * _GOLDEN % 1 >= learner.dropped)


@kernel
def _thin(learner: Row) -> None:
    """Of a batch that there is no room for, keep an even sample."""
    learner.dropped += (1 - learner.dropped) / 4
    starts = rows(learner.starts)
    learner.starts.length = 0
    learner.held.length = 0
    for start in starts:
        answer = at(learner.held.address + start, ANSWER)
        if _is_sampled(learner, answer):
            starts[learner.starts.length] = learner.held.length
            learner.starts.length += 1
            learner.held.length += answer.size
            move(learner.held.address + learner.held.length - answer.size, address_of(answer), answer.size)


@kernel
def passes(learner: Row, answer: Row) -> bool:
    """Return True if a label can be learned at once. Otherwise it is held until its batch ends."""
    learner.silence = 0
    learner.burst += 1
    if learner.burst > _BURST and _is_sampled(learner, answer):
        last = append(learner.starts, 1)
        rows(learner.starts)[last] = append(learner.held, answer.size)
        move(learner.held.address + rows(learner.starts)[last], address_of(answer), answer.size)
        while learner.held.length > _ROOM:
            _thin(learner)
    return bool(learner.burst <= _BURST)


@kernel
def due(learner: Row, pending: int) -> int:
    """Before a prediction: how many held labels to learn now. None while more of their batch may come."""
    is_open = learner.burst > _BURST and pending > learner.burst
    if learner.burst:
        learner.contest.batch = learner.burst
    learner.burst = 0
    learner.silence += 1
    return 0 if is_open else int(learner.starts.length)


@kernel
def held_answer(learner: Row, step: int) -> Row:
    """In an order that spreads each stretch of the batch evenly."""
    count = learner.starts.length
    stride = max(1, int(count * _GOLDEN))
    while math.gcd(stride, count) > 1:
        stride += 1
    return at(learner.held.address + rows(learner.starts)[step * stride % count], ANSWER)

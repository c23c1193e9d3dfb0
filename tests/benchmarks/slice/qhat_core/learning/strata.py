"""Calibrating learned scores on labels that may not be a fair sample of the predictions (post-stratification).

Each stratum has a window, which counts by its share of the *predictions*. That takes no labels to know. So a stratum
that gets few labels, or no more, keeps its weight and its old scores.
"""

import math

from qhat_core.calibration import feedback
from qhat_core.calibration import window as windows
from qhat_core.calibration.feedback import CURVE, FEEDBACK, POINTS, STEPS
from qhat_core.tables import Row, kernel, record, resize, rows, table_of
from qhat_core.tables.sorting import put, upper_quantiles

_CHANCE = 0.25  # a trim that a still stream seldom passes
_DOUBT = 50.0  # with four points of coverage more than that, the windows remember a thirteenth as much
_UNFAIR = 0.15  # the share of labels that would have to be in other strata, beyond chance

STRATUM = record(window=windows.WINDOW, predicted="f8", labelled="f8")  # a score's `sequence` here counts scores
STRATA = record(
    strata=table_of(STRATUM),
    curve=CURVE,
    feedback=FEEDBACK,
    capacity="f8",  # of all windows together
    is_bounded="?",  # whether answers have a greatest size
    is_drawn="?",  # whether there are scores enough for a curve
    is_selective="?",  # whether labels are clearly no fair sample
    scores="i8",  # ever added
    held="i8",  # at the last draw
    new_scores="i8",  # since then
    new_predictions="i8",
)


@kernel
def threshold(strata: Row) -> float:
    """Infinite while scores are too few. The misses of a selective sample say nothing of all, so trim nothing."""
    if not strata.is_drawn:
        return math.inf
    return feedback.read(strata.curve, strata.feedback, 1.0 - strata.is_selective)


@kernel
def _memory(strata: Row) -> float:
    """The misses of a change would keep answers wide long after it. So scores fade if feedback finds them high.

    Those of sets also fade when found low. For intervals that would chase outliers, whose width has no bound.
    """
    trim = abs(strata.feedback.trim + strata.feedback.recent) if strata.is_bounded else strata.feedback.trim
    doubt = max(trim - _CHANCE, 0.0)
    return float(strata.capacity / (0.25 + _DOUBT * doubt * doubt))


@kernel
def _weigh(strata: Row, sorter: Row) -> tuple[float, float]:
    """Put every score into the sorter. Return the sum of their weights, and of the weights' squares."""
    strata.held = 0
    for stratum in rows(strata.strata):
        strata.held += stratum.window.length
    resize(sorter.points, strata.held)
    points = rows(sorter.points)
    rate = 1 / _memory(strata)
    total = squares = 0.0
    first = 0
    for stratum in rows(strata.strata):
        length = stratum.window.length
        own = 0.0
        for index in range(length):
            score = windows.score_at(stratum.window, index)
            age = windows.score_at(stratum.window, length - 1).sequence - score.sequence
            weight = 1 / (1 + rate * age / 4) ** 4  # nearly exponential, and far cheaper
            put(points, first + index, score.value, weight, first + index)
            own += weight
        for index in range(first, first + length):
            points[index].weight *= (stratum.predicted + 1e-9 * length) / own
            total += points[index].weight
            squares += points[index].weight ** 2
        first += length
    return total, squares


@kernel
def _test_fairness(strata: Row) -> None:
    predicted = labelled = apart = 1e-9
    for stratum in rows(strata.strata):
        predicted += stratum.predicted
        labelled += stratum.labelled
    for stratum in rows(strata.strata):
        apart += abs(stratum.predicted / predicted - stratum.labelled / labelled) / 2
    strata.is_selective = apart > _UNFAIR + math.sqrt(strata.strata.length / labelled) / 2


@kernel
def _draw(strata: Row, alpha: float, delay: float, sorter: Row) -> None:
    """Weighted quantiles, with the new event's own weight at infinity (Tibshirani et al. 2019)."""
    before = threshold(strata)
    total, squares = _weigh(strata, sorter)
    own = squares / total
    for point in range(POINTS):
        strata.curve[point] = feedback.miss_rate(alpha, point) * (total + own) - own
    strata.is_drawn = strata.curve[STEPS] >= 0
    for point in range(POINTS):
        strata.curve[point] = max(strata.curve[point], 0.0)
    upper_quantiles(sorter, strata.curve)
    loop = strata.feedback
    while strata.is_drawn and abs(loop.trim) > _CHANCE and (before - threshold(strata)) * loop.trim > 0:
        loop.trim *= 0.9  # the windows have caught up with what feedback was making up for
    _test_fairness(strata)
    kept = math.exp(-strata.new_predictions / max(strata.capacity, 8 * delay))
    for stratum in rows(strata.strata):
        stratum.predicted *= kept
        stratum.labelled *= kept
    strata.new_scores = 0
    strata.new_predictions = 0


@kernel
def predicted(strata: Row, stratum: int) -> None:
    """Count a prediction."""
    rows(strata.strata)[stratum].predicted += 1
    strata.new_predictions += 1


@kernel
def add(strata: Row, stratum: int, score: float, time: float) -> None:
    """Take the learned score of a prediction that was counted."""
    windows.add(rows(strata.strata)[stratum].window, score, time, strata.scores)
    rows(strata.strata)[stratum].labelled += 1
    strata.scores += 1
    strata.new_scores += 1


@kernel
def refresh(strata: Row, alpha: float, delay: float, sorter: Row) -> None:
    """Draw the curve anew if a sixth of the scores that count is new, or the shares may have moved."""
    is_stale = 6 * strata.new_scores > min(strata.held, 2 * _memory(strata)) + 64
    if is_stale or (strata.held and strata.new_predictions > 64 + strata.held // 2):
        _draw(strata, alpha, delay, sorter)

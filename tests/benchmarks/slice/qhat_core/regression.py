"""A regressor's answers: the plain interval, the learned one, and what a label makes of them."""

import math

from qhat_core.learning import bounds, contest, intervals
from qhat_core.learning import learner as learning
from qhat_core.tables import Row, copy_record, kernel, part

_MOST_THRESHOLD = 2.0  # of learned scores, which is near 1 while the learner is right about itself
_SLACK = 0.02  # of the plain loss. Even coverage is worth a little.


@kernel
def score(answer: Row) -> float:
    """The plain one: how far the label lies beyond the model's band."""
    fit = part(answer, answer.number)[0].fit
    return float(abs(answer.label - fit.middle) - fit.band)


@kernel
def form_plain(model: Row, answer: Row) -> None:
    """From the plain threshold."""
    number = part(answer, answer.number)[0]
    reach = max(number.fit.band + answer.plain_threshold, 0.0)
    number.plain.low = number.fit.middle - reach
    number.plain.high = number.fit.middle + reach
    if model.learns:
        bounds.keep_to_labels(model.bounds, number.fit.middle, number.plain)


@kernel
def form_learned(model: Row, answer: Row) -> bool:
    """Return True if it is the better one to give."""
    number = part(answer, answer.number)[0]
    fit = number.fit
    intervals.forecast(model.intervals, model.learner.found, float(model.learner.silence), fit)
    threshold = min(max(answer.threshold, 0.0), _MOST_THRESHOLD)
    number.learned.low = fit.centre - threshold * fit.below - bounds.rounding(model.bounds)
    number.learned.high = fit.centre + threshold * fit.above + bounds.rounding(model.bounds)
    bounds.confine(model.bounds, fit.middle, number.plain, number.learned)
    extra_size = (number.learned.high - number.learned.low) - (number.plain.high - number.plain.low)
    is_winning = contest.enter(model.learner.contest, model.level.alpha, extra_size, _SLACK)
    return bool((is_winning or model.learner.strata.is_selective) and answer.threshold < _MOST_THRESHOLD)


@kernel
def _price(interval: Row, label: float, alpha: float) -> float:
    """Of a miss, in the interval score (Winkler 1972)."""
    return float(2 / alpha * max(interval.low - label, label - interval.high, 0.0))


@kernel
def notice(model: Row, answer: Row) -> None:
    """What cannot wait for the end of a batch."""
    number = part(answer, answer.number)[0]
    bounds.note(model.bounds, number.fit.middle, answer.label)
    if model.intervals.labels >= intervals.WARM_UP:
        intervals.notice(model.intervals, model.learner.found, number.fit, answer.label)


@kernel
def _compare(model: Row, answer: Row) -> None:
    number = part(answer, answer.number)[0]
    alpha = model.level.alpha
    plain_price = _price(number.plain, answer.label, alpha)
    plain_loss = plain_price + number.plain.high - number.plain.low
    contest.judge(model.learner.contest, alpha, _price(number.learned, answer.label, alpha) - plain_price, plain_loss)


@kernel
def train(model: Row, answer: Row) -> float:
    """Learn a label, and return its learned score. NaN while warming up."""
    if answer.threshold < math.inf:
        _compare(model, answer)
    fit = part(answer, answer.number)[0].fit
    if model.intervals.labels < intervals.WARM_UP:
        intervals.warm_up(model.intervals, fit, answer.label)
        return math.nan
    if learning.is_outdated(model.learner, answer):
        copy_record(model.fresh, fit)
        fit = model.fresh
        intervals.forecast(model.intervals, model.learner.found, math.inf, fit)
    intervals.train(model.intervals, model.learner.found, fit, answer.label, model.delay.mean)
    half = bounds.rounding(model.bounds)
    return float(max((fit.centre - answer.label - half) / fit.below, (answer.label - fit.centre - half) / fit.above))

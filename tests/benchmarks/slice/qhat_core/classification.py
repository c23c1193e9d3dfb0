"""A classifier's answers: the plain set, the learned one, and what a label makes of them."""

import math

from qhat_core.learning import contest, sets
from qhat_core.learning import learner as learning
from qhat_core.tables import Row, kernel, part

_SLACK = -0.005  # of the plain loss. Where the two sets cost the same, the plain one is steadier.
_SAVED = 0.03  # what learning must save before any is spent on even coverage


@kernel
def score(answer: Row) -> float:
    """The plain one: 1 - p(true class) (Sadinle, Lei and Wasserman 2019)."""
    return float(1 - part(answer, answer.offered)[int(answer.label)].probability)


@kernel
def form_plain(model: Row, answer: Row) -> None:
    """From the plain threshold."""
    for each in part(answer, answer.offered):
        each.is_plain = 1 - each.probability <= answer.plain_threshold
    if model.learns:
        sets.read(model.sets, part(answer, answer.offered))


@kernel
def _forecast(model: Row, answer: Row, silence: float) -> None:
    offered = part(answer, answer.offered)
    sets.forecast(model.sets, model.learner.found, silence, answer.fit, offered, part(answer, answer.notes))


@kernel
def _cut_off(threshold: float) -> float:
    """The probability whose learned score that is."""
    return 1 / (1 + math.exp(threshold))


@kernel
def form_learned(model: Row, answer: Row) -> bool:
    """Return True if it is the better one to give."""
    _forecast(model, answer, float(model.learner.silence))
    least = _cut_off(answer.threshold + answer.fit.allowance + 1e-6)
    extra_size = 0.0
    for each in part(answer, answer.offered):
        each.is_learned = each.calibrated >= least
        extra_size += int(each.is_learned) - int(each.is_plain)
    is_winning = contest.enter(model.learner.contest, model.level.alpha, extra_size, _SLACK)
    return bool(is_winning or model.learner.strata.is_selective)


@kernel
def notice(model: Row, answer: Row) -> None:
    """What cannot wait for the end of a batch."""
    sets.notice(model.sets, model.learner.found, part(answer, answer.offered), int(answer.label), True)


@kernel
def _compare(model: Row, answer: Row) -> None:
    """A miss costs as many classes as the cut-off takes it to be worth."""
    offered = part(answer, answer.offered)
    truth = offered[int(answer.label)]
    price = 1 / _cut_off(answer.threshold)
    plain_loss = price * (not truth.is_plain)
    for each in offered:
        plain_loss += each.is_plain
    extra_price = price * (int(truth.is_plain) - int(truth.is_learned))
    contest.judge(model.learner.contest, model.level.alpha, extra_price, plain_loss)
    sets.spend(model.sets, -contest.excess(model.learner.contest, 1) - _SAVED, model.delay.mean)


@kernel
def train(model: Row, answer: Row, is_noticed: bool) -> float:
    """Learn a label, and return its learned score."""
    offered = part(answer, answer.offered)
    truth = int(answer.label)
    model.learner.strata.is_bounded = True
    if answer.threshold < math.inf:
        _compare(model, answer)
    if learning.is_outdated(model.learner, answer):
        _forecast(model, answer, math.inf)
        is_noticed = False
    if not is_noticed:
        sets.notice(model.sets, model.learner.found, offered, truth, False)
    notes = part(answer, answer.notes)
    sets.train(model.sets, model.learner.found, answer.fit, offered, notes, truth, model.level.alpha, model.delay.mean)
    return sets.odds_against(offered[truth].calibrated) - answer.fit.allowance

"""Recalibrating a classifier's probabilities, and evening its coverage out over the cells.

Stage one fits a temperature and a bias for each class by the log loss. With few classes, each cell has biases of its
own too, and recent errors are kept by class. Stage two weighs all those.

A cell also has an allowance: how much less likely than elsewhere a class may be there, and still be in the set. One
cut-off for all would give the smallest sets, so allowances are given only as far as learning has saved size.
"""

import math

from qhat_core.learning import stack
from qhat_core.learning.cells import KINDS, step_of
from qhat_core.learning.stack import TIMESCALES, WEIGHTS, clip, freshness
from qhat_core.tables import Row, Rows, append, kernel, record, resize, rows, table_of

FEW = 32  # classes
_SHARPNESS = 0  # places among the proposals, after which come the timescales
_BIAS = 1
_PROPOSALS = 5
_RECENT_GAIN = 0.4  # the recent errors say much the same, and share one step
_RECENT_UNIT = 4.5  # brings the mean square of a recent error, which is a difference of probabilities, near 1

_CLASS = record(bias="f4", recent=("f4", 3))
FORECASTER = record(
    classes=table_of(_CLASS),
    cells=table_of(record(labels="f4", allowance="f4")),
    biases=table_of("f4"),  # by cell and then by class; empty if the classes are many
    weights=WEIGHTS,
    labels="f8",
    sharpness="f8",  # 1 over the temperature, less 1
    curvature="f8",  # of the log loss in that
    least="f8",  # the logarithm of the least probability above 0 that the model has given
    usual_allowance="f8",  # what one for all events would be
    evenness="f8",  # how much of the allowances is given
    derived={"errors": table_of("f8")},  # of the latest label, by class
)
OFFERED = record(probability="f8", log="f4", calibrated="f4", is_plain="?", is_learned="?")  # for each class
NOTE = record(proposals=("f4", _PROPOSALS - 1))  # for each of few classes: all but the sharpness, which `log` gives
FIT = record(allowance="f4", sharpness="f4", weights=("f4", _PROPOSALS))


@kernel
def odds_against(probability: float) -> float:
    """Their logarithm, which less the allowance is the learned score of a class."""
    return math.log((1 - probability + 1e-30) / (probability + 1e-30))


@kernel
def read(forecaster: Row, offered: Rows) -> None:
    """Take the logarithms. A model's 0 may be wrong too, so it is read as a little less than it ever gives."""
    for each in offered:
        if each.probability > 0:
            each.log = math.log(each.probability)
            forecaster.least = min(forecaster.least, each.log)
    for each in offered:
        if each.probability <= 0:
            each.log = min(forecaster.least, -7.0) - 2


@kernel
def _slow_biases(forecaster: Row, found: Rows, count: int) -> None:
    """Put each class's bias into `errors`, making room for whatever is new."""
    append(forecaster.classes, max(0, count - forecaster.classes.length))
    resize(forecaster.errors, count)
    biases = rows(forecaster.errors)
    for number in range(count):
        biases[number] = rows(forecaster.classes)[number].bias
    for kind in range(KINDS):
        if found[kind] >= forecaster.cells.length:
            more = found[kind] + 1 - forecaster.cells.length
            append(forecaster.cells, more)
            append(forecaster.biases, more * count * (count <= FEW))
        for number in range(count if count <= FEW else 0):
            biases[number] += rows(forecaster.biases)[found[kind] * count + number]


@kernel
def _softmax(logits: Rows) -> None:
    most = -math.inf
    for logit in logits:
        most = max(most, logit)
    total = 0.0
    for number in range(len(logits)):
        logits[number] = math.exp(logits[number] - most)
        total += logits[number]
    for number in range(len(logits)):
        logits[number] /= total


@kernel
def _allowance(forecaster: Row, found: Rows) -> float:
    total = 0.0
    for kind in range(KINDS):
        total += rows(forecaster.cells)[found[kind]].allowance
    return total


@kernel
def forecast(forecaster: Row, found: Rows, silence: float, fit: Row, offered: Rows, notes: Rows) -> None:
    """Give each class its calibrated probability. `silence` counts the predictions since the last label."""
    _slow_biases(forecaster, found, len(offered))
    logits = rows(forecaster.errors)
    for each in range(_PROPOSALS):
        fit.weights[each] = forecaster.weights.value[each]
    fit.sharpness = forecaster.sharpness
    fit.allowance = forecaster.evenness * (_allowance(forecaster, found) - forecaster.usual_allowance)
    for number in range(len(notes)):
        notes[number].proposals[0] = logits[number]
    for number in range(len(offered)):
        logits[number] *= fit.weights[_BIAS]
        logits[number] += (1 + fit.weights[_SHARPNESS] * fit.sharpness) * offered[number].log
    for each in range(3):
        fresh = _RECENT_UNIT * freshness(TIMESCALES[each], silence)
        for number in range(len(notes)):
            notes[number].proposals[1 + each] = fresh * rows(forecaster.classes)[number].recent[each]
            logits[number] += fit.weights[2 + each] * notes[number].proposals[1 + each]
    _softmax(logits)
    for number in range(len(offered)):
        offered[number].calibrated = logits[number]


@kernel
def _proposal(forecaster: Row, fit: Row, offered: Rows, notes: Rows, each: int, number: int) -> float:
    if each == _SHARPNESS:
        return float(fit.sharpness * offered[number].log)
    return float(notes[number].proposals[each - 1] if len(notes) else rows(forecaster.classes)[number].bias)


@kernel
def _train_stack(forecaster: Row, fit: Row, offered: Rows, notes: Rows, truth: int, rate: float) -> None:
    """Each gradient is carried to its present weight by the curvature, so that delay adds no dead time."""
    for each in range(_PROPOSALS if len(notes) else _BIAS + 1):
        mean = square = 0.0
        for number in range(len(offered)):
            proposal = _proposal(forecaster, fit, offered, notes, each, number)
            mean += offered[number].calibrated * proposal
            square += offered[number].calibrated * proposal * proposal
        variance = min(square - mean * mean, 9.0)
        gradient = clip(_proposal(forecaster, fit, offered, notes, each, truth) - mean, 6.0)
        gradient -= variance * (forecaster.weights.value[each] - fit.weights[each])
        if each <= _BIAS:
            stack.step(forecaster.weights, each, gradient, variance, rate, 0.0, 1.2)
        else:
            stack.step(forecaster.weights, each, _RECENT_GAIN * gradient, variance, rate, -2.0, 7.0)


@kernel
def notice(forecaster: Row, found: Rows, offered: Rows, truth: int, is_news: bool) -> None:
    """Find stage one's errors for a label. One that has just come also counts among the recent errors."""
    _slow_biases(forecaster, found, len(offered))
    errors = rows(forecaster.errors)
    for number in range(len(offered)):
        errors[number] += (1 + forecaster.sharpness) * offered[number].log
    _softmax(errors)
    for number in range(len(offered)):
        errors[number] = (number == truth) - errors[number]
    for number in range(len(offered) if is_news and len(offered) <= FEW else 0):
        recent = rows(forecaster.classes)[number].recent
        for each in range(3):
            recent[each] += (errors[number] - recent[each]) / TIMESCALES[each]


@kernel
def _pinball(score: float, threshold: float, alpha: float) -> float:
    return 1.5 * ((score > threshold) / alpha - 1)


@kernel
def train(
    forecaster: Row, found: Rows, fit: Row, offered: Rows, notes: Rows, truth: int, alpha: float, delay: float
) -> None:
    """Take a gradient step in both stages. Call just after `notice`."""
    forecaster.labels += 1
    rate = stack.rate_of(forecaster.labels, delay)
    memory = stack.cell_memory(delay)
    _train_stack(forecaster, fit, offered, notes, truth, rate)
    count = len(offered)
    errors = rows(forecaster.errors)
    gradient = 0.0
    for number in range(count):
        gradient += errors[number] * offered[number].log
    gradient = clip(gradient, 10 / (1 + forecaster.sharpness))
    forecaster.curvature += rate * (gradient * gradient - forecaster.curvature)
    forecaster.sharpness = min(max(forecaster.sharpness + rate * gradient / (forecaster.curvature + 1), -0.98), 3.0)

    odds = odds_against(offered[truth].calibrated)
    pull = _pinball(odds, _allowance(forecaster, found), alpha)
    forecaster.usual_allowance += (
        _pinball(odds, forecaster.usual_allowance, alpha) * step_of(-1, forecaster.labels, memory) * KINDS
    )
    gain = 4 * math.sqrt(count)  # 4 is 1 over the greatest curvature of the log loss
    for kind in range(KINDS):
        cell = rows(forecaster.cells)[found[kind]]
        cell.labels += 1
        step = step_of(kind, cell.labels, memory)
        cell.allowance += step * pull
        for number in range(count if count <= FEW else 0):
            rows(forecaster.biases)[found[kind] * count + number] += step * gain * errors[number]
    for number in range(count if count > FEW else 0):
        rows(forecaster.classes)[number].bias += rate * gain * errors[number]


@kernel
def spend(forecaster: Row, saved: float, delay: float) -> None:
    """Give more of the allowances while the learned sets save more than they must, as a share of the plain loss."""
    forecaster.evenness = min(max(forecaster.evenness + 20 * stack.rate_of(math.inf, delay) * saved, 0.0), 1.0)

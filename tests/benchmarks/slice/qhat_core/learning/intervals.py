"""Where a number's label will fall: a centre, a scale, and how far each tail reaches.

Stage one is an additive model over the event's cells. It is a cascade, so that no part can feed another's growth: first
the usual size of the raw error, then the bias as a bounded share of that, and then the share that is left.

Stage two weighs those effects, and recent errors.
"""

import math

from qhat_core.learning import stack
from qhat_core.learning.cells import GROUP_AND_DAY, GROUP_AND_HOUR, KINDS, step_of
from qhat_core.learning.stack import TIMESCALES, WEIGHTS, clip, freshness
from qhat_core.tables import Row, Rows, append, kernel, record, rows, table_of

WARM_UP = 30  # labels whose mean error is the first scale
_HUBER = 1.25  # scales, beyond which an error moves the centre no further
_WILD = 3.5  # or the scale
_MOST_BIAS = 1.5  # in raw errors
_MOST_LEFT = 0.5  # the logarithm of what is left of a raw error
_MOST_GROWTH = 1.5  # and of what stage two can add to it
_OF_CELLS = 0  # places among the proposals, after which come the timescales
_OF_MOVE = 4  # and after this the cells' own recent errors
_OF_USUAL = _OF_MOVE + KINDS
_PROPOSALS = _OF_USUAL + 2

_EFFECTS = {"log_raw": "f4", "bias": "f4", "log_left": "f4", "log_low": "f4", "log_high": "f4"}
CELL = record(labels="f4", **_EFFECTS, recent_error="f4", recent_size="f4", noticed="f4", usual_label="f8")
FORECASTER = record(
    cells=table_of(CELL),
    shifts=WEIGHTS,  # of the centre
    growths=WEIGHTS,  # of the scale's logarithm
    tails=WEIGHTS,  # only its first: how much of the cells' tails is given
    labels="f8",
    first_scale="f8",
    usual_band="f8",  # half of the model's own interval
    log_level="f8",  # of the scale, over all events
    recent_errors=("f8", 3),
    recent_sizes=("f8", 3),
    tail="f8",  # the share of labels beyond each end
    reach="f8",  # and where that end lies for normal errors, in mean absolute errors
)
FIT = record(
    middle="f8",  # of the model's output
    band="f8",
    centre="f8",
    below="f8",  # how far the interval reaches at a threshold of 1
    above="f8",
    unit="f8",  # of errors; 0 if no forecast was made
    log_scale="f4",
    log_level="f4",
    log_limit="f4",
    log_low="f4",
    log_high="f4",
    shifts=("f4", _PROPOSALS),
    growths=("f4", _PROPOSALS),
)


@kernel
def _effects(forecaster: Row, found: Rows) -> tuple[float, float, float, float, float]:
    log_raw = bias = log_left = log_low = log_high = 0.0
    for kind in range(KINDS):
        if found[kind] >= forecaster.cells.length:
            append(forecaster.cells, found[kind] + 1 - forecaster.cells.length)
        cell = rows(forecaster.cells)[found[kind]]
        log_raw += cell.log_raw
        bias += cell.bias
        log_left += cell.log_left
        log_low += cell.log_low
        log_high += cell.log_high
    return log_raw, clip(bias, _MOST_BIAS), min(log_left, _MOST_LEFT), log_low, log_high


@kernel
def _unit(forecaster: Row, band: float) -> float:
    """Errors are counted in the model's own band, if it gives one."""
    return band / forecaster.usual_band + 0.01 if forecaster.usual_band else 1.0


@kernel
def forecast(forecaster: Row, found: Rows, silence: float, fit: Row) -> None:
    """Complete a `fit` that has the model's output. `silence` counts the predictions since the last label."""
    log_raw, bias, log_left, fit.log_low, fit.log_high = _effects(forecaster, found)
    fit.unit = forecaster.first_scale * _unit(forecaster, fit.band)
    fit.log_scale = log_raw + log_left
    fit.log_level = forecaster.log_level
    fit.log_limit = max(log_raw, forecaster.log_level) + _MOST_GROWTH
    scale = fit.unit * math.exp(fit.log_scale)

    fit.shifts[_OF_CELLS] = bias * math.exp(-log_left)
    fit.growths[_OF_CELLS] = fit.log_scale - forecaster.log_level
    moved = forecaster.shifts.value[_OF_CELLS] * fit.shifts[_OF_CELLS]
    for each in range(3):
        fresh = freshness(TIMESCALES[each], silence)
        fit.shifts[1 + each] = fresh * forecaster.recent_errors[each]
        fit.growths[1 + each] = fresh * forecaster.recent_sizes[each]
        moved += forecaster.shifts.value[1 + each] * fit.shifts[1 + each]
    fit.shifts[_OF_MOVE] = 0.0
    fit.growths[_OF_MOVE] = min(abs(moved), 3.0)  # the further the centre has moved, the less sure it is
    fresh = freshness(50.0, silence)  # a cell sees only some of the labels
    cells = rows(forecaster.cells)
    for kind in range(1, KINDS):
        fit.shifts[_OF_MOVE + kind] = fresh * cells[found[kind]].recent_error
        fit.growths[_OF_MOVE + kind] = fresh * cells[found[kind]].recent_size
    for each in range(2):  # a second opinion: what the label usually is at this time of the week
        cell = cells[found[GROUP_AND_HOUR if each else GROUP_AND_DAY]]
        apart = clip((cell.usual_label - fit.middle) / scale, 4.0) if cell.noticed else 0.0
        fit.shifts[_OF_USUAL + each] = fresh * apart
        fit.growths[_OF_USUAL + each] = fresh * math.log(0.5 + abs(apart))

    log_width = min(forecaster.log_level + stack.total(forecaster.growths, fit.growths, 0), fit.log_limit)
    tails = forecaster.tails.value[0]
    fit.centre = fit.middle + scale * stack.total(forecaster.shifts, fit.shifts, 0)
    fit.below = forecaster.reach * fit.unit * math.exp(log_width + tails * fit.log_low)
    fit.above = forecaster.reach * fit.unit * math.exp(log_width + tails * fit.log_high)


@kernel
def _pinball(forecaster: Row, error: float, log_tail: float) -> float:
    """The gradient of the pinball loss, for a tail that is stretched by this logarithm."""
    return float((error > 0 and error > forecaster.reach * math.exp(log_tail)) / forecaster.tail - 1)


@kernel
def _laplace(error: float) -> float:
    """The gradient of a Laplace likelihood in the scale's logarithm. What is cut off is about 5% of the mean."""
    return min(abs(error), _WILD) - 0.95


@kernel
def _train_stack(forecaster: Row, fit: Row, error: float, rate: float) -> None:
    """`error` is in the fit's units. Gradients are taken at the present weights, so delay adds no dead time."""
    shift = math.exp(fit.log_scale) * stack.total(forecaster.shifts, fit.shifts, 0)
    log_width = min(fit.log_level + stack.total(forecaster.growths, fit.growths, 0), fit.log_limit)
    left = (error - shift) * math.exp(-log_width)
    move = clip(left, _HUBER)
    grow = _laplace(left)
    for each in range(_PROPOSALS):
        gain = 0.07 if each else 1.0  # recent errors say much the same, and share one step
        least = -1.0 if each else 0.0
        stack.step(forecaster.shifts, each, gain * fit.shifts[each] * move, fit.shifts[each] ** 2, rate, least, 1.2)
        stack.step(forecaster.growths, each, gain * fit.growths[each] * grow, fit.growths[each] ** 2, rate, least, 1.2)
    tails = forecaster.tails.value[0]
    pull = fit.log_low * _pinball(forecaster, -left, tails * fit.log_low)
    pull += fit.log_high * _pinball(forecaster, left, tails * fit.log_high)
    stack.step(forecaster.tails, _OF_CELLS, pull, fit.log_low**2 + fit.log_high**2, rate, 0.0, 1.2)


@kernel
def warm_up(forecaster: Row, fit: Row, label: float) -> None:
    """Take one of the first labels, which set the unit."""
    forecaster.labels += 1
    forecaster.usual_band += (fit.band - forecaster.usual_band) / forecaster.labels
    error = abs(label - fit.middle) / _unit(forecaster, fit.band)
    forecaster.first_scale += (error + 1e-80 - forecaster.first_scale) / forecaster.labels


@kernel
def notice(forecaster: Row, found: Rows, fit: Row, label: float) -> None:
    """Count a label among the recent errors, as soon as it comes."""
    log_raw, bias, log_left, _, _ = _effects(forecaster, found)
    unit = forecaster.first_scale * _unit(forecaster, fit.band)
    residual = ((label - fit.middle) / unit * math.exp(-log_raw) - bias) * math.exp(-log_left)
    error = clip(residual, 5.0)
    size = min(abs(residual), _WILD) - 1
    for each in range(3):
        forecaster.recent_errors[each] += (error - forecaster.recent_errors[each]) / TIMESCALES[each]
        forecaster.recent_sizes[each] += (size - forecaster.recent_sizes[each]) / TIMESCALES[each]
    for kind in range(KINDS):
        cell = rows(forecaster.cells)[found[kind]]
        cell.noticed = min(cell.noticed + 1, 8.0)
        cell.usual_label += (label - cell.usual_label) / cell.noticed
        cell.recent_error += (error - cell.recent_error) / 3
        cell.recent_size += (size - cell.recent_size) / 3


@kernel
def train(forecaster: Row, found: Rows, fit: Row, label: float, delay: float) -> None:
    """Take a gradient step in both stages."""
    forecaster.labels += 1
    rate = stack.rate_of(forecaster.labels - WARM_UP, delay)
    memory = stack.cell_memory(delay)
    log_raw, bias, log_left, log_low, log_high = _effects(forecaster, found)
    error = (label - fit.middle) / fit.unit
    raw = error * math.exp(-log_raw)
    share_left = math.exp(log_left)
    growth = clip(stack.total(forecaster.growths, fit.growths, 1), 3.0)
    left = ((raw - bias) / share_left - stack.total(forecaster.shifts, fit.shifts, 1)) * math.exp(-growth)
    _train_stack(forecaster, fit, error, rate)
    forecaster.log_level += rate * (log_raw + log_left - forecaster.log_level)

    to_raw = 2 * _laplace(raw)
    to_bias = 4 * clip(left, _HUBER) * share_left
    to_left = 4 * (_laplace(left) if log_left < _MOST_LEFT else min(_laplace(left), 0.0)) - to_raw
    to_low = _pinball(forecaster, -left, log_low)
    to_high = _pinball(forecaster, left, log_high)
    for kind in range(KINDS):
        cell = rows(forecaster.cells)[found[kind]]
        cell.labels += 1
        step = step_of(kind, cell.labels, memory)
        cell.log_raw = clip(cell.log_raw + step * to_raw, 30.0)
        cell.bias = clip(cell.bias + step * to_bias, _MOST_BIAS)
        cell.log_left = min(max(cell.log_left + step * to_left, -6.0), 1.0)
        cell.log_low = clip(cell.log_low + step * to_low, 1.0)
        cell.log_high = clip(cell.log_high + step * to_high, 1.0)

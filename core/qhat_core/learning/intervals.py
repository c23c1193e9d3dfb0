"""Learning where a number's label will fall: a centre, a scale, and how far each tail reaches."""

import math
from statistics import NormalDist
from typing import Any, Final

from librt.strings import BytesWriter, read_f32_le, write_f32_le, write_f64_le
from librt.vecs import vec
from mypy_extensions import i64

from qhat_core.config import ModelConfig
from qhat_core.join.rows import Fit
from qhat_core.learning.base import LONGER, RECENTS, SHORTEST, Forecaster, clip, freshness
from qhat_core.learning.cells import GROUP_AND_DAY, GROUP_AND_TIME, KINDS
from qhat_core.scores.intervals import Interval

# A cell's row. The centre is in units of the scale, and the next three are logarithms.
_CENTRE: Final = 1
_SCALE: Final = 2
_LOW: Final = 3
_HIGH: Final = 4
_SIGN: Final = 5  # the cell's recent errors
_SIZE: Final = 6
_USUAL: Final = 7  # and its recent labels
_NOTICED: Final = 8
# The running means, after which come the sign and the size of recent errors for each memory.
_LABELS: Final = 0
_BAND: Final = 1  # half of the model's own band
_LEVEL: Final = 2  # the logarithm of the scale
_FIRST: Final = 3  # and what that was at first, from which all others are counted
_RECENT: Final = 4

_WARM: Final = 30.0  # labels whose mean error is the first scale
_OF_CELL: Final = 3.0  # labels behind a cell's recent errors
_OF_USUAL: Final = 8.0  # and behind its usual label
_CELL_FADE: Final = 50.0  # the memory by which those fade, as a cell sees only some of the labels
_HUBER: Final = 1.25  # scales, beyond which an error moves the centre no further
_WILD: Final = 3.5  # or the scale
_CELL_GAIN: Final = 4.0  # over 1, as the first steps of a rarely seen cell are shared with eight others
_RECENT_GAIN: Final = 0.07  # a dozen proposals say much the same, and share one step
_LOG_LIMIT: Final = 200.0


class IntervalForecaster(Forecaster):
    """A fit's notes are the logarithms of its scale, its level and its tails, and then its proposals.

    Each proposal is a shift of the centre and a growth of the scale. The first is that of the cells' weights.
    """

    def __init__(self, config: ModelConfig, score: Interval) -> None:
        self._score, self._each = score, RECENTS + KINDS + len(config.context) + 3
        super().__init__(config, _NOTICED + 1, 2 * self._each + 1, _RECENT + 2 * RECENTS)
        self._tail = min(config.alpha / 2 if config.side == "both" else config.alpha, 0.4)
        self._reach = NormalDist().inv_cdf(1 - self._tail) * math.sqrt(math.pi / 2)  # in mean absolute errors

    def ready(self) -> bool:
        return self.state[_LABELS] >= _WARM

    def _base(self, output: bytes) -> tuple[float, float]:
        """The model's own centre and unit. Its band can have no width, so a share of the usual one is added."""
        low, high, unit = self._score.band(output)
        usual = self.state[_BAND]
        return (low + high) / 2, (min((high - low) / (2 * usual), 1e6) + 0.25 if usual else 1.0) * unit

    def _exp(self, logarithm: float) -> float:
        return math.exp(clip(self.state[_FIRST] + logarithm, _LOG_LIMIT))

    def forecast(self, output: bytes, rows: vec[i64], silence: float) -> Fit:
        cells, state, trust, each = self.cells, self.state, self.trust.weights, i64(self._each)
        scale, low, high = cells.total(rows, _SCALE), cells.total(rows, _LOW), cells.total(rows, _HIGH)
        notes, shift, growth, memory = BytesWriter(), 0.0, state[_LEVEL], SHORTEST
        middle, unit = self._base(output)
        step, own = unit * self._exp(scale), freshness(_CELL_FADE, silence)
        write_f32_le(notes, scale)
        write_f32_le(notes, growth)
        write_f32_le(notes, low)
        write_f32_le(notes, high)
        for index in range(each):
            if not index:
                sign, size = cells.total(rows, _CENTRE), scale - state[_LEVEL]
            elif index <= RECENTS:
                fresh, memory = freshness(memory, silence), memory * LONGER
                sign, size = fresh * state[_RECENT + 2 * index - 2], fresh * state[_RECENT + 2 * index - 1]
            elif index == RECENTS + 1:  # the further the centre has moved, the less sure it may be
                sign, size = 0.0, min(abs(shift), 3.0)
            elif index < each - 2:
                row = rows[index - RECENTS - 1]
                sign, size = own * cells.weights[row + _SIGN], own * cells.weights[row + _SIZE]
            else:  # a second opinion: what the label usually is at this time of the week
                row = rows[GROUP_AND_TIME if index == each - 1 else GROUP_AND_DAY]
                sign = (
                    clip((cells.weights[row + _USUAL] - middle) / step, 4.0) if cells.weights[row + _NOTICED] else 0.0
                )
                sign, size = own * sign, own * math.log(0.5 + abs(sign))
            write_f32_le(notes, sign)
            write_f32_le(notes, size)
            shift, growth = shift + trust[index] * sign, growth + trust[each + index] * size
        form, tails = BytesWriter(), trust[2 * each]
        write_f64_le(form, middle + step * shift)
        write_f64_le(form, unit * self._reach * self._exp(growth + tails * low))
        write_f64_le(form, unit * self._reach * self._exp(growth + tails * high))
        return Fit(form.getvalue(), notes.getvalue())

    def learn(self, output: bytes, truth: Any, rows: vec[i64], fit: Fit | None, notice: bool) -> None:
        cells, state = self.cells, self.state
        label: float = truth
        if fit is not None and state[_LABELS] <= _WARM:
            self._warm_up(output, label)
        if state[_LABELS] <= _WARM:
            return
        middle, unit = self._base(output)
        error, scale = (label - middle) / unit, cells.total(rows, _SCALE)
        slow = clip(error / self._exp(scale) - cells.total(rows, _CENTRE), 1e6)
        if fit is not None:
            self._train(rows, fit.notes, error, slow)
            state[_LEVEL] += (scale - state[_LEVEL]) * self.trust.rate
        if notice:
            self._notice(rows, label, clip(slow, 5.0), min(abs(slow), _WILD) - 1)

    def _warm_up(self, output: bytes, label: float) -> None:
        state, (low, high, _) = self.state, self._score.band(output)
        state[_LABELS] += 1
        state[_BAND] += ((high - low) / 2 - state[_BAND]) / state[_LABELS]
        middle, unit = self._base(output)
        mean = math.exp(state[_FIRST])
        state[_FIRST] = math.log(mean + (abs(label - middle) / unit - mean) / state[_LABELS] + 1e-80)

    def _notice(self, rows: vec[i64], label: float, sign: float, size: float) -> None:
        state, weights, memory = self.state, self.cells.weights, SHORTEST
        for index in range(_RECENT, _RECENT + 2 * RECENTS, 2):
            state[index] += (sign - state[index]) / memory
            state[index + 1] += (size - state[index + 1]) / memory
            memory *= LONGER
        for row in rows:
            weights[row + _NOTICED] = min(weights[row + _NOTICED] + 1, _OF_USUAL)
            weights[row + _USUAL] += (label - weights[row + _USUAL]) / weights[row + _NOTICED]
            weights[row + _SIGN] += (sign - weights[row + _SIGN]) / _OF_CELL
            weights[row + _SIZE] += (size - weights[row + _SIZE]) / _OF_CELL

    def _train(self, rows: vec[i64], notes: bytes, error: float, slow: float) -> None:
        """Gradients are taken at the present weights, so label delay puts no dead time into either stage."""
        cells, trust, each, shift, growth = self.cells, self.trust, i64(self._each), 0.0, 0.0
        for index in range(1, each):
            shift += trust.weights[index] * read_f32_le(notes, 16 + 8 * index)
            growth += trust.weights[each + index] * read_f32_le(notes, 20 + 8 * index)
        first = (slow - shift) / math.exp(clip(growth, _LOG_LIMIT))  # the error that the cells leave as they are now
        shift += trust.weights[0] * read_f32_le(notes, 16)
        growth += trust.weights[each] * read_f32_le(notes, 20) + read_f32_le(notes, 4)
        second = (error - self._exp(read_f32_le(notes, 0)) * shift) / self._exp(growth)  # and as they were

        trust.count()
        move, grow = clip(second, _HUBER), _growth(second)
        for index in range(each):
            sign, size = read_f32_le(notes, 16 + 8 * index), read_f32_le(notes, 20 + 8 * index)
            gain, least = (_RECENT_GAIN, -1.0) if index else (1.0, 0.0)
            trust.step(index, gain * sign * move, sign * sign, least, 1.2)
            trust.step(each + index, gain * size * grow, size * size, least, 1.2)
        low, high, tails = read_f32_le(notes, 8), read_f32_le(notes, 12), trust.weights[2 * each]
        pull = low * self._beyond(-second, tails * low) + high * self._beyond(second, tails * high)
        trust.step(2 * each, pull, low * low + high * high, 0.0, 1.0)

        move, grow, weights = _CELL_GAIN * clip(first, _HUBER), _CELL_GAIN * _growth(first), cells.weights
        low, high = self._beyond(-first, cells.total(rows, _LOW)), self._beyond(first, cells.total(rows, _HIGH))
        for index in range(len(rows)):
            row, step = rows[index], cells.count(rows, index)
            weights[row + _CENTRE] += step * move
            weights[row + _SCALE] = clip(weights[row + _SCALE] + step * grow, 30.0)
            weights[row + _LOW] = clip(weights[row + _LOW] + step * low, 1.0)
            weights[row + _HIGH] = clip(weights[row + _HIGH] + step * high, 1.0)

    def _beyond(self, error: float, tail: float) -> float:
        """The gradient of the pinball loss, for a tail that is stretched by this logarithm."""
        return (1.0 if error > self._reach * math.exp(tail) else 0.0) / self._tail - 1


def _growth(error: float) -> float:
    """The gradient of a Laplace likelihood in the scale's logarithm. What is cut off is about 5% of the mean."""
    return min(abs(error), _WILD) - 0.95

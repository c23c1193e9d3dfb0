"""Recalibrating a classifier's probabilities, and evening its coverage out over the cells."""

import math
from typing import Any, Final

from librt.strings import BytesWriter, read_f32_le, write_f32_le
from librt.vecs import vec
from mypy_extensions import i64

from qhat_core.config import ModelConfig
from qhat_core.join.rows import Fit
from qhat_core.learning import forms
from qhat_core.learning.base import LONGER, RECENTS, SHORTEST, Forecaster, clip, freshness
from qhat_core.learning.cells import PRIOR
from qhat_core.scores.sets import ClassScore
from qhat_core.scores.vectors import Offered, zeros

BIASED: Final = 32  # classes that get biases of their own; those that the model named later share the temperature
# A cell's row: how much more likely than elsewhere a class must be to be left out, and then a bias for each class.
_ALLOWANCE: Final = 1
_BIAS: Final = 2
# The running values, after which come for each class its share of the predictions, and its recent errors.
_SHARP: Final = 0  # 1 over the temperature, less 1
_EVEN: Final = 1  # how much of the allowances is given
_USUAL: Final = 2  # what one allowance for all events would be
_PLAIN: Final = 3  # and what it would be for the model's own probabilities
_SHARES: Final = 4

_SPARE: Final = 0.0025  # of the size, that may be spent on even coverage beyond what has been saved
_BIAS_GAIN: Final = 4.0  # 1 over the greatest curvature of the log loss
_RECENT_GAIN: Final = 0.4  # the three recent errors say much the same, and share one step
_UNIT: Final = 20.0  # brings the mean square of a recent error, which is a difference of probabilities, near 1
_EVEN_GAIN: Final = 20.0


class SetForecaster(Forecaster):
    """A fit's notes are the cells' sharpness, and for each class its bias and recent errors."""

    def __init__(self, config: ModelConfig, score: ClassScore) -> None:
        super().__init__(config, _BIAS, 1 + RECENTS, _SHARES + BIASED * (1 + RECENTS))
        self._score, self._never_empty = score, config.never_empty

    def _biased(self) -> i64:
        count = min(len(self._score.classes.names), BIASED)
        return min(count, self.cells.width - _BIAS)

    def make_room(self) -> None:
        if self.cells.width < (width := _BIAS + min(len(self._score.classes.names), BIASED)):
            self.cells.widen(width)

    def forecast(self, output: bytes, rows: vec[i64], silence: float) -> Fit:
        cells, state, trust, offered = self.cells, self.state, self.trust.weights, self._score.offered(output)
        form, notes, top = BytesWriter(), BytesWriter(), offered.top()
        rare = (
            offered.number(top) < BIASED
            and state[_SHARES + offered.number(top)] * float(len(offered.probs)) < self.alpha
        )
        sure = rare and offered.probs[top] >= 1 - self.alpha  # too few like it were seen to overrule the model
        write_f32_le(form, 1 + trust[0] * state[_SHARP])
        write_f32_le(form, state[_EVEN] * (cells.total(rows, _ALLOWANCE) - state[_USUAL]))
        write_f32_le(form, 1.0 if sure or self._never_empty else 0.0)
        write_f32_le(notes, state[_SHARP])
        fresh = vec[float]([freshness(SHORTEST * LONGER**index, silence) for index in range(RECENTS)])
        for number in range(self._biased()):
            write_f32_le(notes, bias := cells.total(rows, _BIAS + number))
            bias *= trust[0]
            for index in range(RECENTS):
                write_f32_le(notes, recent := fresh[index] * state[_SHARES + BIASED * (1 + index) + number])
                bias += trust[1 + index] * recent
            write_f32_le(form, bias)
        return Fit(form.getvalue(), notes.getvalue())

    def learn(self, output: bytes, truth: Any, rows: vec[i64], fit: Fit | None, notice: bool) -> None:
        offered = self._score.offered(output)
        place = -1 if truth is None else offered.place(truth)
        if place < 0:
            return
        state, logs, biased = self.state, forms.logarithms(offered), self._biased()
        slow = zeros(len(logs))
        for at in range(len(logs)):
            number = offered.number(at)
            slow[at] = (1 + state[_SHARP]) * logs[at] + (
                self.cells.total(rows, _BIAS + number) if number < biased else 0.0
            )
        if fit is not None:
            self._train(offered, place, logs, slow, rows, fit)
        if notice:
            errors = _errors(forms.softmax(slow), place)
            for at in range(len(logs)):
                if (number := offered.number(at)) >= biased:
                    break
                memory = SHORTEST
                for index in range(_SHARES + BIASED + number, len(state), BIASED):
                    state[index] += (errors[at] - state[index]) / memory
                    memory *= LONGER

    def _train(
        self, offered: Offered, place: i64, logs: vec[float], slow: vec[float], rows: vec[i64], fit: Fit
    ) -> None:
        """Gradients of the log loss, at the present weights."""
        cells, state, trust, notes = self.cells, self.state, self.trust, fit.notes
        noted, first, second, proposed = (len(notes) - 4) // 16, zeros(len(logs)), zeros(len(logs)), zeros(len(logs))
        for at in range(len(logs)):
            number, recent = offered.number(at), 0.0
            proposed[at] = read_f32_le(notes, 0) * logs[at]
            if number < noted:
                proposed[at] += read_f32_le(notes, 4 + 16 * number)
                for index in range(1, 1 + RECENTS):
                    recent += trust.weights[index] * read_f32_le(notes, 4 + 16 * number + 4 * index)
            first[at], second[at] = slow[at] + recent, logs[at] + trust.weights[0] * proposed[at] + recent
        probs = forms.softmax(second)
        self._spend(offered, probs, fit)
        odds, mean, square = forms.odds_against(probs[place]), 0.0, 0.0
        for at in range(len(logs)):
            mean, square = mean + probs[at] * proposed[at], square + probs[at] * proposed[at] * proposed[at]
        trust.count()
        trust.step(0, clip(proposed[place] - mean, 3.0), min(square - mean * mean, 9.0), 0.0, 1.2)
        second = _errors(probs, place)
        for index in range(1, 1 + RECENTS):
            gradient = square = 0.0
            for at in range(len(logs)):
                if (number := offered.number(at)) >= noted:
                    break
                recent = read_f32_le(notes, 4 + 16 * number + 4 * index)
                gradient, square = gradient + second[at] * recent, square + recent * recent
            trust.step(index, _RECENT_GAIN * _UNIT * gradient, _UNIT * square, -10.0, 30.0)

        errors, gradient, top = _errors(forms.softmax(first), place), 0.0, offered.number(offered.top())
        for at in range(len(logs)):
            gradient += errors[at] * logs[at]
        state[_SHARP] = min(max(state[_SHARP] + trust.rate / 2 * clip(gradient, 3.0), -0.98), 3.0)
        allowance, biased = cells.total(rows, _ALLOWANCE), self._biased()
        rate, plain = (
            1 / min(trust.labels + PRIOR, cells.memory),
            forms.odds_against(min(max(offered.probs[place], 0.0), 1.0)),
        )
        state[_USUAL] += rate * self._beyond(odds, state[_USUAL])
        state[_PLAIN] += 4 * rate * self._beyond(plain, state[_PLAIN])  # these odds are spread wider
        for number in range(biased):
            state[_SHARES + number] += ((1.0 if number == top else 0.0) - state[_SHARES + number]) * trust.rate
        pull, gain = self._beyond(odds, allowance), _BIAS_GAIN * math.sqrt(float(biased))
        for index in range(len(rows)):
            row, step = rows[index], cells.count(rows, index)
            cells.weights[row + _ALLOWANCE] += step * pull
            for at in range(len(logs)):
                if (number := offered.number(at)) >= biased:
                    break
                cells.weights[row + _BIAS + number] += step * gain * errors[at]

    def _beyond(self, score: float, threshold: float) -> float:
        """The gradient of the pinball loss."""
        return 1.5 * ((1 / self.alpha if score > threshold else 0.0) - 1)

    def _spend(self, offered: Offered, probs: vec[float], fit: Fit) -> None:
        """One cut-off gives the smallest sets, so even coverage costs size. It may spend what learning saves.

        A class that is on the wrong side of the cut-off wastes as much size as its probability is far from it.
        """
        if fit.threshold == math.inf:
            return
        best, given = forms.cut_off(fit.threshold), forms.cut_off(fit.threshold + read_f32_le(fit.form, 4))
        plain, size, spare = forms.cut_off(self.state[_PLAIN]), 1.0, 0.0
        for at in range(len(probs)):
            inside, waste = probs[at] >= best, min(abs(1 - probs[at] / best), 3.0)
            size += 1.0 if inside else 0.0
            spare += waste if inside != (offered.probs[at] >= plain) else 0.0
            spare -= waste if inside != (probs[at] >= given) else 0.0
        self.state[_EVEN] = min(
            max(self.state[_EVEN] + _EVEN_GAIN / self.trust.memory * clip(spare / size + _SPARE, 1.0), 0.0), 1.0
        )


def _errors(probs: vec[float], place: i64) -> vec[float]:
    """In place."""
    for at in range(len(probs)):
        probs[at] = (1.0 if at == place else 0.0) - probs[at]
    return probs

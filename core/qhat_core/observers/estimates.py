"""A model's accuracy or mean error: of its recent labels, and of its recent predictions before their labels come."""

import math
from typing import Any, ClassVar, Final

from librt.vecs import vec

from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Answer, Outcome, Served
from qhat_core.observers.base import Observer
from qhat_core.scores.base import Score
from qhat_core.scores.intervals import Interval
from qhat_core.scores.sets import ClassScore
from qhat_core.scores.vectors import zeros

_STEP: Final = 100.0  # events in each of
_STEPS: Final = 10  # the steps of a recent mean
MEMORY: Final = 2000.0  # labels behind the ratio of errors to guesses
_ENOUGH: Final = 30.0  # labels, before there is one
_SPREAD: Final = 0.243  # the mean absolute error of a normal law, over the width of its 90% interval


def guess(score: Score, answer: Answer, signal: float, top: int) -> float:
    """The error that an answer expects of the model's own output, up to a factor. 0 if it says nothing."""
    if isinstance(score, ClassScore):
        if answer.more is not None and (probs := answer.more.get("probs")) is not None:
            signal = probs.get(score.classes.names[top], 0.0)
        return max(1 - signal, 0.0) + 0.01
    if not isinstance(score, Interval) or answer.qhat is None:
        return 0.0
    if answer.region is None or answer.region[0] is None or answer.region[1] is None:
        return abs(answer.qhat)
    low: float = answer.region[0]
    high: float = answer.region[1]
    return math.hypot(_SPREAD * (high - low), (low + high) / 2 - signal)


class _Recent:
    """The mean of the last 901 to 1,000 values."""

    def __init__(self) -> None:
        self.sums, self.count = zeros(_STEPS), 0.0

    def add(self, value: float) -> None:
        step = int(self.count / _STEP) % _STEPS
        self.sums[step] = value + (self.sums[step] if self.count % _STEP else 0.0)
        self.count += 1

    def mean(self) -> float | None:
        held = min(self.count, _STEP * (_STEPS - 1) + (self.count - 1) % _STEP + 1)
        return sum(list(self.sums)) / held if self.count else None


class Estimates(Observer):
    """The answers say how large errors should be, and the labels so far say by what factor that is off."""

    name: ClassVar[str] = "estimates"

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._classifier, self._regressor = isinstance(score, ClassScore), isinstance(score, Interval)
        self._estimated, self._measured = _Recent(), _Recent()
        self._labels = self._errors = self._guesses = 0.0

    def answered(self, served: Served) -> None:
        if served.issued.guess and (self._classifier or self._labels >= _ENOUGH):
            error = served.issued.guess * (self._errors / self._guesses if self._labels >= _ENOUGH else 1.0)
            self._estimated.add(min(error, 1.0) if self._classifier else error)

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        if math.isnan(outcome.score) or not (self._classifier or self._regressor):
            return
        error = float(outcome.truth != outcome.top) if self._classifier else float(abs(outcome.truth - outcome.signal))
        self._measured.add(error)
        if outcome.issued.guess and not outcome.censored:
            self._labels = min(self._labels + 1, MEMORY)
            self._errors += (error - self._errors) / self._labels
            self._guesses += (outcome.issued.guess - self._guesses) / self._labels

    def readings(self) -> dict[str, float | None]:
        found: dict[str, float | None] = {}
        for prefix, error in (("", self._measured.mean()), ("estimated_", self._estimated.mean())):
            found[prefix + "accuracy"] = 1 - error if self._classifier and error is not None else None
            found[prefix + "mean_error"] = error if self._regressor else None
        return found

    def dump(self) -> dict[str, Any]:
        means = [[list(each.sums), each.count] for each in (self._estimated, self._measured)]
        return {"means": means, "ratio": [self._labels, self._errors, self._guesses], "classifier": self._classifier}

    def load(self, part: dict[str, Any]) -> None:
        if part["classifier"] == self._classifier:
            self._labels, self._errors, self._guesses = part["ratio"]
            for each, (sums, count) in zip((self._estimated, self._measured), part["means"], strict=True):
                each.sums, each.count = vec[float](sums), count

"""Whether a regressor's numbers are what they seem: quantities, and all in one unit."""

import math
from typing import Any, ClassVar, Final

from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome
from qhat_core.observers.base import Observer
from qhat_core.scores.base import Score
from qhat_core.scores.intervals import Interval

_FEW: Final = 20  # different whole numbers, up to which they may be classes
_RECENT: Final = 50.0  # labels behind the recent magnitudes
_USUAL: Final = 5000.0  # and behind the usual ones
_CHANGED: Final = math.log(4)  # of the labels' magnitude, at least
_STEADY: Final = math.log(2)  # and of the predictions', at most


class _Magnitude:
    """The mean logarithm of a number's size, which no outlier moves far."""

    def __init__(self, usual: float = 0.0, recent: float = 0.0, square: float = 0.0, count: float = 0.0) -> None:
        self.usual, self.recent, self.square, self.count = usual, recent, square, count

    def add(self, value: float, learn: bool) -> None:
        if value:
            size = math.log(abs(value))
            self.recent += (size - self.recent) / min(self.count + 1, _RECENT)
            if learn:
                self.count = min(self.count + 1, _USUAL)
                self.usual += (size - self.usual) / self.count
                self.square += (self.change() * self.change() - self.square) / self.count

    def change(self) -> float:
        return self.recent - self.usual


class Numbers(Observer):
    name: ClassVar[str] = "numbers"

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self.restart(config, score, "all")

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        super().restart(config, score, changed)
        if changed == "all":
            self._regressor, self._labels, self._outputs = isinstance(score, Interval), _Magnitude(), _Magnitude()
            self._values: list[float] | None = [] if score.name == "residual" else None  # while they may be classes
            self._count = self._equal = 0

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        if not self._regressor or math.isnan(outcome.score):
            return
        label: float = outcome.truth
        usual = not self._rescaled()
        self._labels.add(label, usual)
        self._outputs.add(outcome.signal, usual)
        if (values := self._values) is not None:
            self._count, self._equal = self._count + 1, self._equal + (label == outcome.signal)
            values += [each for each in {label, outcome.signal} if each not in values]
            if label % 1 or outcome.signal % 1 or len(values) > _FEW:
                self._values = None

    def _rescaled(self) -> bool:
        change = abs(self._labels.change())
        unusual = change > _CHANGED and change * change > 25 * self._labels.square
        return unusual and abs(self._outputs.change()) < _STEADY

    def findings(self) -> dict[str, str]:
        found = {}
        if (
            self._values is not None
            and self._count >= 10
            and 5 * self._equal >= 2 * self._count
            and len(self._values) > 1
        ):
            found["looks_like_classes"] = (
                f"Predictions and labels take only {len(self._values)} whole values, and are often equal, so they look "
                "like classes, for which intervals mean nothing. Send the model's probabilities as probs."
            )
        if self._rescaled():
            factor = float(f"{math.exp(abs(self._labels.change())):.2g}")
            found["suspect_labels"] = (
                f"Labels have become about {factor:,g} times {'larger' if self._labels.change() > 0 else 'smaller'} "
                "while the predictions have not, as when their unit changes. Run qhat freeze, and look at their source."
            )
        return found

    def dump(self) -> dict[str, Any]:
        sizes = [[each.usual, each.recent, each.square, each.count] for each in (self._labels, self._outputs)]
        return {"sizes": sizes, "values": self._values and sorted(self._values), "counts": [self._count, self._equal]}

    def load(self, part: dict[str, Any]) -> None:
        self._labels, self._outputs = _Magnitude(*part["sizes"][0]), _Magnitude(*part["sizes"][1])
        self._values, (self._count, self._equal) = part["values"], part["counts"]

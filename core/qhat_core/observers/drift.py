"""Whether a model's outputs, or its scores, have moved from the reference period."""

import math
from typing import Any, ClassVar

from qhat_core.calibrators.base import Calibrator
from qhat_core.calibrators.window import Level
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome, Served
from qhat_core.observers.base import Observer, Reference
from qhat_core.observers.rate import Rate
from qhat_core.observers.shift import Shift
from qhat_core.scores.base import Score


class ScoreDrift(Observer):
    """It also follows what the reference period's threshold would be covering now."""

    name: ClassVar[str] = "score_drift"
    rank: ClassVar[int] = 11
    alarming: ClassVar[bool] = True

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._scores, self._ceiling = Shift(), score.ceiling
        self._threshold, self._covered = math.inf, Rate()

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        scores, growing = self._scores, self._scores.growing
        if math.isnan(outcome.score) or outcome.censored or not (tested := scores.add(outcome.score)):
            return
        if self._threshold != math.inf:
            for place in range(tested):
                self._covered.add(scores.block[place] <= self._threshold)
        self.weigh(scores.evidence)
        if (growing and scores.refitted()) or self._threshold == math.inf:
            self._threshold = calibrator.window().threshold(Level(self.config.alpha))

    def seed(self, reference: Reference) -> None:
        self._scores.seed(reference.scores)
        self._threshold = reference.threshold

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        super().restart(config, score, changed)
        self._threshold, self._covered, self._ceiling = math.inf, Rate(), score.ceiling
        if changed != "alpha":
            self._scores = Shift()
            self.weigh(0.0)

    def readings(self) -> dict[str, float | None]:
        return {
            "reference_threshold": self._threshold
            if self._threshold <= self._ceiling and self._threshold != math.inf
            else None,
            "reference_coverage": self._covered.mean(),
            "reference_recent_coverage": self._covered.outcomes.lately,
        }

    def distance(self) -> float | None:
        return self._scores.distance()

    def dump(self) -> dict[str, Any]:
        reference = {
            "threshold": self._threshold,
            "width": self._covered.width(),
            "covered": self._covered.outcomes.dump(),
        }
        return {"scores": self._scores.dump(), **reference}

    def load(self, part: dict[str, Any]) -> None:
        self._scores.load(part["scores"])
        self._threshold = part["threshold"]
        self._covered.outcomes.load(part["covered"])
        self._covered.rebuild(part["width"])


class OutputDrift(Observer):
    """It needs no labels."""

    name: ClassVar[str] = "output_drift"
    rank: ClassVar[int] = 12
    alarming: ClassVar[bool] = True

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._values, self._classes = Shift(), Shift(categorical=True)

    def answered(self, served: Served) -> None:
        if served.top >= 0:
            self._classes.add(float(served.top))
        if self._values.add(served.signal):
            self.weigh(max(self._values.evidence, self._classes.evidence))

    def seed(self, reference: Reference) -> None:
        self._values.seed([value for value, _ in reference.signals])
        self._classes.seed([float(top) for _, top in reference.signals if top >= 0])

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        super().restart(config, score, changed)
        if changed == "all":
            self._values, self._classes = Shift(), Shift(categorical=True)
            self.weigh(0.0)

    def distance(self) -> float | None:
        return max(
            [each for each in (self._values.distance(), self._classes.distance()) if each is not None], default=None
        )

    def dump(self) -> dict[str, Any]:
        return {"values": self._values.dump(), "classes": self._classes.dump()}

    def load(self, part: dict[str, Any]) -> None:
        self._values.load(part["values"])
        self._classes.load(part["classes"])

"""What the `fixed` method would be covering, to show what recalibrating gains."""

import math
from typing import Any, ClassVar

import numpy as np
from librt.vecs import append, vec

from qhat_core.calibrators.base import Calibrator
from qhat_core.calibrators.window import Level
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome
from qhat_core.observers.base import Observer, Reference
from qhat_core.observers.rate import Rate
from qhat_core.scores.base import Score
from qhat_core.state.parts import as_bytes, doubles


class Baseline(Observer):
    """Its threshold is that of the calibration set, or else of the first full window."""

    name: ClassVar[str] = "baseline"

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self.restart(config, score, "all")

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        super().restart(config, score, changed)
        self._threshold, self._covered, self._ceiling, self._first = math.inf, Rate(), score.ceiling, vec[float]()

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        if math.isnan(outcome.score):
            return
        if self._threshold != math.inf:
            self._covered.add(outcome.score <= self._threshold and outcome.score <= self._ceiling)
            return
        self._first = append(self._first, outcome.score)
        if len(self._first) >= self.config.plain_capacity:
            self._settle(np.asarray(self._first))

    def seed(self, reference: Reference) -> None:
        self._settle(reference.scores)

    def _settle(self, scores: Any) -> None:
        if (rank := Level(self.config.alpha).rank(len(scores))) <= len(scores):
            self._threshold, self._first = float(np.sort(scores)[rank - 1]), vec[float]()

    def readings(self) -> dict[str, float | None]:
        reached = self._threshold <= self._ceiling and self._threshold != math.inf
        return {
            "reference_threshold": self._threshold if reached else None,
            "reference_coverage": self._covered.mean(),
            "reference_recent_coverage": self._covered.outcomes.lately,
        }

    def dump(self) -> dict[str, Any]:
        covered = {"width": self._covered.width(), **self._covered.outcomes.dump()}
        return {"threshold": self._threshold, "first": as_bytes(self._first), **covered}

    def load(self, part: dict[str, Any]) -> None:
        self._threshold, self._first = part["threshold"], doubles(part["first"])
        self._covered.outcomes.load(part)
        self._covered.rebuild(part["width"])

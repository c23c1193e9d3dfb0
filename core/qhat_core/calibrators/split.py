"""Split conformal thresholds, over a rolling window or a fixed sample."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

from qhat_core.config import ModelConfig
from qhat_core.window import Level, Window


class Calibrator:
    """The `rolling` method, and the base of the others: the conformal quantile of the last scores."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.level = Level(config.alpha)
        self.window = Window(config.capacity)
        self.threshold = math.inf

    def ticket(self) -> Any:
        """Called once per answer. What it returns is handed back to `learn` with that answer's label."""
        return None

    def learn(self, score: float, time: float, ticket: Any = None, covered: bool = True) -> None:
        self.window.add(score, time)
        self.refresh()

    def seed(self, scores: Sequence[float], time: float) -> None:
        """Take the scores of a calibration set, for which no answers were issued."""
        for score in scores:
            self.window.add(score, time)
        self.refresh()

    def start(self, time: float) -> None:
        """Count the age of the scores so far from `time`: a calibration set has no times of its own."""
        self.window.times = deque([time] * len(self.window))

    def age(self, cutoff: float) -> None:
        """Forget the scores from before `cutoff`."""
        if self.window.drop_before(cutoff):
            self.refresh()

    def refresh(self) -> None:
        self.threshold = self.window.threshold(self.level)


class Fixed(Calibrator):
    """The `fixed` method: the threshold of the whole calibration set, or else of the first full window."""

    def learn(self, score: float, time: float, ticket: Any = None, covered: bool = True) -> None:
        if not self._settled():
            super().learn(score, time)

    def seed(self, scores: Sequence[float], time: float) -> None:
        if self.level.rank(len(scores)) <= len(scores):
            self.window = Window(len(scores))
        super().seed(scores, time)

    def age(self, cutoff: float) -> None:
        if not self._settled():
            super().age(cutoff)

    def _settled(self) -> bool:
        return len(self.window) == self.window.capacity

"""Split conformal thresholds, over a rolling window or a fixed sample."""

from collections.abc import Sequence

import numpy as np

from qhat_core.config import ModelConfig
from qhat_core.window import UNDATED, Level, Window

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, modulo 1


class Calibrator:
    """The `rolling` method, and the base of the others: the conformal quantile of the last scores.

    A `turn` is a prediction's number in its model, counting from 0. A `tick` is its number among the predictions
    that this calibrator answers, by which delay and staleness are measured.
    """

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.level = Level(config.alpha)
        self.window = Window(config.capacity)

    def offer(self, tick: int) -> float:
        """The threshold for a prediction, infinite while there are too few scores. Asking changes nothing."""
        return self.window.threshold(self.level)

    def learn(self, score: float, time: float, turn: int, tick: int, late: int, covered: bool | None) -> None:
        """Take the score of a prediction whose label came `late` ticks after it.

        `covered` says how the issued answer fared, and is None if it was unbounded.
        """
        self.window.add(score, time, turn)

    def seed(self, scores: Sequence[float]) -> None:
        """Take a calibration set, for which no answers were issued. Its order, often sorted, does not matter.

        Of more scores than fit, the window takes evenly spaced order statistics. Their ranks are rounded up, so the
        threshold is never below that of the whole set. They enter well mixed, as they will leave in that order.
        """
        total, count = len(scores), min(len(scores), self.window.capacity)
        places = np.arange(1, count + 1)
        sample = np.sort(scores)[-(-places * (total + 1) // (count + 1)) - 1]
        for score in sample[np.argsort(places * _GOLDEN % 1)].tolist():
            self.window.add(score, UNDATED)

    def age(self, now: float, most: float) -> None:
        """Forget the scores that are more than `most` seconds old."""
        if self.window.length and self.window.time(0) == UNDATED:
            self.window = self.window.dated(now)
        self.window.drop_before(now - most)

    def recall(self, clock: int) -> None:
        """Derive what need not be stored, after the window was filled directly. `clock` is the next tick."""


class Fixed(Calibrator):
    """The `fixed` method: the threshold of the whole calibration set, or else of the first full window."""

    def learn(self, score: float, time: float, turn: int, tick: int, late: int, covered: bool | None) -> None:
        if not self._settled():
            self.window.add(score, time, turn)

    def seed(self, scores: Sequence[float]) -> None:
        if self.level.rank(len(scores)) <= len(scores):
            self.window = Window(len(scores))
        super().seed(scores)

    def age(self, now: float, most: float) -> None:
        if not self._settled():
            Calibrator.age(self, now, most)

    def _settled(self) -> bool:
        return self.window.length == self.window.capacity

"""Split conformal thresholds, over a rolling window or a fixed sample."""

from collections import deque
from collections.abc import Sequence

from qhat_core.config import ModelConfig
from qhat_core.window import Level, Window


class Calibrator:
    """The `rolling` method, and the base of the others: the conformal quantile of the last scores.

    A `turn` is a prediction's number in its stream, counting from 0.
    """

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.level = Level(config.alpha)
        self.window = Window(config.capacity)

    def offer(self, turn: int) -> float:
        """The threshold for a prediction, infinite while there are too few scores. Asking changes nothing."""
        return self.window.threshold(self.level)

    def learn(self, score: float, time: float, turn: int, late: int, covered: bool | None) -> None:
        """Take the score of prediction `turn`, whose label came `late` predictions after it.

        `covered` says how the issued answer fared, and is None if it was unbounded.
        """
        self.window.add(score, time, turn)

    def seed(self, scores: Sequence[float], time: float) -> None:
        """Take the scores of a calibration set, for which no answers were issued."""
        for score in scores:
            self.window.add(score, time)

    def start(self, time: float) -> None:
        """Count the age of the scores so far from `time`: a calibration set has no times of its own."""
        self.window.times = deque([time] * len(self.window))

    def age(self, cutoff: float) -> bool:
        """Forget the scores from before `cutoff`, and say whether there were any."""
        return self.window.drop_before(cutoff)


class Fixed(Calibrator):
    """The `fixed` method: the threshold of the whole calibration set, or else of the first full window."""

    def learn(self, score: float, time: float, turn: int, late: int, covered: bool | None) -> None:
        if not self._settled():
            self.window.add(score, time, turn)

    def seed(self, scores: Sequence[float], time: float) -> None:
        if self.level.rank(len(scores)) <= len(scores):
            self.window = Window(len(scores))
        super().seed(scores, time)

    def age(self, cutoff: float) -> bool:
        return not self._settled() and super().age(cutoff)

    def _settled(self) -> bool:
        return len(self.window) == self.window.capacity

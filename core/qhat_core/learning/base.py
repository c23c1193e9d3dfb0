"""What the learners of intervals and of sets have in common.

Each has two stages. The first proposes corrections: the effects of the event's cells, and recent errors. The second
weighs the proposals *as they were when the answer was issued*, from a weight of 0. So an answer starts as the plain
one, and a proposal counts only as far as it has proved right at the real label delay.
"""

from typing import Any, Final

from librt.vecs import vec
from mypy_extensions import i64

from qhat_core.config import ModelConfig
from qhat_core.join.rows import Fit
from qhat_core.learning.cells import MEMORY, PRIOR, Cells

RECENTS: Final = 3  # running means of the errors, over 2, 14 and 98 labels
SHORTEST: Final = 2.0
LONGER: Final = 7.0
_FAINT: Final = 0.06  # a mean square below which a proposal is too faint to be weighed quickly
_PATIENCE: Final = 4.0  # a recent error is worth half after this many of its memories with no label


def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def freshness(memory: float, silence: float) -> float:
    """What is left of a recent error, `silence` predictions after the last label."""
    return 1 / (1 + silence / (_PATIENCE * memory))


class Trust:
    """The weights of the second stage, by gradient steps that are scaled to each proposal's usual size."""

    def __init__(self, count: int) -> None:
        self.weights, self.powers = vec[float]([0.0] * count), vec[float]([0.0] * count)
        self.rate = self.labels = 0.0
        self.memory = MEMORY

    def count(self) -> None:
        self.labels += 1
        self.rate = 1 / min(self.labels + PRIOR, self.memory)

    def step(self, index: i64, gradient: float, square: float, low: float, high: float) -> None:
        self.powers[index] += (square - self.powers[index]) * self.rate
        weight = self.weights[index] + self.rate * gradient / (self.powers[index] + _FAINT)
        self.weights[index] = min(max(weight, low), high)


class Forecaster:
    """From an event to a `Fit`, and from its label to better weights."""

    def __init__(self, config: ModelConfig, width: int, proposals: int, numbers: int) -> None:
        self.alpha: float = config.alpha
        self.cells, self.trust = Cells(width), Trust(proposals)
        self.state = vec[float]([0.0] * numbers)  # running means
        self.lag = 0.0

    def pace(self, lag: int) -> None:
        """Given how many labels were learned between an event's answer and its own.

        To follow changes that are over within that delay would only add jitter.
        """
        self.lag += (float(lag) - self.lag) / (100 + self.lag)
        self.cells.memory, self.trust.memory = MEMORY + 8 * max(0.0, self.lag - 2 * MEMORY), max(MEMORY, 4 * self.lag)

    def ready(self) -> bool:
        """Whether its scores mean anything yet."""
        return True

    def make_room(self) -> None:
        """For whatever the model has begun to offer."""

    def forecast(self, output: bytes, rows: vec[i64], silence: float) -> Fit:
        raise NotImplementedError

    def learn(self, output: bytes, truth: Any, rows: vec[i64], fit: Fit | None, notice: bool) -> None:
        """With `notice`, the label counts among the recent errors. With a fit, it trains the weights."""
        raise NotImplementedError

    def dump(self) -> list[Any]:
        return [list(self.state), list(self.trust.weights), list(self.trust.powers), self.trust.labels, self.lag]

    def load(self, part: list[Any]) -> None:
        self.state, self.trust.labels, self.lag = vec[float](part[0]), part[3], part[4]
        self.trust.weights, self.trust.powers = vec[float](part[1]), vec[float](part[2])

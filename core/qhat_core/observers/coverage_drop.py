"""A sequential test of whether answers miss more often than alpha."""

import math
from typing import Any, ClassVar, Final

from librt.vecs import vec

from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome
from qhat_core.observers.base import Observer
from qhat_core.scores.base import Score

ODDS: Final = [1.5, 2.25, 6.0, 20.0]  # the alternatives, as factors on the odds of a miss: 86, 80, 60 and 31% at 0.1
LIMIT: Final = 13.0  # of the log likelihood ratio


class CoverageDrop(Observer):
    """One CUSUM (Page 1954) per alternative.

    While each answer misses with probability at most alpha, given the past, the mean number of labels to a false
    alarm is at least exp(LIMIT) / len(ODDS), which is 110,000 (Lorden 1971). A CUSUM restarts at 0, so a long quiet
    spell does not slow it.
    """

    name: ClassVar[str] = "coverage_drop"
    rank: ClassVar[int] = 10
    alarming: ClassVar[bool] = True

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._begin()

    def _begin(self) -> None:
        # For each alternative, what a hit takes off the log likelihood ratio and what a miss adds.
        self._costs = vec[float]([math.log1p(self.config.alpha * (odds - 1)) for odds in ODDS])
        self._gains = vec[float]([math.log(odds) - self._costs[i] for i, odds in enumerate(ODDS)])
        self._sums = vec[float]([0.0] * len(ODDS))
        self._hits = 0  # not yet in the sums, which hits can only lower

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        if not outcome.trial:
            return
        self._hits += outcome.covered
        if outcome.covered and self._hits < 32:
            return
        evidence = 0.0
        for i in range(len(self._sums)):
            total = max(self._sums[i] - self._hits * self._costs[i], 0.0) + (0.0 if outcome.covered else self._gains[i])
            self._sums[i] = min(total, LIMIT)
            evidence = max(evidence, self._sums[i] / LIMIT)
        self._hits = 0
        self.weigh(evidence)

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        super().restart(config, score, changed)
        if changed != "score":
            self._begin()
            self.weigh(0.0)

    def dump(self) -> dict[str, Any]:
        return {"sums": list(self._sums), "hits": self._hits}

    def load(self, part: dict[str, Any]) -> None:
        self._sums, self._hits = vec[float](part["sums"]), part["hits"]

"""A sequential test of whether answers miss more often than alpha."""

import math
from typing import Any, ClassVar, Final

from librt.vecs import vec

from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Episode, Outcome
from qhat_core.observers.base import Observer
from qhat_core.scores.base import Score

ODDS: Final = [1.5, 2.25, 6.0, 20.0]  # the alternatives, as factors on the odds of a miss: 86, 80, 60 and 31% at 0.1
LIMIT: Final = 14.0  # of the log likelihood ratio, while misses come singly


class _Dispersion:
    """The variance of the miss rate over stretches of labels, as a multiple of what chance gives."""

    def __init__(self, stretch: float, rate: float) -> None:
        self.value, self._stretch, self._rate = 1.0, stretch, rate
        self._stretches = self._labels = self._misses = 0.0

    def add(self, miss: float, alpha: float) -> None:
        """One incident can raise it only so far."""
        self._labels, self._misses = self._labels + 1, self._misses + miss
        if self._labels == self._stretch:
            surprise, usual = self._misses / self._stretch - self._rate, min(max(self._rate, alpha), 0.9)
            ratio = surprise * surprise * self._stretch / (usual * (1 - usual))
            self._stretches, self._labels, self._misses = min(self._stretches + 1, 64.0), 0.0, 0.0
            self.value += (min(ratio, 9 * self.value + 9) - self.value) / (self._stretches + 4)
            self._rate += surprise / min(self._stretches, 16.0)

    def dump(self) -> list[float]:
        return [self.value, self._rate, self._stretches, self._labels, self._misses]

    def load(self, part: list[float]) -> None:
        self.value, self._rate, self._stretches, self._labels, self._misses = part


class CoverageDrop(Observer):
    """One CUSUM (Page 1954) per alternative.

    While each answer misses with probability at most alpha, given the past, the mean number of labels to a false
    alarm is at least exp(LIMIT) / len(ODDS), which is 300,000 (Lorden 1971). Real misses come in runs, so the limit
    grows with their dispersion, as in a quasi-likelihood (Wedderburn 1974). It is never lower.
    """

    name: ClassVar[str] = "coverage_drop"
    rank: ClassVar[int] = 10
    alarming: ClassVar[bool] = True

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._begin()

    def _begin(self) -> None:
        # For each alternative, what a hit takes off the log likelihood ratio and what a miss adds.
        self._alpha: float = self.config.laxest
        self._costs = vec[float]([math.log1p(self._alpha * (odds - 1)) for odds in ODDS])
        self._gains = vec[float]([math.log(odds) - self._costs[i] for i, odds in enumerate(ODDS)])
        self._sums = vec[float]([0.0] * len(ODDS))
        self._limit = LIMIT
        self._hits = 0  # not yet in the sums, which hits can only lower
        self._runs, self._waves = _Dispersion(128.0, self._alpha), _Dispersion(1024.0, self._alpha)
        self._run = self._missed = 0.0  # labels and misses since the evidence was last slight

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        if not outcome.trial:
            return
        miss = 0.0 if outcome.covered else 1.0
        self._runs.add(miss, self._alpha)
        self._waves.add(miss, self._alpha)
        self._run, self._missed, self._hits = self._run + 1, self._missed + miss, self._hits + outcome.covered
        if miss or self._hits >= 32:
            self._test(miss, outcome.time)

    def _test(self, miss: float, now: float) -> None:
        if not self.episodes:
            self._limit = LIMIT * max(
                1.0, max(0.8 * self._runs.value, 0.4 * self._waves.value) - 0.3
            )  # less what chance may show
        limit, self.evidence = self._limit, 0.0
        for i in range(len(self._sums)):
            self._sums[i] = min(max(self._sums[i] - self._hits * self._costs[i], 0.0) + miss * self._gains[i], limit)
            self.evidence = max(self.evidence, self._sums[i] / limit)
        self._hits = 0
        if self.evidence >= 1 and (not self.episodes or not self._missed % 8):
            target, recent = 1 - self._alpha, 1 - self._missed / self._run
            message = f"Answers covered {recent:.0%} of {self._run:,.0f} labels, where {100 * target:g}% is the target."
            self.sound("", Episode(self.name, now, "down", target, recent, message, None))
        elif self.evidence < 1 / 3:
            self.clear("")
            if self.evidence < 0.25:
                self._run, self._missed = miss, miss

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        super().restart(config, score, changed)
        if changed != "score":
            self._begin()
            self.evidence = 0.0
            self.clear("")

    def dump(self) -> dict[str, Any]:
        runs = [self._runs.dump(), self._waves.dump(), self._run, self._missed, self._limit]
        return {"sums": list(self._sums), "hits": self._hits, "runs": runs}

    def load(self, part: dict[str, Any]) -> None:
        self._sums, self._hits = vec[float](part["sums"]), part["hits"]
        if runs := part.get("runs"):
            self._runs.load(runs[0])
            self._waves.load(runs[1])
            self._run, self._missed, self._limit = runs[2:]

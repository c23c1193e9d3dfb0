"""A sequential test of whether answers miss more often than alpha."""

import math
from functools import lru_cache

from msgspec import Struct, field

ODDS = (1.5, 2.25, 6.0, 20.0)  # the alternatives, as factors on the odds of a miss: 86, 80, 60 and 31% at alpha 0.1
LIMIT = 13.0  # of the log likelihood ratio


@lru_cache(1024)
def _steps(alpha: float) -> list[tuple[float, float]]:
    """For each alternative, what a miss adds to the log likelihood ratio and what a hit takes off."""
    costs = [math.log1p(alpha * (odds - 1)) for odds in ODDS]
    return [(math.log(odds) - cost, cost) for odds, cost in zip(ODDS, costs, strict=True)]


class MissTest(Struct):
    """One CUSUM (Page 1954) per alternative.

    While each answer misses with probability at most alpha, given the past, the mean number of labels to a false
    alarm is at least exp(LIMIT) / len(ODDS), which is 110,000 (Lorden 1971). A CUSUM restarts at 0, so a long quiet
    spell does not slow it.
    """

    sums: list[float] = field(default_factory=lambda: [0.0] * len(ODDS))
    hits: int = 0  # not yet in the sums, which hits can only lower

    def add(self, missed: bool, alpha: float) -> bool:
        """Count a label, and say whether the evidence has changed."""
        if not missed:
            self.hits += 1
            if self.hits < 32:
                return False
        sums = self.sums
        for i, (gain, cost) in enumerate(_steps(alpha)):
            total = sums[i] - self.hits * cost
            total = (total if total > 0.0 else 0.0) + (gain if missed else 0.0)
            sums[i] = total if total < LIMIT else LIMIT
        self.hits = 0
        return True

    @property
    def evidence(self) -> float:
        return max(self.sums) / LIMIT

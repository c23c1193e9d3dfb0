"""A sequential test of whether a stream of values has moved from its reference period."""

from typing import Any, Final

import numpy as np
from librt.vecs import vec
from scipy.special import betaincinv

BLOCK: Final = 64  # values are tested in blocks of this many
FIRST: Final = 256  # values that place the cuts
REFERENCE: Final = 2048  # values in the reference period
LIMIT: Final = 12.0  # of the log likelihood ratio
_QUANTILES: Final = [0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99]
_LOW: Final = 4  # of them, which cut off a lower tail
_CLASSES: Final = 16  # the commonest are tested one by one, and the rest together
_ODDS: Final = np.array([[1.6], [4.0]])  # the alternatives, as factors on a region's odds
_GAINS: Final[list[float]] = np.log(_ODDS).ravel().tolist()
_DOUBT: Final = 1e-3  # the chance that a region's true share is above the bound taken for it
_MEMORY: Final = 512  # values behind the recent shares


class Shift:
    """The reference cuts the values into regions: tails beyond its quantiles, or single classes, and their complements.

    Each region has CUSUMs on how often values fall in it. The null is not the region's share of the reference, but
    an upper confidence bound on it, so that the reference's own sampling error raises no alarm. Only ranks matter,
    so the scale does not. Testing starts after FIRST values, and sharpens each time the reference doubles.
    """

    def __init__(self, categorical: bool = False) -> None:
        self.categorical = categorical
        self.block = vec[float]([0.0] * FIRST)
        self.filled = 0  # values in the block in progress
        self.growing = True
        self.seen = 0  # values in the reference
        self.evidence = 0.0  # 1 at the limit
        self._cuts = vec[float]()
        self._counts, self._shares = (
            vec[float](),
            vec[float](),
        )  # of the reference, by region; the shares as last fitted
        self._recent = vec[float]()
        self._costs, self._sums = vec[float](), vec[float]()  # by alternative and region; a block takes its cost off

    def dump(self) -> dict[str, Any]:
        arrays = {"cuts": self._cuts, "counts": self._counts, "shares": self._shares, "recent": self._recent}
        arrays |= {"costs": self._costs, "sums": self._sums, "block": self.block[: self.filled]}
        return {
            "growing": self.growing,
            "seen": self.seen,
            "evidence": self.evidence,
            **{name: list(each) for name, each in arrays.items()},
        }

    def load(self, part: dict[str, Any]) -> None:
        self.growing, self.seen, self.evidence = part["growing"], part["seen"], part["evidence"]
        self._cuts, self._counts, self._shares = (
            vec[float](part["cuts"]),
            vec[float](part["counts"]),
            vec[float](part["shares"]),
        )
        self._recent, self._costs, self._sums = (
            vec[float](part["recent"]),
            vec[float](part["costs"]),
            vec[float](part["sums"]),
        )
        for value in part["block"]:
            self.add(value)

    def add(self, value: float) -> int:
        """If the value completes a block, take that block and give its length. It stays in `block` for now."""
        self.block[self.filled] = value
        self.filled += 1
        if self.filled < (BLOCK if self.seen else FIRST):
            return 0
        length, self.filled = self.filled, 0
        if self.seen:
            self._test()
        else:
            self._begin(self.block)
        return length

    def seed(self, values: list[float]) -> None:
        """Make a calibration set the reference. One that is too small to stand alone only starts it."""
        if self.filled + len(values) >= FIRST:
            self._begin(vec[float](list(self.block[: self.filled]) + values))
            self.filled, self.growing = 0, False
        else:
            for value in values:
                self.add(value)

    def distance(self) -> float | None:
        """The largest gap between a region's recent share and its share of the reference."""
        return max([abs(self._recent[i] - self._shares[i]) for i in range(len(self._shares))], default=None)

    def _begin(self, values: vec[float]) -> None:
        if self.categorical:
            classes, counts = np.unique(np.asarray(values), return_counts=True)
            self._cuts = vec[float](classes[np.argsort(-counts, kind="stable")[:_CLASSES]])
        else:
            self._cuts = vec[float](np.quantile(np.asarray(values), _QUANTILES, method="inverted_cdf"))
        self.seen, self._counts = len(values), self._tally(values)
        self._fit()
        self._sums, self._recent = vec[float]([0.0] * len(self._costs)), self._shares[:]

    def _tally(self, values: vec[float]) -> vec[float]:
        """How many of the values lie in each region, and then in each one's complement."""
        regions, chosen = len(self._cuts) + (1 if self.categorical else 0), 0.0
        tally = vec[float]([0.0] * (2 * regions))
        for index in range(len(self._cuts)):
            cut, below, equal = self._cuts[index], 0.0, 0.0
            for value in values:
                below += 1.0 if value < cut else 0.0
                equal += 1.0 if value == cut else 0.0
            tally[index] = equal if self.categorical else below if index < _LOW else below + equal
            chosen += equal
        if self.categorical:
            tally[regions - 1] = chosen
        for index in range(regions):
            tally[regions + index] = float(len(values)) - tally[index]
        return tally

    def _fit(self) -> None:
        counts = np.asarray(self._counts)
        bounds = betaincinv(counts + 1, np.maximum(self.seen - counts, 1e-9), 1 - _DOUBT)
        self._shares, self._costs = (
            vec[float](counts / self.seen),
            vec[float]((BLOCK * np.log1p(bounds * (_ODDS - 1))).ravel()),
        )

    def _test(self) -> None:
        self.evidence, tally = 0.0, self._tally(self.block[:BLOCK])
        for region in range(len(tally)):
            for odds in range(len(_GAINS)):
                place = odds * len(tally) + region
                total = self._sums[place] + tally[region] * _GAINS[odds] - self._costs[place]
                self._sums[place] = total = min(max(total, 0.0), LIMIT)
                self.evidence = max(self.evidence, total / LIMIT)
            self._recent[region] += (tally[region] - BLOCK * self._recent[region]) / _MEMORY
            if self.growing:
                self._counts[region] += tally[region]
        if self.growing:
            self.seen += BLOCK
            self.growing = self.evidence < 1 and self.seen < REFERENCE
            if self.refitted():
                self._fit()

    def refitted(self) -> bool:
        """Whether the block that the reference has just grown by has doubled it, with no alarm."""
        return self.evidence < 1 and not self.seen & (self.seen - 1)

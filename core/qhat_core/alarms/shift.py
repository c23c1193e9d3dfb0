"""A sequential test of whether a stream of values has moved from its reference period."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

Array = NDArray[np.float64]

BLOCK = 64  # values are tested in blocks of this many
FIRST = 256  # values that place the cuts
REFERENCE = 2048  # values in the reference period
LIMIT = 12.0  # of the log likelihood ratio
_LOW, _HIGH = (0.01, 0.03, 0.1, 0.3), (0.5, 0.7, 0.9, 0.97, 0.99)
_CLASSES = 16  # the commonest are tested one by one, and the rest together
_ODDS = np.array([[1.6], [4.0]])  # the alternatives, as factors on a region's odds
_GAINS = np.log(_ODDS)
_DOUBT = 1e-3  # the chance that a region's true share is above the bound taken for it
_MEMORY = 512  # values behind the recent shares


class Shift:
    """The reference cuts the values into regions: tails beyond its quantiles, or single classes, and their complements.

    Each region has CUSUMs on how often values fall in it. The null is not the region's share of the reference, but
    an upper confidence bound on it, so that the reference's own sampling error raises no alarm. Only ranks matter,
    so the scale does not. Testing starts after FIRST values, and sharpens each time the reference doubles.
    """

    def __init__(self, categorical: bool = False) -> None:
        self.categorical = categorical
        self.values: list[float] = []  # the block in progress, which the caller appends to
        self.growing = True
        self.seen = 0  # values in the reference
        self.cuts: Array = np.empty(0)
        self.counts: Array = np.empty(0)  # of the reference, by region
        self.shares: Array = np.empty(0)  # of the reference, as last fitted
        self.costs: Array = np.empty(0)  # what a block takes off each CUSUM
        self.sums: Array = np.empty(0)
        self.recent: Array = np.empty(0)
        self.evidence = 0.0  # 1 at the limit

    def test(self) -> bool:
        """Take the block in progress if it is full, and say whether it was. Call it after each value past BLOCK."""
        if len(self.values) < (BLOCK if self.seen else FIRST):
            return False
        values, self.values = np.array(self.values, float), []
        if self.seen:
            self._test(values)
        else:
            self._begin(values)
        return True

    def seed(self, values: Sequence[float]) -> None:
        """Make a calibration set the reference. One that is too small to stand alone only starts it."""
        self.values += values
        if len(self.values) >= FIRST:
            self._begin(np.array(self.values, float))
            self.values, self.growing = [], False

    @property
    def distance(self) -> float | None:
        """The largest gap between a region's recent share and its share of the reference."""
        return float(np.abs(self.recent - self.shares).max()) if self.seen else None

    def _begin(self, values: Array) -> None:
        if self.categorical:
            classes, counts = np.unique(values, return_counts=True)
            self.cuts = classes[np.argsort(-counts, kind="stable")[:_CLASSES]]
        else:
            self.cuts = np.quantile(values, _LOW + _HIGH, method="inverted_cdf")
        self.seen, self.counts = len(values), self._count(values)
        self._fit()
        self.sums, self.recent = np.zeros_like(self.costs), self.shares

    def _count(self, values: Array) -> Array:
        ordered = np.sort(values)
        below, up_to = ordered.searchsorted(self.cuts), ordered.searchsorted(self.cuts, "right")
        if self.categorical:
            inside = np.append(up_to - below, (up_to - below).sum())
        else:
            inside = np.concatenate((below[: len(_LOW)], up_to[len(_LOW) :]))
        return np.concatenate((inside, len(values) - inside), dtype=float)

    def _fit(self) -> None:
        self.shares = self.counts / self.seen
        bounds = betaincinv(self.counts + 1, np.maximum(self.seen - self.counts, 1e-9), 1 - _DOUBT)
        self.costs = BLOCK * np.log1p(bounds * (_ODDS - 1))

    def _test(self, values: Array) -> None:
        counts = self._count(values)
        self.sums = np.minimum(np.maximum(self.sums + counts * _GAINS - self.costs, 0), LIMIT)
        self.recent = self.recent + (counts - BLOCK * self.recent) / _MEMORY
        self.evidence = float(self.sums.max()) / LIMIT
        if self.growing:
            self.counts = self.counts + counts
            self.seen += BLOCK
            self.growing = self.evidence < 1 and self.seen < REFERENCE
            if self.evidence < 1 and self.seen.bit_count() == 1:
                self._fit()

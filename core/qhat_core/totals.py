"""Counts of what has happened. They only ever grow, apart from the two that say what waits now."""

import math
from bisect import bisect_left

from msgspec import Struct, field

COUNT_BOUNDS = (0.0, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 100.0, 1000.0)
WIDTH_BOUNDS = (0.0, 0.001, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 1e4, 1e5, 1e6)
DELAY_BOUNDS = (1.0, 10.0, 60.0, 600.0, 3600.0, 6 * 3600.0, 86400.0, 3 * 86400.0, 7 * 86400.0)
OTHER = "(other)"
RECENT = 1000  # labels behind "recent" coverage


class Histogram(Struct):
    bounds: tuple[float, ...]
    counts: list[int]  # one per bound, and one for all above
    sum: float = 0.0

    @classmethod
    def over(cls, bounds: tuple[float, ...]) -> "Histogram":
        return cls(bounds, [0] * (len(bounds) + 1))

    def add(self, value: float) -> None:
        """Count a value. An infinite one has no size to average, and is left out."""
        if value != math.inf:
            self.counts[bisect_left(self.bounds, value)] += 1
            self.sum += value

    @property
    def mean(self) -> float | None:
        count = sum(self.counts)
        return self.sum / count if count else None


class Coverage(Struct):
    """Labels and misses, in all and among the last `RECENT`."""

    labels: int = 0
    misses: int = 0
    recent: bytearray = field(default_factory=bytearray)  # a ring, with 1 for a miss

    def add(self, missed: bool) -> None:
        if self.labels < RECENT:
            self.recent.append(missed)
        else:
            self.recent[self.labels % RECENT] = missed
        self.labels += 1
        self.misses += missed

    @property
    def overall(self) -> float | None:
        return (self.labels - self.misses) / self.labels if self.labels else None

    @property
    def lately(self) -> float | None:
        return self.recent.count(0) / len(self.recent) if self.recent else None


class Share(Struct, array_like=True):
    """The coverage of one class or group."""

    labels: int = 0
    misses: int = 0
    lately: float = 0.0  # a running mean over about the last 200

    def add(self, missed: bool) -> None:
        self.labels = count = self.labels + 1
        self.misses += missed
        self.lately += ((0.0 if missed else 1.0) - self.lately) / (count if count < 200 else 200)


def count_share(shares: dict[str, Share], key: str, missed: bool, most: int) -> None:
    """The first `most` keys to be labelled are counted apart, and all later ones together."""
    share = shares.get(key) or shares.setdefault(key if len(shares) < most else OTHER, Share())
    share.add(missed)


class ModelTotals(Struct):
    sizes: Histogram
    delays: Histogram = field(default_factory=lambda: Histogram.over(DELAY_BOUNDS))
    coverage: Coverage = field(default_factory=Coverage)
    classes: dict[str, Share] = field(default_factory=dict)
    groups: dict[str, Share] = field(default_factory=dict)
    automated: Share = field(default_factory=Share)  # the labels of single-label sets
    automated_answers: int = 0
    automated_lately: float = 0.0  # their share of about the last 1,000 answers
    crossed: int = 0
    default_labels: int = 0
    predictions: int = 0
    warming_up: int = 0
    repeats: int = 0
    pending: int = 0
    expired: int = 0
    unknown_labels: int = 0

    def count_answer(self, size: float, automated: bool | None) -> None:
        self.predictions = count = self.predictions + 1
        self.pending += 1
        self.sizes.add(size)
        if automated is not None:
            self.automated_answers += automated
            self.automated_lately += (automated - self.automated_lately) / (count if count < RECENT else RECENT)

    def count_label(self, missed: bool, automated: bool, delay: float) -> None:
        self.pending -= 1
        self.coverage.add(missed)
        self.delays.add(delay if delay > 0.0 else 0.0)
        if automated:
            self.automated.add(missed)


class StreamTotals(Struct):
    """What belongs to no one model."""

    predictions: int = 0
    early_labels: int = 0
    unmatched_labels: int = 0
    duplicate_labels: int = 0
    lost_input: int = 0  # offsets that Kafka deleted before they were read
    filtered: int = 0
    retired: int = 0
    rejected: dict[str, int] = field(default_factory=dict)

"""The pieces that totals are made of."""

import math
from typing import Any, Final

_RECENT: Final = 1000  # labels behind "recent" coverage


class Histogram:
    def __init__(self, bounds: list[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)  # one per bound, and one for all above
        self.sum = 0.0

    def add(self, value: float) -> None:
        """Count a value. An infinite one has no size to average, and is left out."""
        if value != math.inf:
            place = 0
            while place < len(self.bounds) and value > self.bounds[place]:
                place += 1
            self.counts[place] += 1
            self.sum += value

    @property
    def mean(self) -> float | None:
        count = sum(self.counts)
        return self.sum / count if count else None

    def dump(self) -> dict[str, Any]:
        return {"bounds": self.bounds, "counts": self.counts[:], "sum": self.sum}

    def load(self, part: dict[str, Any]) -> None:
        """Counts within other bounds are of another kind of answer, and are left behind."""
        if part["bounds"] == self.bounds:
            self.counts, self.sum = part["counts"], part["sum"]


class Coverage:
    """Labels and misses, in all and among the last 1,000."""

    def __init__(self) -> None:
        self.labels = self.misses = 0
        self.recent: list[bool] = []  # a ring, true for a miss

    def add(self, missed: bool) -> None:
        if self.labels < _RECENT:
            self.recent.append(missed)
        else:
            self.recent[self.labels % _RECENT] = missed
        self.labels += 1
        self.misses += missed

    def latest(self, most: int) -> bytes:
        """Oldest first."""
        oldest = self.labels % _RECENT
        return bytes((self.recent[oldest:] + self.recent[:oldest])[max(0, len(self.recent) - most) :])

    @property
    def overall(self) -> float | None:
        return (self.labels - self.misses) / self.labels if self.labels else None

    @property
    def lately(self) -> float | None:
        return self.recent.count(False) / len(self.recent) if self.recent else None

    def dump(self) -> dict[str, Any]:
        return {"labels": self.labels, "misses": self.misses, "recent": bytes(self.recent)}

    def load(self, part: dict[str, Any]) -> None:
        recent: bytes = part["recent"]
        self.labels, self.misses, self.recent = part["labels"], part["misses"], [each == 1 for each in recent]


class Share:
    """The coverage of one class or group."""

    def __init__(self, labels: int = 0, misses: int = 0, lately: float = 0.0) -> None:
        self.labels, self.misses = labels, misses
        self.lately = lately  # a running mean over about the last 200

    def add(self, missed: bool) -> None:
        self.labels += 1
        self.misses += missed
        self.lately += ((0.0 if missed else 1.0) - self.lately) / min(self.labels, 200)

    def dump(self) -> tuple[int, int, float]:
        return self.labels, self.misses, self.lately

"""The pieces that totals are made of."""

import math
from collections.abc import Callable
from typing import Any, Final

from qhat_core import limits
from qhat_core.observers.memory import WEEK

_RECENT: Final = 1000  # labels behind "recent" coverage
_ROUND: Final = 500  # labels between two choices of the keys that matter
_WAITING: Final = 100  # keys that are followed, besides those


class Split:
    """One of several even shares of some counts, which add up exactly."""

    def __init__(self, number: int, shares: int) -> None:
        self._number, self.shares = number, shares

    def of(self, count: int) -> int:
        return (count + self._number) // self.shares

    def counts(self, tables: list[dict[str, int]]) -> dict[str, int]:
        keys = sorted({key for table in tables for key in table})
        return {key: self.of(sum([table.get(key, 0) for table in tables])) for key in keys}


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

    def take_share(self, every: list["Histogram"], split: Split) -> None:
        alike = [each for each in every if each.bounds == self.bounds]
        self.counts = [split.of(sum([each.counts[place] for each in alike])) for place in range(len(self.counts))]
        self.sum = math.fsum([each.sum for each in alike]) / split.shares


class Coverage:
    """Labels and misses, in all and among the last 1,000."""

    def __init__(self) -> None:
        self.labels = self.misses = 0
        self.retracted = 0  # misses that a correction took back, and which are not in `misses`
        self.recent: list[bool] = []  # a ring, true for a miss

    def add(self, missed: bool) -> None:
        if self.labels < _RECENT:
            self.recent.append(missed)
        else:
            self.recent[self.labels % _RECENT] = missed
        self.labels += 1
        self.misses += missed

    def correct(self, number: int, missed: bool) -> None:
        """The label of that number, counting from 0, has changed from a hit to a miss or back."""
        self.misses, self.retracted = self.misses + (1 if missed else -1), self.retracted + (not missed)
        if 0 < self.labels - number <= _RECENT:
            self.recent[number % _RECENT] = missed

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
        return {"labels": self.labels, "misses": self.misses, "recent": bytes(self.recent), "retracted": self.retracted}

    def load(self, part: dict[str, Any]) -> None:
        recent: bytes = part["recent"]
        self.retracted = part.get("retracted", 0)
        self.labels, self.misses, self.recent = part["labels"], part["misses"], [each == 1 for each in recent]

    def take_share(self, every: list["Coverage"], split: Split) -> None:
        self.labels, self.misses = split.of(sum([c.labels for c in every])), split.of(sum([c.misses for c in every]))
        self.retracted = split.of(sum([each.retracted for each in every]))
        self.recent = [missed for each in every for missed in each.recent][: min(self.labels, _RECENT)]


class Share:
    """The coverage of one class or group."""

    def __init__(
        self,
        labels: int = 0,
        misses: int = 0,
        lately: float = 0.0,
        retracted_labels: int = 0,
        retracted_misses: int = 0,
    ) -> None:
        self.labels, self.misses = labels, misses
        self.retracted_labels, self.retracted_misses = retracted_labels, retracted_misses  # by corrections
        self.lately = lately  # a running mean over about the last 200

    def add(self, missed: bool, age: float = 0.0) -> None:
        """For a correction, `age` is the share of all labels that have come since the one that it replaces."""
        self.labels += 1
        self.misses += missed
        self.lately += ((0.0 if missed else 1.0) - self.lately) * self._weight(age)

    def retract(self, missed: bool, age: float) -> None:
        if self.labels > (0 if missed else self.misses) and self.misses >= missed:
            self.lately = min(max(self.lately - ((0.0 if missed else 1.0) - self.lately) * self._weight(age), 0.0), 1.0)
            self.labels, self.retracted_labels = self.labels - 1, self.retracted_labels + 1
            self.misses, self.retracted_misses = self.misses - missed, self.retracted_misses + missed

    def _weight(self, age: float) -> float:
        return 1 / self.labels if self.labels <= 200 else math.exp(-age * self.labels / 200) / 200 if age else 1 / 200

    def absorb(self, other: "Share") -> None:
        self.labels, self.misses = self.labels + other.labels, self.misses + other.misses
        self.retracted_labels += other.retracted_labels
        self.retracted_misses += other.retracted_misses

    def dump(self) -> tuple[int, int, float, int, int]:
        return self.labels, self.misses, self.lately, self.retracted_labels, self.retracted_misses


def share_of(every: list[Share], split: Split) -> Share:
    whole = Share()
    for each in every:
        whole.absorb(each)
    retracted = split.of(whole.retracted_labels), split.of(whole.retracted_misses)
    return Share(split.of(whole.labels), split.of(whole.misses), every[0].lately, *retracted)


def shares_of(every: list[dict[str, Share]], split: Split) -> dict[str, Share]:
    keys = sorted({key for shares in every for key in shares})
    return {key: share_of([shares[key] for shares in every if key in shares], split) for key in keys}


class Shares:
    """A `Share` for each of the keys that matter most, and one for all the rest.

    The first keys get their own. Once there are more, one that has far more labels and misses than another takes its
    place, and counts from then on. So no count ever falls, and together they still add up.
    """

    def __init__(self, most: int) -> None:
        self.shares: dict[str, Share] = {}
        self._most, self._since = most, 0
        self._heat: dict[str, float] = {}

    def add(self, key: str, missed: bool, hard: bool, age: float = 0.0) -> None:
        """`hard` is for a label that the plain answer missed, whatever the learned one made of it."""
        if (share := self.shares.get(key)) is None:
            share = self.shares.setdefault(key if len(self.shares) < self._most else limits.OTHER, Share())
        share.add(missed, age)
        if len(self.shares) > self._most > 0:
            self._heat[key], self._since = self._heat.get(key, 0.0) + (10.0 if hard else 1.0), self._since + 1
            if self._since == _ROUND:
                self._choose()

    def retract(self, key: str, missed: bool, age: float) -> None:
        if (share := self.shares.get(key) or self.shares.get(limits.OTHER)) is not None:
            share.retract(missed, age)

    def take_share(self, every: list["Shares"], split: Split) -> None:
        self.shares = shares_of([each.shares for each in every], split)
        for key in [key for key in self.shares if key != limits.OTHER][self._most :]:
            self.shares.setdefault(limits.OTHER, Share()).absorb(self.shares.pop(key))

    def _choose(self) -> None:
        heat, shares, self._since = self._heat, self.shares, 0
        coldest = sorted([(heat.get(key, 0.0), key) for key in shares if key != limits.OTHER])
        hottest = sorted([(each, key) for key, each in heat.items() if key not in shares], reverse=True)[:_WAITING]
        for (cold, old), (hot, new) in zip(coldest, hottest, strict=False):
            if hot > 2 * cold + 100:
                shares[limits.OTHER].absorb(shares.pop(old))
                shares[new] = Share()
        self._heat = {key: 0.9 * each for each, key in coldest + hottest}

    def dump(self) -> dict[str, Any]:
        return {
            "shares": {key: share.dump() for key, share in self.shares.items()},
            "heat": [self._since, dict(self._heat)],
        }

    def load(self, part: dict[str, Any], spelling: Callable[[str], str]) -> None:
        self.shares = {spelling(key): Share(*row) for key, row in part["shares"].items()}
        self._since, self._heat = part["heat"]


class Pulse:
    """When something last happened, and the longest that it has lately paused for."""

    def __init__(self, last: float = 0.0, pause: float = 0.0) -> None:
        self.last, self.pause = last, pause

    def beat(self, now: float) -> None:
        gap = now - self.last if self.last else 0.0
        self.last, self.pause = now, max(gap, self.pause * (1 - gap / (2 * WEEK)))

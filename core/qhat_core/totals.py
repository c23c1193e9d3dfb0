"""Counts of what has happened. They only ever grow, apart from the two that say what waits now."""

from collections.abc import Sequence
from math import inf
from typing import Any, Self

from qhat_core.record import Record

COUNT_BOUNDS = (0.0, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 100.0, 1000.0)
WIDTH_BOUNDS = (0.0, 0.001, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 1e4, 1e5, 1e6)
DELAY_BOUNDS = (1.0, 10.0, 60.0, 600.0, 3600.0, 6 * 3600.0, 86400.0, 3 * 86400.0, 7 * 86400.0)
OTHER = "(other)"
_RECENT = 1000  # labels behind "recent" coverage


class Histogram(Record):
    __slots__ = ("bounds", "counts", "sum")

    def __init__(self, bounds: Sequence[float] = ()) -> None:
        self.bounds = list(bounds)
        self.counts = [0] * (len(bounds) + 1)  # one per bound, and one for all above
        self.sum = 0.0

    def add(self, value: float) -> None:
        """Count a value. An infinite one has no size to average, and is left out."""
        if value != inf:
            place = 0
            for bound in self.bounds:
                if value <= bound:
                    break
                place += 1
            self.counts[place] += 1
            self.sum += value

    @property
    def mean(self) -> float | None:
        count = sum(self.counts)
        return self.sum / count if count else None


class Coverage(Record):
    """Labels and misses, in all and among the last 1,000."""

    __slots__ = ("labels", "misses", "recent")

    def __init__(self) -> None:
        self.labels = self.misses = 0
        self.recent = bytearray()  # a ring, with 1 for a miss

    @classmethod
    def restored(cls, stored: Any) -> Self:
        return super().restored({**stored, "recent": bytearray(stored["recent"])})

    def add(self, missed: bool) -> None:
        if self.labels < _RECENT:
            self.recent.append(missed)
        else:
            self.recent[self.labels % _RECENT] = missed
        self.labels += 1
        self.misses += missed

    def latest(self, most: int) -> bytearray:
        """Oldest first."""
        oldest = self.labels % _RECENT
        return (self.recent[oldest:] + self.recent[:oldest])[max(0, len(self.recent) - most) :]

    @property
    def overall(self) -> float | None:
        return (self.labels - self.misses) / self.labels if self.labels else None

    @property
    def lately(self) -> float | None:
        return self.recent.count(0) / len(self.recent) if self.recent else None


class Share(Record):
    """The coverage of one class or group."""

    __slots__ = ("labels", "misses", "lately")

    def __init__(self, labels: int = 0, misses: int = 0, lately: float = 0.0) -> None:
        self.labels, self.misses = labels, misses
        self.lately = lately  # a running mean over about the last 200

    def stored(self) -> Any:
        return self.labels, self.misses, self.lately

    def add(self, missed: bool) -> None:
        self.labels += 1
        self.misses += missed
        self.lately += ((0.0 if missed else 1.0) - self.lately) / min(self.labels, 200)


class ModelTotals(Record):
    __slots__ = (
        *("sizes", "delays", "coverage", "classes", "groups", "automated", "automated_answers", "automated_lately"),
        *("crossed", "default_labels", "predictions", "warming_up", "repeats", "pending", "expired", "unknown_labels"),
        *("empty", "reported_labels"),
    )

    def __init__(self, size_bounds: Sequence[float] = ()) -> None:
        self.sizes, self.delays, self.coverage = Histogram(size_bounds), Histogram(DELAY_BOUNDS), Coverage()
        self.classes: dict[str, Share] = {}
        self.groups: dict[str, Share] = {}
        self.automated = Share()  # the labels of single-label sets
        self.automated_answers = 0
        self.automated_lately = 0.0  # their share of about the last 1,000 answers
        self.predictions = self.warming_up = self.repeats = self.crossed = 0
        self.pending = self.expired = self.default_labels = self.unknown_labels = 0
        self.empty = 0  # answers that hold nothing
        self.reported_labels = 0  # counted as they come, even where they are held until a deadline

    @classmethod
    def restored(cls, stored: Any) -> Self:
        format_1 = {
            "empty": stored["sizes"]["counts"][0],
            "reported_labels": stored["coverage"]["labels"] - stored["default_labels"],
        }
        return super().restored(
            format_1
            | stored
            | {key: Histogram.restored(stored[key]) for key in ("sizes", "delays")}
            | {key: {name: Share(*row) for name, row in stored[key].items()} for key in ("classes", "groups")}
            | {"coverage": Coverage.restored(stored["coverage"]), "automated": Share(*stored["automated"])}
        )

    def count_answer(self, size: float, automated: bool | None) -> None:
        self.predictions += 1
        self.pending += 1
        self.sizes.add(size)
        if automated is not None:
            self.automated_answers += automated is True
            self.automated_lately += ((automated is True) - self.automated_lately) / min(self.predictions, _RECENT)

    def count_label(self, missed: bool, automated: bool, delay: float) -> None:
        self.pending -= 1
        self.coverage.add(missed)
        self.delays.add(max(delay, 0.0))
        if automated:
            self.automated.add(missed)

    def count_share(self, shares: dict[str, Share], key: str, missed: bool, most: int) -> None:
        """The first `most` keys to be labelled are counted apart, and all later ones together."""
        share = shares.get(key)
        if share is None:
            share = shares.setdefault(key if len(shares) < most else OTHER, Share())
        share.add(missed)


class StreamTotals(Record):
    """What belongs to no one model."""

    __slots__ = (
        *("predictions", "early_labels", "unmatched_labels", "duplicate_labels"),
        *("lost_input", "filtered", "retired", "rejected"),
    )

    def __init__(self) -> None:
        self.predictions = self.early_labels = self.unmatched_labels = self.duplicate_labels = 0
        self.lost_input = 0  # offsets that Kafka deleted before they were read
        self.filtered = self.retired = 0
        self.rejected: dict[str, int] = {}

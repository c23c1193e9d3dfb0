"""Counts of what has happened. They only ever grow, apart from those that say what waits now."""

import math
from typing import Any, ClassVar, Final

from qhat_core import limits
from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome, Served
from qhat_core.observers.base import Observer
from qhat_core.observers.counts import Coverage, Histogram, Share
from qhat_core.scores.base import Score

COUNT_BOUNDS: Final = [0.0, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 100.0, 1000.0]
WIDTH_BOUNDS: Final = [0.0, 0.001, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 1e4, 1e5, 1e6]
DELAY_BOUNDS: Final = [1.0, 10.0, 60.0, 600.0, 3600.0, 6 * 3600.0, 86400.0, 3 * 86400.0, 7 * 86400.0]
_NUMBERS: Final = (
    *("predictions", "warming_up", "empty", "repeats", "crossed", "automated_answers", "automated_lately"),
    *("pending", "expired", "reported_labels", "default_labels", "unknown_labels"),
    *("interval_scores", "intervals_scored"),
)


class ModelTotals(Observer):
    name: ClassVar[str] = "totals"
    rank: ClassVar[int] = 0

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._score, self._max_series = score, config.max_series
        self.sizes, self.delays = Histogram(COUNT_BOUNDS if score.discrete else WIDTH_BOUNDS), Histogram(DELAY_BOUNDS)
        self.coverage = Coverage()
        self.classes: dict[str, Share] = {}
        self.groups: dict[str, Share] = {}
        self.levels: dict[str, Share] = {}
        self.interval_scores, self.intervals_scored = 0.0, 0  # a sum and a count
        self.automated = Share()  # the labels of single-label sets
        self.automated_answers = 0
        self.automated_lately = 0.0  # their share of about the last 1,000 answers
        self.predictions = self.warming_up = self.empty = self.repeats = self.crossed = 0
        self.pending = self.expired = self.default_labels = self.unknown_labels = 0
        self.reported_labels = 0  # counted as they come, even where they are held until a deadline

    def answered(self, served: Served) -> None:
        answer = served.answer
        self.predictions += 1
        self.pending += 1
        self.sizes.add(served.size)
        self.warming_up += answer.qhat is None and answer.status == "warming_up"
        self.empty += not answer.region
        self.crossed += self._score.crossed(served.output)
        if answer.automated is not None:
            self.automated_answers += answer.automated
            self.automated_lately += (float(answer.automated) - self.automated_lately) / min(self.predictions, 1000)

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        missed, group = not outcome.covered, outcome.issued.context.group
        self.pending -= 1
        self.unknown_labels += not outcome.known
        self.coverage.add(missed)
        self.delays.add(max(outcome.delay, 0.0))
        if outcome.issued.automated:
            self.automated.add(missed)
        if outcome.class_name is not None:
            self._share(self.classes, outcome.class_name).add(missed)
        if group is not None:
            self._share(self.groups, group).add(missed)
        if outcome.verdict.loss < math.inf:
            self.interval_scores += outcome.verdict.loss
            self.intervals_scored += 1
        if outcome.verdict.levels is not None:
            for level, covered in outcome.verdict.levels.items():
                self.levels.setdefault(level, Share()).add(not covered)

    def readings(self) -> dict[str, float | None]:
        scored = self.intervals_scored
        return {"mean_size": self.sizes.mean, "interval_score": self.interval_scores / scored if scored else None}

    def _share(self, shares: dict[str, Share], key: str) -> Share:
        """The first `max_series` keys to be labelled are counted apart, and all later ones together."""
        share = shares.get(key)
        if share is None:
            share = shares.setdefault(key if len(shares) < self._max_series else limits.OTHER, Share())
        return share

    def dump(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _NUMBERS} | {
            "sizes": self.sizes.dump(),
            "delays": self.delays.dump(),
            "coverage": self.coverage.dump(),
            "automated": self.automated.dump(),
            "classes": {key: share.dump() for key, share in self.classes.items()},
            "groups": {key: share.dump() for key, share in self.groups.items()},
            "levels": {key: share.dump() for key, share in self.levels.items()},
        }

    def load(self, part: dict[str, Any]) -> None:
        for name in _NUMBERS:
            setattr(self, name, part.get(name, getattr(self, name)))
        self.sizes.load(part["sizes"])
        self.delays.load(part["delays"])
        self.coverage.load(part["coverage"])
        self.automated = Share(*part["automated"])
        spelling = self._score.classes.spelling
        self.classes = {spelling(key): Share(*row) for key, row in part["classes"].items()}
        self.groups = {key: Share(*row) for key, row in part["groups"].items()}
        self.levels = {key: Share(*row) for key, row in part.get("levels", {}).items()}

    def copy(self) -> "ModelTotals":
        twin = ModelTotals(self.config, self._score)
        twin.load(self.dump())
        return twin

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelTotals) and self.dump() == other.dump()

    def __repr__(self) -> str:
        shown = {name: getattr(self, name) for name in _NUMBERS} | {
            "labels": self.coverage.labels,
            "misses": self.coverage.misses,
        }
        return f"ModelTotals({', '.join([f'{name}={value}' for name, value in shown.items()])})"

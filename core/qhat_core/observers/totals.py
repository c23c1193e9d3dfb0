"""Counts of what has happened. What a correction takes back is counted too, so that exported counters only grow."""

import math
from typing import Any, ClassVar, Final

from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome, Served
from qhat_core.errors import show
from qhat_core.join.rows import AUDITED
from qhat_core.observers.base import Observer
from qhat_core.observers.counts import Coverage, Histogram, Pulse, Share, Shares, Split, share_of, shares_of
from qhat_core.scores.base import Score

COUNT_BOUNDS: Final = [0.0, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 100.0, 1000.0]
WIDTH_BOUNDS: Final = [0.0, 0.001, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 1e4, 1e5, 1e6]
DELAY_BOUNDS: Final = [1.0, 10.0, 60.0, 600.0, 3600.0, 6 * 3600.0, 86400.0, 3 * 86400.0, 7 * 86400.0]
_NUMBERS: Final = (
    *("predictions", "warming_up", "empty", "repeats", "crossed", "automated_answers", "automated_lately"),
    *("pending", "expired", "reported_labels", "default_labels", "unknown_labels"),
    *("interval_scores", "intervals_scored", "corrected_labels"),
)
_LATELY: Final = 2000  # labels and expiries


def _wrong(outcome: Outcome) -> bool:
    """Of an automated answer. Triage acts on the likeliest class, whatever else is in the set."""
    return bool(outcome.truth != outcome.top) if outcome.issued.route >= 0 else not outcome.covered


class ModelTotals(Observer):
    name: ClassVar[str] = "totals"
    rank: ClassVar[int] = 0

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._score = score
        self.sizes, self.delays = Histogram(COUNT_BOUNDS if score.discrete else WIDTH_BOUNDS), Histogram(DELAY_BOUNDS)
        self.coverage = Coverage()
        self._classes, self._groups = Shares(config.max_series), Shares(config.max_series)
        self.levels: dict[str, Share] = {}
        self.interval_scores, self.intervals_scored = 0.0, 0  # a sum and a count
        self.automated, self.audited = Share(), Share()  # the labels of automated answers, and of those sent to audit
        self.corrected_labels = 0
        self.automated_answers = 0
        self.automated_lately = 0.0  # their share of about the last 1,000 answers
        self.predictions = self.warming_up = self.empty = self.repeats = self.crossed = 0
        self.pending = self.expired = self.default_labels = self.unknown_labels = 0
        self.reported_labels = 0  # counted as they come, even where they are held until a deadline
        self.prediction_pulse, self.label_pulse = Pulse(), Pulse()
        self._expired_lately = self._late = self._latest = 0.0

    def answered(self, served: Served) -> None:
        answer = served.answer
        self.predictions += 1
        self.pending += 1
        self.prediction_pulse.beat(served.time)
        self.sizes.add(served.size)
        self.warming_up += answer.qhat is None and answer.status == "warming_up"
        self.empty += not answer.region
        self.crossed += self._score.crossed(served.output)
        if answer.automated is not None:
            self.automated_answers += answer.automated
            self.automated_lately += (float(answer.automated) - self.automated_lately) / min(self.predictions, 1000)

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        self.pending -= 1
        self._expired_lately, self._late = self._expired_lately * (1 - 1 / _LATELY), self._late * (1 - 0.1 / _LATELY)
        self.coverage.add(not outcome.covered)
        self.delays.add(max(outcome.delay, 0.0) if outcome.issued.context.time else 0.0)
        self._count(outcome, 0.0)

    def _count(self, outcome: Outcome, age: float) -> None:
        missed, hard, group = not outcome.covered, not outcome.verdict.plain_hit, outcome.issued.context.group
        self.unknown_labels += outcome.truth is None
        if outcome.issued.automated:
            self.automated.add(_wrong(outcome), age)
        if outcome.issued.route == AUDITED:
            self.audited.add(_wrong(outcome), age)
        if outcome.class_name is not None:
            self._classes.add(outcome.class_name, missed, hard, age)
        if group is not None:
            self._groups.add(group, missed, hard, age)
        if outcome.verdict.loss < math.inf:
            self.interval_scores += outcome.verdict.loss
            self.intervals_scored += 1
        if outcome.verdict.levels is not None:
            for level, covered in outcome.verdict.levels.items():
                self.levels.setdefault(level, Share()).add(not covered, age)

    def corrected(self, outcome: Outcome, before: Outcome) -> None:
        """Take back what `_count` made of the old label, and count the new one."""
        issued, missed, age = before.issued, not before.covered, 1 - before.issued.number / max(1, self.coverage.labels)
        self.corrected_labels += 1
        if outcome.covered != before.covered:
            self.coverage.correct(issued.number, not outcome.covered)
        if issued.automated:
            self.automated.retract(_wrong(before), age)
        if issued.route == AUDITED:
            self.audited.retract(_wrong(before), age)
        if before.class_name is not None:
            self._classes.retract(before.class_name, missed, age)
        if issued.context.group is not None:
            self._groups.retract(issued.context.group, missed, age)
        if before.verdict.loss < math.inf:
            self.interval_scores -= before.verdict.loss
            self.intervals_scored -= 1
        for level, covered in (before.verdict.levels or {}).items():
            self.levels[level].retract(not covered, age)
        self._count(outcome, age)

    def readings(self) -> dict[str, float | None]:
        scored = self.intervals_scored
        return {"mean_size": self.sizes.mean, "interval_score": self.interval_scores / scored if scored else None}

    @property
    def classes(self) -> dict[str, Share]:
        return {key: share for key, share in self._classes.shares.items() if share.labels or share.retracted_labels}

    @property
    def groups(self) -> dict[str, Share]:
        return {key: share for key, share in self._groups.shares.items() if share.labels}

    def expire(self) -> None:
        self.pending, self.expired = self.pending - 1, self.expired + 1
        self._expired_lately += (1 - self._expired_lately) / min(self.expired + self.coverage.labels, _LATELY)

    def came_late(self, delay: float) -> None:
        """A label has come for one of a sample of the predictions that expired, or that were taken as silent."""
        self._late, self._latest = min(self._late + 1, 100.0), delay if self._late < 0.5 else max(self._latest, delay)

    def findings(self) -> dict[str, str]:
        found = {}
        if self._late >= 0.5 and (self._expired_lately > 0.02 or self.default_labels):
            days = self._latest / 86400
            delay = (
                f"{days:.3g} days"
                if days >= 2
                else f"{self._latest / 3600:.3g} hours"
                if days > 0.08
                else f"{self._latest:.3g} seconds"
            )
            found["labels_too_late"] = (
                f"Labels come up to {delay} after their predictions, when those no longer wait for them. Coverage "
                "leaves them out, and slow labels are seldom like quick ones. Raise max_wait, or else max_pending."
            )
        missed = [
            key
            for key, share in self.classes.items()
            if share.labels >= 20 and share.lately < (1 - self.config.laxest) / 3
        ]
        if missed and self.config.by not in ("class", "both"):
            worst = min(missed, key=lambda key: self.classes[key].lately)
            others = f", and {len(missed) - 1} more fare little better" * (len(missed) > 1)
            found["class_undercovered"] = (
                f"Class {show(worst)} is in only {self.classes[worst].lately:.0%} of the sets whose label it is"
                f"{others}. Coverage is an average over the classes. To hold it for each, run with --by class."
            )
        return found

    def dump(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _NUMBERS} | {
            "sizes": self.sizes.dump(),
            "delays": self.delays.dump(),
            "coverage": self.coverage.dump(),
            "automated": self.automated.dump(),
            "audited": self.audited.dump(),
            "classes": self._classes.dump(),
            "groups": self._groups.dump(),
            "pulses": [[each.last, each.pause] for each in (self.prediction_pulse, self.label_pulse)],
            "lateness": [self._expired_lately, self._late, self._latest],
            "levels": {key: share.dump() for key, share in self.levels.items()},
        }

    def load(self, part: dict[str, Any]) -> None:
        for name in _NUMBERS:
            setattr(self, name, part.get(name, getattr(self, name)))
        self.sizes.load(part["sizes"])
        self.delays.load(part["delays"])
        self.coverage.load(part["coverage"])
        self.automated, self.audited = Share(*part["automated"]), Share(*part.get("audited", ()))
        self._classes.load(part["classes"], self._score.classes.spelling)
        self._groups.load(part["groups"], str)
        if pulses := part.get("pulses"):
            self.prediction_pulse, self.label_pulse = Pulse(*pulses[0]), Pulse(*pulses[1])
        self._expired_lately, self._late, self._latest = part.get("lateness", (0.0, 0.0, 0.0))
        self.levels = {key: Share(*row) for key, row in part.get("levels", {}).items()}

    def take_share(self, every: list["ModelTotals"], split: Split) -> None:
        """Of the totals of several shards. Nothing is pending until its rows are dealt."""
        for name in [name for name in _NUMBERS if name != "automated_lately"]:
            whole: Any = sum([getattr(each, name) for each in every])
            setattr(self, name, whole / split.shares if name == "interval_scores" else split.of(whole))
        self.sizes.take_share([each.sizes for each in every], split)
        self.delays.take_share([each.delays for each in every], split)
        self.coverage.take_share([each.coverage for each in every], split)
        self._classes.take_share([each._classes for each in every], split)
        self._groups.take_share([each._groups for each in every], split)
        self.automated = share_of([each.automated for each in every], split)
        self.audited = share_of([each.audited for each in every], split)
        self.levels, self.pending = shares_of([each.levels for each in every], split), 0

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

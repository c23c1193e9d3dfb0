"""A model's three alarms, and how its present compares with its reference period."""

import math
from collections.abc import Callable, Sequence

from msgspec import Struct

from qhat_core.alarms.misses import MissTest
from qhat_core.alarms.rate import Rate
from qhat_core.alarms.shift import BLOCK, REFERENCE, Shift

KINDS = ("coverage_drop", "score_drift", "output_drift")
_CLEAR = 1 / 3  # an alarm begins when its evidence reaches 1, and lasts until it falls below this
_SIZE_MEMORY = 500  # answers behind the recent mean size


class Alarm(Struct):
    active: bool = False
    count: int = 0
    evidence: float = 0.0


class Sizes(Struct):
    """The mean size of bounded answers, in the reference period and lately."""

    reference: float = 0.0
    in_reference: int = 0
    recent: float = 0.0
    seen: int = 0

    def add(self, size: float) -> None:
        self.seen = count = self.seen + 1
        self.recent += (size - self.recent) / (count if count < _SIZE_MEMORY else _SIZE_MEMORY)
        if self.in_reference < REFERENCE:
            self.in_reference += 1
            self.reference += (size - self.reference) / self.in_reference

    @property
    def ratio(self) -> float | None:
        return self.recent / self.reference if self.seen and self.reference else None


class Watch:
    def __init__(self, alpha: float, conformal_threshold: Callable[[], float]) -> None:
        self.alpha = alpha
        self.alarms = {kind: Alarm() for kind in KINDS}
        self.changes: list[tuple[str, bool]] = []  # for the engine to announce
        self.misses = MissTest()
        self.scores = Shift()
        self.values = Shift()
        self.classes = Shift(categorical=True)
        self.sizes = Sizes()
        self.threshold = math.inf  # of the reference period
        self.covered = Rate()  # by that threshold
        self._conformal_threshold = conformal_threshold

    def output(self, value: float, top_class: int | None, size: float) -> None:
        """Take what a prediction shows before its label. `size` is infinite if its answer was unbounded."""
        if size != math.inf:
            self.sizes.add(size)
        if top_class is not None:
            self.classes.values.append(top_class)
        values = self.values.values
        values.append(value)
        if len(values) >= BLOCK and self.values.test():
            self.classes.test()
            self._weigh("output_drift", max(self.values.evidence, self.classes.evidence))

    def label(self, score: float, covered: bool | None) -> None:
        """Take a score that the calibrator has learned. `covered` is None if its answer was unbounded."""
        if covered is not None and self.misses.add(not covered, self.alpha):
            self._weigh("coverage_drop", self.misses.evidence)
        scores = self.scores.values
        scores.append(score)
        if len(scores) >= BLOCK:
            self._test_scores(scores)

    def _test_scores(self, scores: list[float]) -> None:
        growing, threshold = self.scores.growing, self.threshold
        if self.scores.test():
            if threshold != math.inf:
                self.covered.add([score <= threshold for score in scores])
            self._weigh("score_drift", self.scores.evidence)
            refitted = growing and self.scores.evidence < 1 and self.scores.seen.bit_count() == 1
            if refitted or threshold == math.inf:
                self.threshold = self._conformal_threshold()

    def seed(
        self, scores: Sequence[float], signals: Sequence[tuple[float, int | None]], sizes: Sequence[float]
    ) -> None:
        """Make a calibration set the reference period."""
        self.scores.seed(scores)
        self.values.seed([value for value, _ in signals])
        self.classes.seed([top_class for _, top_class in signals if top_class is not None])
        self.threshold = self._conformal_threshold()
        if sizes:
            self.sizes = Sizes(sum(sizes) / len(sizes), len(sizes) if self.scores.growing else REFERENCE)

    def forget_scores(self) -> None:
        """Scores have a new meaning, so their reference period starts again."""
        self.scores, self.sizes, self.threshold, self.covered = Shift(), Sizes(), math.inf, Rate()
        self._weigh("score_drift", 0.0)

    def retarget(self, alpha: float) -> None:
        """Forget all that depends on alpha."""
        self.alpha, self.misses, self.sizes, self.threshold, self.covered = alpha, MissTest(), Sizes(), math.inf, Rate()
        self._weigh("coverage_drop", 0.0)

    def renew(self) -> None:
        """Start a new reference period, and clear the alarms."""
        self.retarget(self.alpha)
        self.forget_scores()
        self.values, self.classes = Shift(), Shift(categorical=True)
        self._weigh("output_drift", 0.0)

    def distances(self) -> dict[str, float | None]:
        outputs = [each for each in (self.values.distance, self.classes.distance) if each is not None]
        return {"score_drift": self.scores.distance, "output_drift": max(outputs, default=None)}

    def _weigh(self, kind: str, evidence: float) -> None:
        alarm = self.alarms[kind]
        alarm.evidence = evidence
        if evidence < _CLEAR if alarm.active else evidence >= 1:
            alarm.active = not alarm.active
            alarm.count += alarm.active
            self.changes.append((kind, alarm.active))

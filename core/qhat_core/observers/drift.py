"""Whether a model's outputs, or its scores, are unusual for it."""

import math
from typing import Any, ClassVar, Final

from mypy_extensions import i64

from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Episode, Outcome, Served
from qhat_core.errors import show
from qhat_core.observers.base import Observer, Reference
from qhat_core.observers.memory import SAMPLE, Sample
from qhat_core.observers.swings import UNFAMILIAR, Swings
from qhat_core.scores.base import Score

_QUANTILES: Final = [0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99]
_CUTS: Final = 9
_LOW: Final = 4  # of them, which cut off a lower tail
_REPEATS: Final = 9  # the region of outputs that equal the one before
_CLASSES: Final = 16  # that are watched, from among the first to be predicted


class Drift(Observer):
    """Its first regions are the values above each of nine quantiles. Only ranks matter, so the scale does not."""

    alarming: ClassVar[bool] = True

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self.score = score
        self.sample, self.swings = Sample(_QUANTILES), Swings(self.rooms(), _CUTS)

    def rooms(self) -> list[float]:
        return [UNFAMILIAR] * _CUTS

    def describe(self, region: int, higher: bool, shares: str) -> str:
        raise NotImplementedError

    def begin_again(self) -> None:
        self.sample, self.swings, self.evidence = Sample(_QUANTILES), Swings(self.rooms(), _CUTS), 0.0
        self.clear("")

    def count(self, value: float) -> None:
        """A value that ties with a cut belongs to the middle, and never to a tail."""
        cuts, tally = self.sample.cuts, self.swings.tally
        for index in range(len(cuts)):
            tally[index] += 1.0 if value > cuts[index] or (value == cuts[index] and index < _LOW) else 0.0

    def take(self, value: float, time: float, now: float) -> None:
        """After `swings.enter`, and after any further regions have been counted."""
        swings = self.swings
        self.count(value)
        if swings.leave(time, now):
            self.evidence = min(swings.evidence, 1.0)
            if swings.up:
                self._report(now)
            else:
                self.clear("")

    def sampled(self, value: float, time: float, now: float) -> bool:
        """Say whether there are cuts to count the value by."""
        if not self.swings.up and self.sample.add(value, time, now):
            self.swings = self.swings.renewed()
        return len(self.sample.cuts) > 0

    def _report(self, now: float) -> None:
        swings = self.swings
        usual, recent, higher = swings.usual, swings.recent, swings.recent > swings.usual
        if swings.region < _CUTS and not higher:  # name the side that has grown
            usual, recent = 1 - usual, 1 - recent
        shares = f"{'slowly ' * swings.gradual}went from {usual:.0%} to {recent:.0%}"
        message = self.describe(swings.region, higher, shares)
        self.sound("", Episode(self.name, now, "up" if higher else "down", usual, recent, message, None))

    def side(self, region: int, higher: bool) -> str:
        return f"{'above' if higher else 'below'} {self.sample.cuts[region]:.4g}"

    def distance(self) -> float | None:
        return abs(self.swings.shift()[1]) if len(self.sample.cuts) else None

    def dump(self) -> dict[str, Any]:
        return self.sample.dump("sample") | self.swings.dump()

    def load(self, part: dict[str, Any]) -> None:
        if "former" in part:
            self.adopt(part["former"], [], [])
        else:
            self.sample.load(part, "sample")
            self.swings.load(part)

    def adopt(self, former: dict[str, Any], usual: list[float], recent: list[float]) -> None:
        """Take over a reference period of format 1, given the shares of any further regions."""
        if former["cuts"]:
            self.sample.adopt(former["cuts"], float(former["seen"]))
            self.swings.adopt(
                former["usual"] + usual, former["recent"] + recent, float(former["seen"]), bool(self.episodes)
            )
        for value in former["block"]:
            self.sample.add(value, 0.0, 0.0)


class ScoreDrift(Drift):
    name: ClassVar[str] = "score_drift"
    rank: ClassVar[int] = 11

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        time = outcome.issued.context.time
        if not math.isnan(outcome.score) and self.sampled(outcome.score, time, outcome.time):
            self.swings.enter(time)
            self.take(outcome.score, time, outcome.time)

    def describe(self, region: int, higher: bool, shares: str) -> str:
        values = "errors" if self.score.name == "residual" else f"{self.score.name} scores"
        verdict = "worse" if higher else "better"
        return f"The model is doing {verdict}: {values} {self.side(region, higher)} {shares} of labels."

    def seed(self, reference: Reference) -> None:
        if len(reference.scores) >= SAMPLE:
            self.begin_again()
            self.sample.seed(reference.scores)
            for score in reference.scores:
                self.count(score)
            self.swings.seed(float(len(reference.scores)))

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        super().restart(config, score, changed)
        self.score = score
        if changed != "alpha":
            self.begin_again()

    def readings(self) -> dict[str, float | None]:
        return {"score_shift": self.swings.shift()[1] if len(self.sample.cuts) else None}


class OutputDrift(Drift):
    """It needs no labels. Its further regions are the outputs that repeat, and the predicted classes."""

    name: ClassVar[str] = "output_drift"
    rank: ClassVar[int] = 12

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._last, self._top = 0.0, -1  # the signals of the last output
        self._classes: dict[int, int] = {}  # the region of each

    def rooms(self) -> list[float]:
        """Outputs follow the hours far more than errors do."""
        return [0.6] * _CUTS + [UNFAMILIAR] + [0.6] * (_CLASSES * self.score.discrete)

    def _count_class(self, top: int) -> None:
        if top >= 0 and (top in self._classes or len(self._classes) < _CLASSES):
            self.swings.tally[i64(self._classes.setdefault(top, _REPEATS + 1 + len(self._classes)))] += 1

    def answered(self, served: Served) -> None:
        time, repeats = served.issued.context.time, served.signal == self._last and served.top == self._top
        self._last, self._top = served.signal, served.top
        if self.sampled(served.signal, time, served.time):
            self.swings.enter(time)
            self.swings.tally[_REPEATS] += 1.0 if repeats else 0.0
            self._count_class(served.top)
            self.take(served.signal, time, served.time)

    def describe(self, region: int, higher: bool, shares: str) -> str:
        if region < _CUTS:
            return f"Outputs with a {self.score.signal_name} {self.side(region, higher)} {shares} of all."
        if region == _REPEATS:
            return f"Outputs that equal the one before {shares} of all." + " The model may be stuck." * higher
        name = self.score.classes.names[list(self._classes)[region - _REPEATS - 1]]
        return f"Class {show(name)} {shares} of predictions."

    def seed(self, reference: Reference) -> None:
        """Its order may be sorted, so how often its outputs would repeat is taken from how many are equal."""
        if (count := len(reference.signals)) >= SAMPLE:
            self.begin_again()
            self.sample.seed([value for value, _ in reference.signals])
            alike: dict[tuple[float, int], int] = {}
            for signal in reference.signals:
                self.count(signal[0])
                self._count_class(signal[1])
                self.swings.tally[_REPEATS] += 2 * alike.setdefault(signal, 0) / count
                alike[signal] += 1
            self.swings.seed(float(count))

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        super().restart(config, score, changed)
        self.score = score
        if changed == "all":
            self._classes = {}
            self.begin_again()

    def dump(self) -> dict[str, Any]:
        return super().dump() | {
            "last": [self._last, self._top],
            "classes": list(self._classes),
            "discrete": self.score.discrete,
        }

    def load(self, part: dict[str, Any]) -> None:
        if "former" in part:
            classes = part["former"]["classes"]
            self._classes = {top: _REPEATS + 1 + i for i, (top, _, _) in enumerate(classes)}
            self.adopt(part["former"], [-1.0] + [each[1] for each in classes], [-1.0] + [each[2] for each in classes])
        elif part["discrete"] == self.score.discrete:  # or it was another kind of model, with other regions
            super().load(part)
            self._last, self._top = part["last"]
            self._classes = {top: _REPEATS + 1 + i for i, top in enumerate(part["classes"])}

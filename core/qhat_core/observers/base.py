"""What every observer provides."""

from typing import Any, ClassVar, Final, NamedTuple

from mypy_extensions import mypyc_attr

from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome, Served
from qhat_core.scores.base import Score

_CLEAR: Final = 1 / 3  # an alarm begins when its evidence reaches 1, and lasts until it falls below this


class Reference(NamedTuple):
    """A calibration set, as the period that later events are compared with."""

    scores: list[float]
    signals: list[tuple[float, int]]
    sizes: list[float]  # of the bounded answers that it would be given, where those can be foreseen
    threshold: float


@mypyc_attr(allow_interpreted_subclasses=True)
class Observer:
    """Every model has one of each. A subclass overrides what it needs."""

    name: ClassVar[str] = ""  # of its stored part, and the kind of its alarm
    rank: ClassVar[int] = 100  # the lowest is shown each event first
    alarming: ClassVar[bool] = False  # whether it calls `weigh`

    def __init__(self, config: ModelConfig, score: Score) -> None:
        self.config = config
        self.active, self.begun, self.evidence = False, 0, 0.0
        self.announced = False  # what `active` was, when the engine last said so

    def answered(self, served: Served) -> None:
        """A new prediction has its answer."""

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        """An answer has its label, which the calibrator has learned. The calibrator is only to be read."""

    def seed(self, reference: Reference) -> None:
        """The model was calibrated from a file."""

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        """Forget what no longer holds, now that the `"alpha"` or the `"score"` has changed, or `"all"` starts anew."""
        self.config = config

    def readings(self) -> dict[str, float | None]:
        """By name. Each is in `Report.readings` and the JSON summary, and is exported as the gauge `qhat_NAME`."""
        return {}

    def distance(self) -> float | None:
        """For an alarm: how far things have moved, as a difference of shares."""
        return None

    def dump(self) -> dict[str, Any]:
        """Its state as plain data."""
        return {}

    def load(self, part: dict[str, Any]) -> None:
        """Take what `dump` gave. An observer that is newer than the stored state is not loaded."""

    def weigh(self, evidence: float) -> None:
        """Raise or clear the alarm."""
        self.evidence = evidence
        if evidence < _CLEAR if self.active else evidence >= 1:
            self.active = not self.active
            self.begun += self.active

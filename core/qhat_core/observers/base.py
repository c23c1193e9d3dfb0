"""What every observer provides."""

from typing import Any, ClassVar, Final, NamedTuple

from mypy_extensions import mypyc_attr

from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Episode, Outcome, Served
from qhat_core.scores.base import Score

CLEAR: Final = 0.6  # an alarm begins when its evidence reaches 1, and lasts until it falls below this


class Reference(NamedTuple):
    """A calibration set, as the period that later events are compared with."""

    scores: list[float]
    signals: list[tuple[float, int]]
    sizes: list[float]  # of the bounded answers that it would be given, where those can be foreseen


@mypyc_attr(allow_interpreted_subclasses=True)
class Observer:
    """Every model has one of each. A subclass overrides what it needs."""

    name: ClassVar[str] = ""  # of its stored part, and the kind of its alarm
    rank: ClassVar[int] = 100  # the lowest is shown each event first
    alarming: ClassVar[bool] = False  # whether it calls `sound`

    def __init__(self, config: ModelConfig, score: Score) -> None:
        self.config = config
        self.episodes: dict[str, Episode] = {}  # its alarms that are up
        self.begun, self.evidence = 0, 0.0
        self.news: list[tuple[Episode, bool]] = []  # each with whether it began; the model's observers share one list

    def answered(self, served: Served) -> None:
        """A new prediction has its answer."""

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        """An answer has its label, which the calibrator has learned. The calibrator is only to be read."""

    def corrected(self, outcome: Outcome, before: Outcome) -> None:
        """An answer that was judged `before` has another label."""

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

    def findings(self) -> dict[str, str]:
        """By kind, each with its cause and what to do."""
        return {}

    def dump(self) -> dict[str, Any]:
        """Its state as plain data. Of a value that is bytes, a commit writes only the pieces that have changed."""
        return {}

    def load(self, part: dict[str, Any]) -> None:
        """Take what `dump` gave. An observer that is newer than the stored state is not loaded."""

    def sound(self, key: str, episode: Episode) -> None:
        """Raise an alarm, or bring it up to date. The keys tell apart the alarms of one observer."""
        if (before := self.episodes.get(key)) is None:
            self.begun += 1
            self.news.append((episode, True))
        self.episodes[key] = episode if before is None else episode._replace(since=before.since)

    def clear(self, key: str) -> None:
        if key in self.episodes:
            self.news.append((self.episodes.pop(key), False))

"""What every calibrator provides.

A `turn` is a prediction's number in its model, counting from 0. A `tick` is its number among the predictions that
one calibrator answers, and a `clock` is the next tick. Label delay and staleness are measured in ticks.
"""

from typing import ClassVar, Final, NamedTuple

from mypy_extensions import mypyc_attr

from qhat_core.calibrators.window import Level, Window
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome
from qhat_core.join.rows import Context
from qhat_core.state.parts import Saver, Stored


@mypyc_attr(acyclic=True)
class Query:
    """What a threshold is wanted for: an event, a level of coverage, and perhaps one class that might be its label."""

    def __init__(self, context: Context, level: Level, clock: int, class_name: str | None = None) -> None:
        self.context: Final = context
        self.level: Final = level
        self.clock: Final = clock
        self.class_name: Final = class_name

    def of_class(self, name: str) -> "Query":
        return Query(self.context, self.level, self.clock, name)


class Seed(NamedTuple):
    """A scored row of a calibration set."""

    score: float
    group: str | None
    class_name: str | None


@mypyc_attr(allow_interpreted_subclasses=True)
class Calibrator:
    """To make a method, subclass `rolling.Rolling`, which keeps and stores a window, and override `threshold`."""

    name: ClassVar[str] = ""  # as the `method` setting gives it
    rank: ClassVar[int] = 100

    def __init__(self, config: ModelConfig) -> None:
        self.config = config

    def threshold(self, query: Query) -> float:
        """Infinite while there are too few scores. Asking changes nothing."""
        raise NotImplementedError

    def window(self, query: Query | None = None) -> Window:
        """The scores that the query's threshold rests on, or with none those of the whole model."""
        raise NotImplementedError

    def thresholds(self, level: Level, clock: int) -> dict[str, float]:
        """That of the whole model under the empty name, and any others by class or group."""
        return {"": self.threshold(Query(Context(0.0, None), level, clock))}

    def has_scores(self) -> bool:
        return self.window().length > 0

    def groups(self) -> list[str]:
        """Those that it calibrates apart."""
        return []

    def count(self, query: Query) -> int:
        """Note that a prediction has been answered, and give its tick."""
        return query.clock

    def learn(self, outcome: Outcome, tick: int, clock: int, trial: bool) -> None:
        """`trial` says whether this calibrator's own threshold decided that the label was covered, or missed."""
        raise NotImplementedError

    def revise(self, outcome: Outcome, score: float) -> bool:
        """Put `score` in place of the one that a corrected label gave, or with NaN forget that. Say if it was held."""
        raise NotImplementedError

    def seed(self, seeds: list[Seed]) -> None:
        """Take a calibration set, for which no answers were issued."""
        raise NotImplementedError

    def sample(self, count: int) -> list[Seed]:
        """Up to that many of the scores, from each stratum."""
        raise NotImplementedError

    def age(self, now: float, query: Query) -> None:
        """Forget the scores that are older than `window_age`, before a query that would rest on them."""
        raise NotImplementedError

    def take_over(self, old: "Calibrator", clock: int, first: int | None) -> None:
        """Start from the scores of a calibrator of the same kind: all of them, or its latest from a turn on."""
        raise NotImplementedError

    def turns(self) -> list[int]:
        """Those of the latest labelled predictions."""
        raise NotImplementedError

    def save(self, saver: Saver, stratum: str) -> None:
        raise NotImplementedError

    def load(self, stored: Stored, stratum: str, clock: int, same_alpha: bool) -> None:
        """The parts may be those of another method, or of other settings."""
        raise NotImplementedError

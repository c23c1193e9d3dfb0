"""A model's calibrators: one over all its scores, and with `by` one for each class or group (Vovk 2012)."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from qhat_core import limits
from qhat_core.calibrators import METHODS
from qhat_core.calibrators.split import Calibrator
from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.totals import OTHER
from qhat_core.window import Window

OVERALL = ""
NO_GROUP = "(none)"
SHADOW = "latest "


class Strata:
    """A stratum is named `class:NAME` or `group:NAME`. One with too few labels offers an infinite threshold."""

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        self.config = config
        self.calibrators: dict[str, Calibrator] = {}
        self.shadows: dict[str, Calibrator] = {}  # beside a fixed calibrator: the latest scores, to recalibrate from
        self.overall = self.get(OVERALL)
        self._classes = classes
        self._by_class: list[float] = []  # as offered at `_turn`
        self._turn = -1

    def get(self, stratum: str) -> Calibrator:
        if stratum not in self.calibrators:
            self.calibrators[stratum] = METHODS[self.config.method](self.config)
            if self.config.method == "fixed":
                self.shadows[stratum] = Calibrator(self.config)
        return self.calibrators[stratum]

    def latest(self, stratum: str) -> Window:
        return (self.shadows or self.calibrators)[stratum].window

    def stored(self) -> dict[str, Calibrator]:
        """Every calibrator, by the name under which it is stored."""
        return self.calibrators | {SHADOW + stratum: each for stratum, each in self.shadows.items()}

    def refill(self, stratum: str, rows: NDArray[Any], latest: NDArray[Any], clock: int, settled: bool = True) -> None:
        """Give a new calibrator the scores of an old one. A `settled` fixed one takes no more, if they are enough."""
        calibrator = self.get(stratum)
        if self.shadows and settled and calibrator.level.rank(len(rows)) <= len(rows):
            calibrator.window = Window(len(rows))
        calibrator.window.extend(rows)
        if self.shadows:
            self.shadows[stratum].window.extend(latest)
        calibrator.recall(clock)

    def of_group(self, group: str | None) -> str:
        """Groups past the limit share one stratum."""
        stratum = f"group:{group or NO_GROUP}"
        return stratum if stratum in self.calibrators or len(self.calibrators) <= limits.GROUPS else f"group:{OTHER}"

    def offer(self, stratum: str, tick: int, now: float | None) -> float:
        """With no time, nothing ages."""
        calibrator = self.get(stratum) if stratum else self.overall
        if now is not None and self.config.window_age is not None:
            calibrator.age(now, self.config.window_age)
        return calibrator.offer(tick)

    def learn(
        self, stratum: str, score: float, time: float, turn: int, tick: int, late: int, covered: bool | None
    ) -> None:
        calibrator = self.get(stratum) if stratum else self.overall
        calibrator.learn(score, time, turn, tick, late, covered)
        if self.shadows:
            calibrator = self.shadows[stratum]
            calibrator.learn(score, time, turn, tick, late, covered)

    def offer_by_class(self, turn: int, now: float | None) -> Sequence[float]:
        """A threshold per class. With K classes all are asked every K turns, which costs one offer per prediction."""
        names = self._classes.names
        rounded = turn - turn % len(names)
        if rounded != self._turn or len(self._by_class) != len(names):
            found = [self.calibrators.get(f"class:{name}") for name in names]
            if self.config.window_age is not None and now is not None and turn == rounded:
                for calibrator in filter(None, found):
                    calibrator.age(now, self.config.window_age)
            self._by_class = [math.inf if each is None else each.offer(rounded) for each in found]
            self._turn = rounded
        return self._by_class

    def learned(self, number: int) -> None:
        """The calibrator of this class has changed."""
        if number < len(self._by_class):
            self._by_class[number] = self.calibrators[f"class:{self._classes.names[number]}"].offer(self._turn)

    def forget_offers(self) -> None:
        """Any of the calibrators may have changed."""
        self._by_class = []

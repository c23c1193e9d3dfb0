"""Split conformal thresholds, over a rolling window or a fixed sample."""

from typing import Any, ClassVar, Final

import numpy as np
from mypy_extensions import mypyc_attr

from qhat_core.calibrators.base import Calibrator, Query, Seed
from qhat_core.calibrators.window import UNDATED, Level, Window
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome
from qhat_core.state.parts import Saver, Stored

GOLDEN: Final = (5**0.5 - 1) / 2  # its multiples spread evenly, modulo 1
_LATEST: Final = "latest "


def _evenly(scores: Any, most: int) -> Any:
    count = min(len(scores), most)
    return np.sort(scores)[-(-np.arange(1, count + 1) * (len(scores) + 1) // (count + 1)) - 1]


@mypyc_attr(allow_interpreted_subclasses=True)
class Rolling(Calibrator):
    """The conformal quantile of the last scores."""

    name: ClassVar[str] = "rolling"
    rank: ClassVar[int] = 1

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.scores = Window(config.capacity)

    def threshold(self, query: Query) -> float:
        return self.scores.threshold(query.level)

    def window(self, query: Query | None = None) -> Window:
        return self.scores

    def latest(self) -> Window:
        return self.scores

    def learn(self, outcome: Outcome, tick: int, clock: int, trial: bool) -> None:
        self.scores.add(outcome.score, outcome.time, outcome.issued.turn)

    def revise(self, outcome: Outcome, score: float) -> bool:
        return self.scores.revise(outcome.issued.turn, score)

    def seed(self, seeds: list[Seed]) -> None:
        """Their order, which is often sorted, does not matter.

        Of more scores than fit, the window takes evenly spaced order statistics. Their ranks are rounded up, so the
        threshold is never below that of the whole set. They enter well mixed, as they will leave in that order.
        """
        sample = _evenly([seed.score for seed in seeds], self.scores.capacity)
        for score in sample[np.argsort(np.arange(1, len(sample) + 1) * GOLDEN % 1)].tolist():
            self.scores.add(score, UNDATED)

    def sample(self, count: int) -> list[Seed]:
        """Evenly through the window, as its newest scores may be the end of a sorted batch."""
        return [Seed(score, None, None) for score in _evenly(self.scores.scores(), count).tolist()]

    def age(self, now: float, query: Query) -> None:
        if self.scores.length and self.scores.time(0) == UNDATED:
            self.scores = self.scores.dated(now)
        self.scores.drop_before(now - (self.config.window_age or 0.0))

    def take_over(self, old: Calibrator, clock: int, first: int | None) -> None:
        assert isinstance(old, Rolling)
        self.scores.extend(old.scores.rows() if first is None else old.latest().rows_since(first))

    def turns(self) -> list[int]:
        return [turn for turn in self.latest().turns().tolist() if turn >= 0]

    def dump(self) -> dict[str, Any]:
        """What a subclass stores besides the window. It may change only when the window does."""
        return {}

    def save(self, saver: Saver, stratum: str) -> None:
        saver.keep("calibrator", stratum)
        if self.scores.save(saver, stratum):
            about = {"method": self.config.method, "configured": self.config.capacity}
            saver.put("calibrator", stratum, about | self.scores.dump() | self.dump())

    def load(self, stored: Stored, stratum: str, clock: int, same_alpha: bool) -> None:
        if (part := stored.get("calibrator", stratum)) is not None:
            if self.stored_alike(part) and self.enough(part["capacity"]):
                self.scores = Window(part["capacity"])
            self.scores.load(stored, stratum, part)

    def stored_alike(self, part: dict[str, Any]) -> bool:
        return bool(part["method"] == self.config.method and part["configured"] == self.config.capacity)

    def enough(self, count: int) -> bool:
        return Level(self.config.alpha).rank(count) <= count


class Fixed(Rolling):
    """The threshold of the whole calibration set, or else of the first full window."""

    name: ClassVar[str] = "fixed"
    rank: ClassVar[int] = 2

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self._latest = Rolling(config)  # to recalibrate from

    def latest(self) -> Window:
        return self._latest.scores

    def _settled(self) -> bool:
        return self.scores.length == self.scores.capacity

    def _settle_at(self, count: int) -> None:
        if self.enough(count):
            self.scores = Window(count)

    def learn(self, outcome: Outcome, tick: int, clock: int, trial: bool) -> None:
        self._latest.learn(outcome, tick, clock, trial)
        if not self._settled():
            super().learn(outcome, tick, clock, trial)

    def revise(self, outcome: Outcome, score: float) -> bool:
        return self._latest.revise(outcome, score) | super().revise(outcome, score)

    def seed(self, seeds: list[Seed]) -> None:
        self._settle_at(len(seeds))
        super().seed(seeds)

    def age(self, now: float, query: Query) -> None:
        if not self._settled():
            super().age(now, query)

    def take_over(self, old: Calibrator, clock: int, first: int | None) -> None:
        assert isinstance(old, Fixed)
        self._latest.take_over(old._latest, clock, first)
        if first is not None or old._settled():
            self._settle_at((old.scores if first is None else self.latest()).length)
        super().take_over(old, clock, first)

    def save(self, saver: Saver, stratum: str) -> None:
        super().save(saver, stratum)
        self._latest.save(saver, _LATEST + stratum)

    def load(self, stored: Stored, stratum: str, clock: int, same_alpha: bool) -> None:
        super().load(stored, stratum, clock, same_alpha)
        self._latest.load(stored, _LATEST + stratum, clock, same_alpha)

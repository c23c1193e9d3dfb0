"""A calibrator for each class or group (Vovk 2012), around any other."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Final

from qhat_core import limits
from qhat_core.calibrators.base import Calibrator, Query, Seed
from qhat_core.calibrators.rolling import Rolling
from qhat_core.calibrators.window import Level, Window
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome
from qhat_core.state.parts import Saver, Stored

NO_GROUP: Final = "(none)"
_MANY: Final = 10  # strata


class Mondrian(Calibrator):
    """Each stratum has a calibrator from `inner`, beside `overall`, which has all the scores and decides no answer.

    A group has its own clock, so that a rare one learns as quickly as it would in a model of its own.
    """

    def __init__(
        self, config: ModelConfig, key: str, overall: Calibrator, inner: Callable[[ModelConfig], Calibrator]
    ) -> None:
        super().__init__(config)
        self._key, self._by_group, self._overall, self._inner = key, key == "group", overall, inner
        self._strata: dict[str, Calibrator] = {}
        self._clocks: dict[str, int] = {}
        self._levels = {name: Level(alpha) for name, alpha in config.alphas.items() if key == "class"}
        self._few, self._rare = math.ceil(1 / config.alpha), Rolling(config)  # the first few scores of each stratum

    def _name(self, group: str | None, class_name: str | None) -> str | None:
        """Groups past the limit share one stratum."""
        if not self._by_group:
            return class_name
        name = group or NO_GROUP
        return name if name in self._strata or len(self._strata) < limits.GROUPS else limits.OTHER

    def _get(self, name: str) -> Calibrator:
        if name not in self._strata:
            own = self._levels.get(name)
            self._strata[name] = self._inner(self.config if own is None else replace(self.config, alpha=own.alpha))
        return self._strata[name]

    def _clock(self, name: str, clock: int) -> int:
        return self._clocks.get(name, 0) if self._by_group else clock

    def threshold(self, query: Query) -> float:
        name = self._name(query.context.group, query.class_name)
        if name is None:
            return self._overall.threshold(query)
        found = math.inf
        if (stratum := self._strata.get(name)) is not None:
            found = stratum.threshold(
                Query(
                    query.context, self._levels.get(name, query.level), self._clock(name, query.clock), query.class_name
                )
            )
        return self._borrowed(name, query.level) if found == math.inf else found

    def _borrowed(self, name: str, level: Level) -> float:
        """A stratum with too few labels is taken to be like others when they were new, if there have been many."""
        alike = name not in self._levels and self._rare.scores.length >= _MANY * self._few
        return self._rare.scores.threshold(level) if alike else math.inf

    def window(self, query: Query | None = None) -> Window:
        name = None if query is None else self._name(query.context.group, query.class_name)
        if name is None:
            return self._overall.window()
        return self._strata[name].window(query) if name in self._strata else Window(1)

    def thresholds(self, level: Level, clock: int) -> dict[str, float]:
        found = self._overall.thresholds(level, clock)
        for name, stratum in self._strata.items():
            for inner, threshold in stratum.thresholds(self._levels.get(name, level), self._clock(name, clock)).items():
                found[f"{name}/{inner}" if inner else name] = (
                    self._borrowed(name, level) if threshold == math.inf else threshold
                )
        return found

    def groups(self) -> list[str]:
        return list(self._strata) if self._by_group else []

    def count(self, query: Query) -> int:
        if (name := self._name(query.context.group, None)) is None:
            return query.clock
        self._get(name)
        self._clocks[name] = self._clock(name, 0) + 1
        return self._clocks[name] - 1

    def learn(self, outcome: Outcome, tick: int, clock: int, trial: bool) -> None:
        self._overall.learn(outcome, outcome.issued.turn if self._by_group else tick, clock, False)
        if (name := self._name(outcome.issued.context.group, outcome.class_name)) is not None:
            own = max(0, outcome.issued.tick) if self._by_group else tick
            if self.config.adapts and self._get(name).window().added < self._few:
                self._rare.learn(outcome, tick, clock, False)
            self._get(name).learn(outcome, own, self._clock(name, clock), trial)

    def revise(self, outcome: Outcome, score: float) -> bool:
        assert outcome.replaces is not None
        held, group = self._overall.revise(outcome, score), outcome.issued.context.group
        self._rare.revise(outcome, score)
        old, new = self._name(group, outcome.replaces.class_name), self._name(group, outcome.class_name)
        if old is not None and old in self._strata:
            held |= self._strata[old].revise(outcome, score if new == old else math.nan)
        if held and new is not None and new != old:
            self._get(new).learn(outcome, outcome.issued.turn, outcome.issued.turn + 1, False)
        return held

    def seed(self, seeds: list[Seed]) -> None:
        self._overall.seed(seeds)
        by_name: dict[str, list[Seed]] = {}
        for seed in seeds:
            if (name := self._name(seed.group, seed.class_name)) is not None:
                self._get(name)
                by_name.setdefault(name, []).append(seed)
        for name, its_seeds in by_name.items():
            self._strata[name].seed(its_seeds)
        if self.config.adapts:
            self._rare.seed([each for found in by_name.values() for each in found[:: -(-len(found) // self._few)]])

    def sample(self, count: int) -> list[Seed]:
        return [
            Seed(seed.score, name, seed.class_name) if self._by_group else Seed(seed.score, None, name)
            for name, stratum in self._strata.items()
            for seed in stratum.sample(count)
        ]

    def age(self, now: float, query: Query) -> None:
        if (name := self._name(query.context.group, None)) is not None:
            self._get(name).age(now, query)
            return
        self._overall.age(now, query)
        if not query.clock % max(1, len(self._strata)):  # all K classes every K predictions, which costs one each
            for stratum in self._strata.values():
                stratum.age(now, query)

    def take_over(self, old: Calibrator, clock: int, first: int | None) -> None:
        assert isinstance(old, Mondrian)
        self._overall.take_over(old._overall, clock, first)
        self._rare.take_over(old._rare, clock, first)
        self._clocks = old._clocks
        for name, stratum in old._strata.items():
            self._get(name).take_over(stratum, self._clock(name, clock), first)

    def turns(self) -> list[int]:
        return self._overall.turns()

    def _path(self, stratum: str, name: str) -> str:
        return f"{stratum}\x1f{self._key}:{name}" if stratum else f"{self._key}:{name}"

    def save(self, saver: Saver, stratum: str) -> None:
        self._overall.save(saver, stratum)
        if self._rare.scores.length:
            self._rare.save(saver, f"rare {stratum}")
        kind, version = f"strata by {self._key}", (self, len(self._strata))
        if saver.last_version(kind, stratum, version) != version:
            saver.put(kind, stratum, list(self._strata))
        if self._clocks:
            saver.put("clocks", stratum, [self._clock(name, 0) for name in self._strata])
        for name, each in self._strata.items():
            each.save(saver, self._path(stratum, name))

    def load(self, stored: Stored, stratum: str, clock: int, same_alpha: bool) -> None:
        self._overall.load(stored, stratum, clock, same_alpha)
        if self.config.adapts:
            self._rare.load(stored, f"rare {stratum}", clock, same_alpha)
        names = stored.get(f"strata by {self._key}", stratum) or []
        if self._by_group:
            self._clocks = dict(zip(names, stored.get("clocks", stratum) or (), strict=False))
        for name in names:
            own = name if self._by_group else stored.respelt.get(name, name)
            self._get(own).load(stored, self._path(stratum, name), self._clock(name, clock), same_alpha)

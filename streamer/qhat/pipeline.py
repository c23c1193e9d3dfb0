"""The one way in which the engine is driven, by `run`, `replay`, `check`, `demo` and `Monitor` alike."""

import difflib
import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Final

from qhat_core.config import EngineConfig
from qhat_core.effects import AlarmChange, Effects
from qhat_core.engine import Engine
from qhat_core.events import Event
from qhat_core.join.table import Table
from qhat_core.report import Report, report
from qhat_core.state.parts import Key, Saver

log: Final = logging.getLogger("qhat")
BATCH: Final = 250  # events. So few are still in the processor's cache when their effects are written.


class Pipeline:
    def __init__(
        self, config: EngineConfig, tables: tuple[Table, Table] | None = None, parts: Mapping[Key, bytes] | None = None
    ) -> None:
        self.engine: Final = Engine(config, tables)
        self.unsaved = set(self.engine.load(parts or {}))  # the models that have changed since the last `save`
        self._unreported = set(self.unsaved)
        self._reports: dict[str, Report] = {}

    def run(self, events: list[Event], expiries: float = math.inf) -> Effects:
        effects = self.engine.process(events, expiries)
        for name in effects.changed:
            self.unsaved.add(name)
            self._unreported.add(name)
        return effects

    def pump(self, events: Iterable[Event], size: int = BATCH, expiries: float = math.inf) -> Iterator[Effects]:
        """Run a stream in batches. In all, at most `expiries` ids expire."""
        batch: list[Event] = []
        for event in events:
            batch.append(event)
            if len(batch) >= size:
                effects, batch = self.run(batch, expiries), []
                expiries -= effects.expired
                yield effects
        if batch:
            yield self.run(batch, expiries)

    def reports(self) -> Mapping[str, Report]:
        """Of every model. What is given is never changed, and a model that has not changed keeps its report."""
        if self._unreported:
            old, stale, self._unreported = self._reports, self._unreported, set()
            self._reports = {
                name: report(model) if name in stale else old[name]
                for name, model in self.engine.models.by_name.items()
            }
        return self._reports

    def save(self, saver: Saver) -> dict[Key, bytes | None]:
        """The parts that have changed. None deletes a part."""
        names, self.unsaved = sorted(self.unsaved), set()
        return self.engine.save(saver, names)

    def unused_settings(self) -> list[str]:
        """A sentence for each table of settings whose model no prediction has named, and each alpha of no class."""
        named = sorted({model.base for model in self.engine.models.by_name.values() if model.totals.predictions})
        return [
            f"the settings of model {name!r} went unused: no prediction names that model"
            + "".join([f"; did you mean {close!r}?" for close in difflib.get_close_matches(name, named, 1)])
            for name in self.engine.config.own
            if name not in named
        ] + [
            f"class_alpha went unused for {name!r}, which is no class of model {model.name!r}"
            for model in self.engine.models.by_name.values()
            for name in model.config.alphas
            if name not in model.scoring.classes.index
        ]


def log_alarm(change: AlarmChange) -> None:
    level, verb = (logging.WARNING, "began") if change.active else (logging.INFO, "cleared")
    log.log(
        level,
        "alarm %s %s for model %r at prediction %d: %s",
        change.kind,
        verb,
        change.model,
        change.at,
        change.episode.message,
    )

"""A pipeline that notes its events, so that a small commit can store those in place of all that they changed."""

import math
from typing import Any, Final

from qhat.pipeline import Pipeline
from qhat_core.catalogue import read_fields
from qhat_core.effects import Effects
from qhat_core.errors import Reason, Rejected
from qhat_core.events import Command, Event, Labelling, Prediction, Skipped, Unreadable
from qhat_core.state.parts import decode, encode

_EACH: Final = 500  # events in a commit for each model that they change, past which their changes are stored
_MOST: Final = 40_000  # and in all the commits since then, as a takeover must run them again
_BYTES: Final = 8 << 20


def _stored(event: Event) -> Any:
    if isinstance(event, Prediction):
        return "p", event.time, read_fields(event.fields), event.at, event.read_at
    if isinstance(event, Labelling) and not (event.beside is not None and event.beside.rejected):
        return "l", event.time, read_fields(event.fields), event.at, event.origin, event.read_at
    if isinstance(event, Unreadable):
        return "u", event.error.reason.value
    return ("s", event.filtered, event.lost) if isinstance(event, Skipped) else ("t", event.time)


def _restored(row: list[Any]) -> Event:
    if row[0] == "p":
        prediction = Prediction(row[1], None, None, row[2], row[3])
        prediction.read_at = row[4] if len(row) > 4 else 0.0
        return prediction
    if row[0] == "l":
        label = Labelling(row[1], row[4], None, row[2], row[3])
        label.read_at = row[5] if len(row) > 5 else 0.0
        return label
    if row[0] == "u":
        return Unreadable(None, None, Rejected(Reason(row[1]), ""))
    return Skipped(row[1], row[2]) if row[0] == "s" else Event(row[1])


def _is_idle(event: Event) -> bool:
    return type(event) is Event or (isinstance(event, Skipped) and not (event.filtered or event.lost))


class Redoable(Pipeline):
    """Results depend on the events alone, so running them again on the stored state gives the present one."""

    def begin(self, noting: bool) -> None:
        """Call when all is stored. Without `noting`, the next commit must store all again."""
        self.runs: list[bytes] | None = [] if noting else None  # since the last commit; None if they will not do
        self.fresh = 0  # how many events and expiries there have been since the last commit
        self._events = self._bytes = 0

    def run(self, events: list[Event], expiries: float = math.inf) -> Effects:
        before, effects = self.engine.now, super().run(events, expiries)
        if not (effects.expired or effects.changed) and all(_is_idle(event) for event in events):
            return effects
        self.fresh += len(events) + effects.expired
        self._events += len(events) + effects.expired
        if self.fresh > _EACH * max(1, len(self.unsaved)) or self._events > _MOST or self._bytes > _BYTES:
            self.runs = None
        if self.runs is not None:
            try:
                self.runs.append(encode((before, min(expiries, effects.expired), [_stored(each) for each in events])))
                self._bytes += len(self.runs[-1])
            except (OverflowError, RecursionError, TypeError, ValueError):
                self.runs = None
        if self.runs is not None and any(isinstance(event, Command) for event in events):
            self.runs = None
        return effects

    def redo(self, run: bytes) -> None:
        before, expiries, events = decode(run)
        self.run([Event(before)], 0)
        self.run([_restored(row) for row in events], expiries)

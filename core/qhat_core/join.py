"""What is remembered about each id, and for how long.

Invariants:
- An id is in `waiting`, in `settled` or in neither.
- It is in `waiting` exactly when an answer lacks its label or a label lacks its prediction.
- Both tables are in order of arrival, and are only ever trimmed from the old end.
"""

import math
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from qhat_core.config import JoinConfig


class Issued(Struct, array_like=True, gc=False):
    """One model's answer for an id, in the form that its label is judged against."""

    model: str
    time: float
    output: bytes | None  # dropped once it has been judged
    digest: int  # of the output, to tell a repeat from a conflict
    qhat: float
    turn: int  # its number among the model's predictions


class Truth(Struct, array_like=True, gc=False):
    """A label. It is kept after use, for a challenger that predicts the same id later."""

    model: str | None
    time: float
    value: Any
    used: bool = False
    origin: Any = None  # where an early label came from, should it turn out to be unusable


class Entry(Struct, array_like=True, gc=False):
    order: int
    time: float
    issued: list[Issued]
    truths: list[Truth]

    def waits(self) -> bool:
        for issued in self.issued:
            if issued.output is not None:
                return True
        for truth in self.truths:  # noqa: SIM110 (a generator costs more than the rest of this hot function)
            if not truth.used:
                return True
        return False

    def truth_for(self, model: str) -> Truth | None:
        """The label that names this model, or else the one that names none."""
        found = None
        for truth in self.truths:
            if truth.model == model:
                return truth
            if truth.model is None:
                found = truth
        return found


class Table:
    """Entries by id, oldest first. This one is in memory; a process may pass one that is on disk."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, Entry] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, id: str) -> Entry | None:
        return self._entries.get(id)

    def append(self, id: str, entry: Entry) -> None:
        """Add an id that is not in the table, as the newest."""
        self._entries[id] = entry

    def replace(self, id: str, entry: Entry) -> None:
        """Record a change to an entry, which keeps its place."""
        self._entries[id] = entry

    def remove(self, id: str, entry: Entry) -> None:
        del self._entries[id]

    def oldest(self) -> tuple[str, Entry]:
        return next(iter(self._entries.items()))


class Join:
    def __init__(self, config: JoinConfig, waiting: Table, settled: Table) -> None:
        self.config = config
        self.waiting = waiting
        self.settled = settled
        self.order = 0
        self.budget = math.inf  # how many more entries may expire; a caller can spread a large expiry over commits
        self._deadline = 0.0  # nothing expires by age until then

    def find(self, id: str) -> tuple[Entry, Table | None]:
        """The entry of an id and the table that holds it, or a new entry and None."""
        if (entry := self.waiting.get(id)) is not None:
            return entry, self.waiting
        if (entry := self.settled.get(id)) is not None:
            return entry, self.settled
        return Entry(0, 0.0, [], []), None

    def file(self, id: str, entry: Entry, home: Table | None, now: float, renew: bool) -> None:
        """Put a changed entry where it belongs. With `renew`, something new waits, and gets its full time."""
        table = self.waiting if entry.waits() else self.settled
        if table is home and not renew:
            table.replace(id, entry)
            return
        if home is not None:
            home.remove(id, entry)
        self.order += 1
        entry.order, entry.time = self.order, now
        table.append(id, entry)
        if table is self.settled and len(table) > self.config.max_settled:
            table.remove(*table.oldest())

    def due(self, now: float) -> bool:
        """A quick test of whether `expire` could have anything to do."""
        return (now > self._deadline or len(self.waiting) > self.config.max_pending) and self.budget > 0

    def expire(self, now: float) -> Iterator[tuple[str, Entry]]:
        """Remove and yield the entries that have waited too long, or for which there is no room."""
        self._deadline = now + self.config.max_wait
        for table in (self.settled, self.waiting):
            while len(table):
                id, entry = table.oldest()
                deadline = entry.time + self.config.max_wait
                room = self.config.max_settled if table is self.settled else self.config.max_pending
                if (deadline >= now and len(table) <= room) or self.budget <= 0:
                    self._deadline = min(self._deadline, deadline)
                    break
                self.budget -= 1
                table.remove(id, entry)
                if table is self.waiting:
                    yield id, entry

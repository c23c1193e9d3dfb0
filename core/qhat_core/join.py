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
from qhat_core.identity import Identity
from qhat_core.shaping import Shape


class Issued(Struct, array_like=True, gc=False):
    """One model's answer for an id, in the form that its label is judged against."""

    model: str
    time: float
    output: bytes | None  # dropped once it has been judged
    digest: int  # of the output, to tell a repeat from a conflict
    qhat: float
    turn: int  # its number among the model's predictions
    group: str | None = None
    automated: bool = False
    shape: Shape | None = None


class Truth(Struct, array_like=True, gc=False):
    """A label. It is kept after use, for a challenger that predicts the same id later."""

    model: str | None
    horizon: str | None
    time: float
    value: Any
    used: bool = False
    origin: Any = None  # where an early label came from, should it turn out to be unusable

    def is_for(self, identity: Identity) -> bool:
        return self.model in (None, identity.model) and self.horizon in (None, identity.horizon)


class Entry(Struct, array_like=True, gc=False):
    order: int
    time: float
    # Tuples, which the garbage collector soon stops visiting. Lists would make it walk every entry, again and again.
    issued: tuple[Issued, ...] = ()
    truths: tuple[Truth, ...] = ()

    def waits(self) -> bool:
        for issued in self.issued:
            if issued.output is not None:
                return True
        for truth in self.truths:  # noqa: SIM110 (a generator costs more than the rest of this hot function)
            if not truth.used:
                return True
        return False

    def truths_for(self, identity: Identity) -> list[Truth]:
        """The labels for a model: first those that name it most exactly, and among those the first to come."""
        suited = (truth for truth in self.truths if truth.is_for(identity))
        return sorted(suited, key=lambda truth: (truth.model is None, truth.horizon is None))


class Table:
    """Entries by id, oldest first. This one is in memory; a process may pass one that is on disk."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, Entry] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, id: str) -> Entry | None:
        return self._entries.get(id)

    def append(self, id: str, entry: Entry) -> int:
        """Add an id that is not in the table, as the newest, and give the table's length."""
        self._entries[id] = entry
        return len(self._entries)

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
        self.deadline = 0.0  # nothing expires by age until then

    def file(self, id: str, entry: Entry, home: Table | None, now: float, renew: bool) -> bool:
        """Put a changed entry where it belongs, and say whether too many now wait.

        With `renew`, something new waits, and gets its full time.
        """
        table = self.waiting if (renew and not entry.truths) or entry.waits() else self.settled
        if table is home and not renew:
            table.replace(id, entry)
            return False
        if home is not None:
            home.remove(id, entry)
        self.order = entry.order = self.order + 1
        entry.time = now
        if table is self.waiting:
            return table.append(id, entry) > self.config.max_pending
        if table.append(id, entry) > self.config.max_settled:
            table.remove(*table.oldest())
        return False

    def expire(self, now: float) -> Iterator[tuple[str, Entry]]:
        """Remove and yield the entries that have waited too long, or for which there is no room."""
        self.deadline = now + self.config.max_wait
        for table in (self.settled, self.waiting):
            while len(table):
                id, entry = table.oldest()
                deadline = entry.time + self.config.max_wait
                room = self.config.max_settled if table is self.settled else self.config.max_pending
                if deadline >= now and len(table) <= room:
                    self.deadline = min(self.deadline, deadline)
                    break
                if self.budget <= 0:
                    self.deadline = 0.0
                    return
                self.budget -= 1
                table.remove(id, entry)
                if table is self.waiting:
                    yield id, entry

"""Which ids are remembered, and for how long.

Invariants:
- An id is in `waiting`, in `settled` or in neither.
- It is in `waiting` exactly when an answer lacks its label or a label lacks its prediction.
- Both tables are in order of arrival, and are only ever trimmed from the old end.
"""

import math
from collections.abc import Iterator

from qhat_core import limits
from qhat_core.config import JoinConfig
from qhat_core.entries import Entry
from qhat_core.table import Table


class Join:
    def __init__(self, config: JoinConfig, max_wait: float, waiting: Table, settled: Table) -> None:
        self.config = config
        self.max_wait, self._max_pending, self._max_settled = (
            max_wait,
            min(config.max_pending, limits.ENDLESS),
            min(config.max_settled, limits.ENDLESS),
        )
        self.waiting = waiting
        self.settled = settled
        self.order = 0
        self.budget = math.inf  # how many more entries may expire; a caller can spread a large expiry over commits
        self.deadline = 0.0  # nothing expires by age until then

    def find(self, id: str) -> Entry | None:
        entry = self.waiting.get(id)
        return self.settled.get(id) if entry is None else entry

    def home(self, entry: Entry) -> Table | None:
        """The table that holds an entry which has not been changed since it was filed."""
        return None if not entry.order else self.waiting if entry.waits() else self.settled

    def remove(self, id: str, entry: Entry) -> None:
        (self.waiting if entry.waits() else self.settled).remove(id, entry)

    def file(self, id: str, entry: Entry, home: Table | None, now: float, renew: bool) -> bool:
        """Put a changed entry where it belongs, and say whether too many now wait.

        With `renew`, something new waits, and gets its full time.
        """
        table = self.waiting if entry.waits() else self.settled
        if table is home and not renew:
            table.replace(id, entry)
            return False
        if home is not None:
            home.remove(id, entry)
        self.order = entry.order = self.order + 1
        entry.time = now
        if table is self.waiting:
            return table.append(id, entry) > self._max_pending
        if table.append(id, entry) > self._max_settled:
            table.remove_oldest()
        return False

    def expire(self, now: float) -> Iterator[tuple[str, Entry]]:
        """Remove and yield the entries that have waited too long, or for which there is no room."""
        self.deadline = now + self.max_wait
        for table in (self.settled, self.waiting):
            while len(table):
                id, entry = table.oldest()
                deadline = entry.time + self.max_wait
                room = self._max_settled if table is self.settled else self._max_pending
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

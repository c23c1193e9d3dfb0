"""Which ids are remembered, and for how long.

Invariants:
- An id is in `waiting`, in `settled` or in neither.
- It is in `waiting` exactly when an answer lacks its label or a label lacks its prediction.
- Both tables are in order of arrival, and are only ever trimmed from the old end.
"""

from typing import Final

from qhat_core.config import EngineConfig
from qhat_core.join.rows import JoinRow
from qhat_core.join.table import Table

_SETTLED_BYTES: Final = 256 << 20  # of outputs, so that with very many classes fewer ids are remembered


class Join:
    def __init__(self, config: EngineConfig, waiting: Table, settled: Table) -> None:
        self.max_wait = config.max_wait
        self.max_pending, self.max_settled = config.join.max_pending, config.join.max_settled
        self.waiting, self.settled = waiting, settled
        self.order = 0
        self.output_bytes = 0.0  # a running mean
        self.deadline = 0.0  # nothing is due to expire until then

    def find(self, id: str) -> JoinRow | None:
        row = self.waiting.get(id)
        return self.settled.get(id) if row is None else row

    def table_of(self, row: JoinRow) -> Table:
        return self.waiting if row.waits() else self.settled

    def put(self, id: str, row: JoinRow, before: Table | None, now: float, renew: bool) -> None:
        """Move a changed row from the table that it was in, if any. With `renew`, it gets its full time again."""
        table = self.table_of(row)
        if table is before and not renew:
            table.replace(id, row)
            return
        if before is not None:
            before.remove(id, row)
        self.order = row.order = self.order + 1
        row.time = now
        table.append(id, row)
        while self.settled.length > self.max_settled or float(self.settled.length) * self.output_bytes > _SETTLED_BYTES:
            self.settled.remove_oldest()
        if self.waiting.length > self.max_pending:
            self.deadline = -1.0

    def expire_one(self, now: float) -> tuple[str, JoinRow] | None:
        """Remove and give a row that has been held too long, or for which there is no room. None if there is none."""
        self.deadline = now + self.max_wait
        for table, room in ((self.settled, self.max_settled), (self.waiting, self.max_pending)):
            if table.length:
                id, row = table.oldest()
                if row.time + self.max_wait < now or table.length > room:
                    table.remove(id, row)
                    self.deadline = -1.0
                    return id, row
                self.deadline = min(self.deadline, row.time + self.max_wait)
        return None

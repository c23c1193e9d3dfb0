"""Rows on local disk."""

from collections.abc import Iterator
from typing import Final

import numpy as np
from msgspec import Raw

from qhat.store.file import DamagedStore, File, sealed, unsealed
from qhat.store.index import Index, code
from qhat_core.join.rows import JoinRow, restored_row
from qhat_core.state.parts import decode, encode

_REMOVALS: Final = 2000  # that are made together
_PAGE: Final = 250_000  # rows whose codes are read together


def _decode(order: int, value: object) -> tuple[str, JoinRow]:
    id, stored = decode(unsealed(value))
    if stored[0] != order:
        raise DamagedStore("a record is out of place")
    return id, restored_row(stored)


class Disk:
    """One table of rows by order. Ids come in no order, so their index is in memory."""

    def __init__(self, file: File, table: str) -> None:
        self._database, self._table = file.opened(), table
        self._database.execute(f"CREATE TABLE IF NOT EXISTS {table} (place INTEGER PRIMARY KEY, code, data)")
        self._database.execute(f"CREATE INDEX IF NOT EXISTS {table}_codes ON {table} (place, code)")
        self._select = f"SELECT data FROM {table} WHERE place = ?"
        self.index = Index()
        self._removed: list[tuple[int]] = []

    def read_index(self, count: int, digest: int) -> None:
        """Of rows that an earlier process left, whose index had this count and digest."""
        self.index, last = Index(count), -1
        page = f"SELECT place, code FROM {self._table} INDEXED BY {self._table}_codes WHERE place > ? LIMIT {_PAGE}"
        query = f"SELECT group_concat(code), group_concat(place) FROM ({page})"
        while (texts := self._database.execute(query, (last,)).fetchone())[0]:
            try:
                codes, orders = np.fromstring(texts[0], np.int64, sep=","), np.fromstring(texts[1], np.int64, sep=",")
            except ValueError:
                break
            if len(codes) != len(orders) or orders.min() <= last or codes.min() < 0 or codes.max() >> 31:
                break
            self.index.extend(codes, orders)
            last = int(orders[-1])
        if (self.index.count, self.index.digest) != (count, digest):
            raise DamagedStore("its index does not add up")

    def get(self, id: str) -> JoinRow | None:
        for order in self.index.matches(code(id)):
            value = self._database.execute(self._select, (order,)).fetchone()
            found, row = _decode(order, value and value[0])
            if found == id:
                return row
        return None

    def add(self, rows: list[tuple[str, int, bytes]]) -> None:
        """Each is an id, its order and its row as it is stored."""
        records = [(order, code(id), sealed(encode((id, Raw(data))))) for id, order, data in rows]
        for record in records:
            self.index.add(record[1], record[0])
        self.flush()
        self._database.executemany(f"INSERT INTO {self._table} VALUES (?, ?, ?)", records)

    def replace(self, id: str, row: JoinRow) -> None:
        data = sealed(encode((id, row.stored())))
        self._database.execute(f"UPDATE {self._table} SET data = ? WHERE place = ?", (data, row.order))

    def remove(self, id: str, row: JoinRow) -> None:
        self.index.remove(code(id), row.order)
        self._removed.append((row.order,))
        if len(self._removed) >= _REMOVALS:
            self.flush()

    def flush(self) -> None:
        if self._removed:
            self._database.executemany(f"DELETE FROM {self._table} WHERE place = ?", sorted(self._removed))
            self._removed = []

    def page(self, order: int, most: int, backwards: bool = False) -> list[tuple[str, JoinRow]]:
        """The next rows past an order."""
        self.flush()
        way = "< ? ORDER BY place DESC" if backwards else "> ? ORDER BY place"
        found = self._database.execute(
            f"SELECT place, data FROM {self._table} WHERE place {way} LIMIT ?", (order, most)
        )
        return [_decode(place, value) for place, value in found.fetchall()]

    def rows(self, up_to: int) -> Iterator[tuple[str, JoinRow]]:
        """Those up to an order, oldest first. They may change between steps."""
        order = -1
        while page := [each for each in self.page(order, 100) if each[1].order <= up_to]:
            order = page[-1][1].order
            yield from page

"""One of the join's two tables."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice

from qhat_core.join.rows import JoinRow, restored_row
from qhat_core.state.parts import decode, encode

Held = JoinRow | bytes


def unpack(held: Held) -> JoinRow:
    return restored_row(decode(held)) if isinstance(held, bytes) else held


def pack(held: Held) -> bytes:
    return held if isinstance(held, bytes) else encode(held.stored())


class Table:
    """Rows by id, oldest first. This one is in memory; a process may pass one that overflows to disk.

    A `packed` table holds its rows as they are stored, which is smaller and quicker if few are ever read again.
    """

    def __init__(self, packed: bool = False) -> None:
        self.held: OrderedDict[str, Held] = OrderedDict()
        self.length = 0
        self.packed = packed

    def get(self, id: str) -> JoinRow | None:
        return unpack(self.held[id]) if id in self.held else None

    def append(self, id: str, row: JoinRow) -> None:
        """Add an id that is not in the table, as the newest."""
        self.replace(id, row)
        self.length += 1

    def replace(self, id: str, row: JoinRow) -> None:
        """Note a change to a row, which keeps its place."""
        self.held[id] = pack(row) if self.packed else row

    def remove(self, id: str, row: JoinRow) -> None:
        del self.held[id]
        self.length -= 1

    def oldest(self) -> tuple[str, JoinRow]:
        id = next(iter(self.held))
        return id, unpack(self.held[id])

    def remove_oldest(self) -> None:
        self.held.popitem(False)
        self.length -= 1

    def rows(self) -> Iterator[tuple[str, JoinRow]]:
        for id, held in self.held.items():
            yield id, unpack(held)

    def newest(self, count: int) -> list[JoinRow]:
        return [unpack(held) for held in islice(reversed(self.held.values()), count)]

"""The join's tables for a process: they note what changes, and move old rows to disk."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import chain, islice, takewhile
from operator import itemgetter
from typing import Any, Final

from msgspec import defstruct, msgpack

from qhat.store.changes import Changes
from qhat.store.disk import Disk
from qhat.store.file import File
from qhat_core.join.rows import JoinRow
from qhat_core.join.table import Held, Table, pack, unpack
from qhat_core.limits import ENDLESS

MEMORY: Final = 32 << 20  # bytes of rows to hold in memory
_OVERHEAD: Final = 500  # bytes that a row takes besides its outputs and labels
_PACKED_OVERHEAD: Final = 200  # and that a packed one takes besides its bytes
_SPILL: Final = 1000  # rows between looks at the memory in use
_SAMPLE: Final = 500  # rows


_first: Final[Any] = msgpack.Decoder(defstruct("First", [("order", int)], array_like=True)).decode


def _order(held: Held) -> int:
    order: int = _first(held).order if isinstance(held, bytes) else held.order
    return order


def _weight(held: Held) -> int:
    if isinstance(held, bytes):
        return _PACKED_OVERHEAD + len(held)
    size = _OVERHEAD
    for issued in held.answers:
        size += len(issued.output or b"")
    for label in held.labels:
        size += 0 if isinstance(label.value, float | int) else len(str(label.value))
    return size


class SpillingTable(Table):
    """The newest rows are in memory, and all older ones on disk. Labels that come soon never touch the disk.

    Each change is noted in `changes`, if there is one. Two tables can share it, as no id is in both.

    While it overflows it packs its rows, as most are then bound for the disk.
    """

    def __init__(self, file: File, name: str = "waiting", memory: int = MEMORY, packed: bool = False) -> None:
        super().__init__(packed)
        self.changes: Changes | None = None
        self._file, self._name, self._memory = file, name, memory
        self._disk: Disk | None = None
        self._appended = 0
        self._bytes = 0  # of the rows appended since the last look

    def get(self, id: str) -> JoinRow | None:
        if id in self.held:
            return unpack(self.held[id])
        return None if self._disk is None else self._disk.get(id)

    def stored(self, id: str) -> bytes | None:
        """`get`, for a row that is only to be written."""
        held = self.held[id] if id in self.held else self.get(id)
        return None if held is None else pack(held)

    def append(self, id: str, row: JoinRow) -> None:
        self.add(id, self._hold(id, row))

    def add(self, id: str, held: Held) -> None:
        """`append`, with no note of it."""
        self.held[id] = held
        self.length, self._appended, self._bytes = self.length + 1, self._appended + 1, self._bytes + _weight(held)
        if self._appended >= _SPILL or self._bytes > self._memory // 8:
            self._spill(len(self.held) - self._memory * self._appended // self._bytes)
            self._appended = self._bytes = 0

    def _hold(self, id: str, row: JoinRow) -> Held:
        held: Held = pack(row) if self.packed or (self._disk is not None and self._disk.index.count) else row
        if self.changes is not None:
            self.changes.note(id, held)
        return held

    def replace(self, id: str, row: JoinRow) -> None:
        held = self._hold(id, row)
        if id in self.held or self._disk is None:
            self.held[id] = held
        else:
            self._disk.replace(id, row)

    def remove(self, id: str, row: JoinRow) -> None:
        if id in self.held or self._disk is None:
            del self.held[id]
        else:
            self._disk.remove(id, row)
        self._removed(id)

    def _removed(self, id: str) -> None:
        self.length -= 1
        if self.changes is not None:
            self.changes.note(id, None)

    def oldest(self) -> tuple[str, JoinRow]:
        if self._disk is not None and self._disk.index.count:
            return self._disk.page(-1, 1)[0]
        id = next(iter(self.held))
        return id, unpack(self.held[id])

    def remove_oldest(self) -> None:
        if self._disk is not None and self._disk.index.count:
            self.remove(*self.oldest())
        else:
            self._removed(self.held.popitem(False)[0])

    def ids(self, up_to: int) -> Iterator[str]:
        """Every id that is in the table now, up to an order. The table may change between steps."""
        in_memory = [id for id, _ in takewhile(lambda item: _order(item[1]) <= up_to, self.held.items())]
        on_disk = min([up_to, *[_order(held) - 1 for held in islice(self.held.values(), 1)]])
        return chain(map(itemgetter(0), self._disk.rows(on_disk)) if self._disk else (), in_memory)

    def rows(self) -> Iterator[tuple[str, JoinRow]]:
        return chain(self._disk.rows(ENDLESS) if self._disk else (), super().rows())

    def newest(self, count: int) -> list[JoinRow]:
        found = super().newest(count)
        return found + [row for _, row in self._disk.page(ENDLESS, count - len(found), True)] if self._disk else found

    def stored_bytes(self) -> float:
        """A guess, from an even sample of the rows in memory."""
        sample = [
            len(id) + len(pack(held)) for id, held in islice(self.held.items(), 0, None, 1 + len(self.held) // _SAMPLE)
        ]
        return sum(sample) * self.length / len(sample) if sample else 0.0

    def sort(self) -> None:
        """Restore the order, after rows were appended in any."""
        self._spill(len(self.held) if self._disk else 0)
        self.held = OrderedDict(sorted(self.held.items(), key=lambda item: _order(item[1])))

    def _spill(self, count: int) -> None:
        if (count := min(count, len(self.held))) > 0:
            self._disk = self._disk or Disk(self._file, self._name)
            oldest: list[tuple[str, Any]] = [self.held.popitem(False) for _ in range(count)]
            self._disk.add([(id, _order(held), pack(held)) for id, held in oldest])

    def on_disk(self) -> tuple[int, int]:
        """What `resume` needs, once the file has been committed."""
        if self._disk is None:
            return 0, 0
        self._disk.flush()
        return self._disk.index.count, self._disk.index.digest

    def resume(self, count: int, digest: int) -> None:
        """Begin with the rows that are in the file."""
        if count:
            self._disk, self.length = Disk(self._file, self._name), count
            self._disk.read_index(count, digest)


def restore(entries: dict[str, Any], waiting: SpillingTable, settled: SpillingTable) -> None:
    """Apply the rows of a block, each as it is stored."""
    for id, raw in entries.items():
        if (old := settled.get(id)) is not None:
            settled.remove(id, old)
        elif (old := waiting.get(id)) is not None:
            waiting.remove(id, old)
        if (data := bytes(raw)) != b"\xc0":
            (waiting if unpack(data).waits() else settled).add(id, data)

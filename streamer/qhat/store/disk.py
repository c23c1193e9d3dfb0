"""Rows on local disk, in LMDB."""

import os
import tempfile
from collections.abc import Iterator
from itertools import islice
from struct import Struct
from typing import Any

import lmdb
from msgspec import Raw

from qhat.store.index import Index
from qhat_core.errors import SetupError
from qhat_core.join.rows import JoinRow, restored_row
from qhat_core.state.parts import decode, encode

_FLUSH = 20_000  # changes between writes to the file; until then each can take a page of memory
_place = Struct(">Q").pack

DiskError = lmdb.Error


def _decode(data: bytes) -> tuple[str, JoinRow]:
    id, stored = decode(data)
    return id, restored_row(stored)


def cannot_write(error: Exception) -> str:
    return f"cannot write the local store; free some space or change --state-dir ({error})"


def check_folder(folder: str | None) -> None:
    """Find out now, and not when a backlog first needs the disk."""
    try:
        if folder:
            os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SetupError(f"cannot keep the local store in {folder or 'a temporary folder'}: {error.strerror}") from None


class Disk:
    """Rows by order, in a scratch file. Ids come in no order, so their index is in memory.

    The file is unlinked as soon as it is open. So no later process can meet it stale, damaged or from another
    cluster, processes can share a folder, and the space comes back however the process ends.
    """

    def __init__(self, folder: str | None) -> None:
        try:
            if folder:
                os.makedirs(folder, exist_ok=True)
            handle, path = tempfile.mkstemp(prefix="qhat-", dir=folder)
        except OSError as error:
            raise DiskError(str(error)) from None
        try:
            # No writemap: on a full disk that ends in SIGBUS, where a write gives an error.
            self._env = lmdb.open(path, map_size=1 << 40, subdir=False, lock=False, sync=False)
        finally:
            os.close(handle)
            os.unlink(path)
        self._txn: Any = self._env.begin(write=True)
        self._index = Index()
        self._changes, self._last = 0, b""

    def count(self) -> int:
        return self._index.count

    def get(self, id: str) -> JoinRow | None:
        for order in self._index.matches(id):
            found, row = _decode(self._txn.get(_place(order)))
            if found == id:
                return row
        return None

    def add(self, rows: list[tuple[str, int, bytes]]) -> None:
        """Each is an id, its order and its row as it is stored."""
        records = []
        for id, order, data in rows:
            records.append((_place(order), encode((id, Raw(data)))))
            self._index.add(id, order)
        records.sort()
        # Except in a restore, they come after all others, and need no search.
        self._txn.cursor().putmulti(records, append=records[0][0] > self._last)
        self._last = max(self._last, records[-1][0])
        self._changed(len(records))

    def replace(self, id: str, row: JoinRow) -> None:
        self._txn.put(_place(row.order), encode((id, row.stored())))
        self._changed(1)

    def remove(self, id: str, row: JoinRow) -> None:
        self._txn.delete(_place(row.order))
        self._index.remove(id, row.order)
        self._changed(1)

    def after(self, order: int, most: int) -> list[tuple[str, JoinRow]]:
        """The next rows past an order, oldest first."""
        cursor = self._txn.cursor()
        found = cursor.iternext(keys=False) if cursor.set_range(_place(order + 1)) else iter(())
        return [_decode(value) for value in islice(found, most)]

    def ids(self, up_to: int) -> Iterator[str]:
        """The ids up to an order. The rows may change between steps."""
        order = -1
        while page := [(id, row.order) for id, row in self.after(order, 100) if row.order <= up_to]:
            yield from [id for id, _ in page]
            order = page[-1][1]

    def _changed(self, count: int) -> None:
        self._changes += count
        if self._changes >= _FLUSH:
            self._txn.commit()
            self._txn, self._changes = self._env.begin(write=True), 0

    def close(self) -> None:
        self._env.close()

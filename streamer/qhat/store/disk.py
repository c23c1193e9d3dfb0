"""Entries on local disk, in LMDB."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice

import lmdb
import msgspec

from qhat_core.errors import SetupError
from qhat_core.join import Entry

_FLUSH = 20_000  # changes between writes to the file; until then they take a page of memory each
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Entry).decode

DiskError = lmdb.Error


def check_folder(folder: str | None) -> None:
    """Find out now, and not when a backlog first needs the disk."""
    try:
        if folder:
            os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SetupError(f"cannot keep the local store in {folder or 'a temporary folder'}: {error.strerror}") from None


def _place(entry: Entry) -> bytes:
    return entry.order.to_bytes(8)


class Disk:
    """Entries by id and by order, in a scratch file.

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
            self._env = lmdb.open(
                path, map_size=1 << 40, subdir=False, lock=False, sync=False, readahead=False, max_dbs=2
            )
        finally:
            os.close(handle)
            os.unlink(path)
        self._ids, self._order = self._env.open_db(b"ids"), self._env.open_db(b"order")
        self._txn = self._env.begin(self._ids, write=True)
        self._changes = 0
        self.count = 0

    def get(self, id: str) -> Entry | None:
        found = self._txn.get(id.encode())
        return None if found is None else _decode(found)

    def add(self, entries: Iterable[tuple[str, Entry]]) -> None:
        rows = [(id.encode(), entry) for id, entry in entries]
        self._txn.cursor(self._order).putmulti([(_place(entry), id) for id, entry in rows])
        self._txn.cursor().putmulti([(id, _encode(entry)) for id, entry in rows])
        self.count += len(rows)
        self._changed(len(rows))

    def replace(self, id: str, entry: Entry) -> None:
        self._txn.put(id.encode(), _encode(entry))
        self._changed(1)

    def remove(self, id: str, entry: Entry) -> None:
        self._txn.delete(id.encode())
        self._txn.delete(_place(entry), db=self._order)
        self.count -= 1
        self._changed(1)

    def after(self, order: int, most: int) -> list[tuple[int, str]]:
        """The next ids past an order, oldest first."""
        cursor = self._txn.cursor(self._order)
        found = cursor.iternext() if cursor.set_range((order + 1).to_bytes(8)) else iter(())
        return [(int.from_bytes(place), bytes(id).decode()) for place, id in islice(found, most)]

    def ids(self, up_to: int) -> Iterator[str]:
        """The ids up to an order. The entries may change between steps."""
        order = -1
        while page := [row for row in self.after(order, 1000) if row[0] <= up_to]:
            yield from (id for _, id in page)
            order = page[-1][0]

    def _changed(self, count: int) -> None:
        self._changes += count
        if self._changes >= _FLUSH:
            self._txn.commit()
            self._txn, self._changes = self._env.begin(self._ids, write=True), 0

    def close(self) -> None:
        self._env.close()

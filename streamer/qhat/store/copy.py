"""The rest of a journal, saved beside its rows on disk, so that a restart reads only the end of the state topic."""

from collections.abc import Iterable, Iterator
from sqlite3 import Connection

from msgspec import Struct, msgpack

from qhat.store.file import DamagedStore, File, sealed, unsealed
from qhat_core.state.parts import VERSION, encode


class Bookmark(Struct):
    """A record of the state topic."""

    topic: str  # its id
    offset: int
    checksum: int  # of its value


class Head(Struct):
    last: Bookmark  # of the records that it holds
    number: int  # of the next
    on_disk: list[tuple[int, int]]  # for each table
    blocks: int = 0
    version: int = VERSION


def save(file: File, head: Head, blocks: Iterable[bytes]) -> None:
    """`blocks` hold all that is in memory."""
    database = file.opened()
    database.execute("CREATE TABLE IF NOT EXISTS copy (place INTEGER PRIMARY KEY, data)")
    database.execute("DELETE FROM copy")
    for head.blocks, block in enumerate(blocks, 1):
        database.execute("INSERT INTO copy VALUES (?, ?)", (head.blocks, sealed(block)))
    database.execute("INSERT INTO copy VALUES (0, ?)", (sealed(encode(head)),))
    file.commit()
    file.keep = any(count for count, _ in head.on_disk)  # without those, the topic is soon read


def _read(database: Connection, place: int) -> bytes:
    if (row := database.execute("SELECT data FROM copy WHERE place = ?", (place,)).fetchone()) is None:
        raise DamagedStore("a record is missing")
    return unsealed(row[0])


def find(file: File) -> Head | None:
    database = file.reopen()
    if database is None or not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'copy'").fetchone():
        return None
    head = msgpack.decode(_read(database, 0), type=Head)
    return head if head.version == VERSION else None


def blocks_of(file: File, head: Head) -> Iterator[bytes]:
    return (_read(file.opened(), place) for place in range(1, head.blocks + 1))

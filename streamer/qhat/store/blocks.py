"""The records of the state topic. `docs/state.md` describes them."""

import zlib
from collections.abc import Iterator
from struct import Struct as Packed
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from qhat_core.errors import SetupError
from qhat_core.state.parts import VERSION, Key, encode

_PIECE = 512 * 1024  # so that a record fits Kafka's default limit
_MAGIC = b"qhat"
_HEADER = Packed(">4sH?QQQI")


class DamagedState(Exception):
    """The state topic does not hold what qhat wrote."""


class Cursor(Struct):
    """How far one topic has been read."""

    id: str
    offsets: dict[int, int]
    times: dict[int, float] = field(default_factory=dict)


class Log(Struct):
    """The journal's account of itself."""

    first: int = 0  # the oldest record that is still needed
    start: int = 0  # an offset at or before that record
    buried: int = 0  # the records before this one have their tombstones
    size: int = 0  # bytes from `first` on
    entry_size: float = 0.0  # the mean, as judged at the last sweep


class Block(Struct):
    """What one transaction changed. None deletes."""

    shards: int
    cursors: dict[str, Cursor]
    log: Log
    parts: dict[Key, bytes | None]
    entries: dict[str, msgspec.Raw]  # the rows of the join


class Brief(Struct, array_like=True):
    """In place of a block: events to run on the state, and the topic, partition, offset and time of each that moved."""

    runs: list[bytes]
    moved: list[tuple[str, int, int, float]]


class Piece(NamedTuple):
    last: bool  # of its block
    number: int
    first: int
    start: int
    data: bytes


def key(number: int) -> bytes:
    return b"%d" % number


def write_block(
    shards: int, cursors: dict[str, Cursor], log: Log, parts: dict[Key, bytes | None], entries: Any
) -> bytes:
    """The entries have been encoded already."""
    return encode(Block(shards, cursors, log, parts, entries))


def cut(data: bytes, number: int, log: Log) -> Iterator[tuple[bytes, bytes]]:
    """An encoded block as keys and values, numbered from `number`."""
    for low in range(0, len(data), _PIECE):
        piece = data[low : low + _PIECE]
        header = _HEADER.pack(
            _MAGIC, VERSION, low + _PIECE >= len(data), number, log.first, log.start, zlib.crc32(piece)
        )
        yield key(number), header + piece
        number += 1


def read_piece(value: bytes) -> Piece:
    version = int.from_bytes(value[4:6])
    if value.startswith(_MAGIC) and version > VERSION:
        raise SetupError(
            f"the stored state has format {version}, from a newer qhat, and this one reads up to {VERSION}; "
            "run the newer release, as the state has been left untouched"
        )
    if not value.startswith(_MAGIC) or len(value) < _HEADER.size:
        raise DamagedState("it holds a record that qhat did not write")
    _, _, last, number, first, start, checksum = _HEADER.unpack_from(value)
    if zlib.crc32(data := value[_HEADER.size :]) != checksum:
        raise DamagedState(f"record {number} fails its checksum")
    return Piece(last, number, first, start, data)


def read_block(data: bytes) -> Block | Brief:
    try:
        if data.startswith(b"\x92"):  # an array of two
            return msgspec.msgpack.decode(data, type=Brief)
        return msgspec.msgpack.decode(data, type=Block)
    except msgspec.DecodeError as error:
        raise DamagedState(f"a block cannot be read: {error}") from None

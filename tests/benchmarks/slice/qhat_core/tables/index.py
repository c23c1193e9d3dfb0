"""Finding a table's row by a key, and keeping a name for each row."""

from hashlib import blake2b
from typing import Any

import numpy as np

from qhat_core.tables import Row, append, array, fill, kernel, move, record, resize, rows, table_of, zero
from qhat_core.tables.access import wrap

MISSING = -1
_END = 0xFF  # of each name, as no UTF-8 has this byte
_SPREAD = 0x2545F4914F6CDD1D  # an odd number whose multiples scatter well

INDEX = record(
    keys=table_of("i8"),  # of each row
    names=table_of("u1"),
    derived={"slots": table_of("i4")},  # open addressing: a row's number plus 1, or 0
)


def key_of(text: str) -> int:
    """A key for a name, which is the same in every process."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


@kernel
def mix(key: int, more: int) -> int:
    """A key for two things together."""
    product = wrap((key ^ more) * _SPREAD)
    return product ^ (product >> 29)


@kernel
def _probe(index: Row, key: int) -> int:
    """The slot that has this key, or the free one where it would go."""
    slots = rows(index.slots)
    keys = rows(index.keys)
    mask = len(slots) - 1
    slot = (wrap(key * _SPREAD) >> 32) & mask
    while slots[slot] and keys[slots[slot] - 1] != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def _spread_out(index: Row) -> None:
    size = 8
    while size < 3 * index.keys.length:
        size *= 2
    resize(index.slots, size)
    slots = rows(index.slots)
    zero(index.slots.address, 4 * size)
    for number in range(index.keys.length):
        slots[_probe(index, rows(index.keys)[number])] = number + 1


@kernel
def find(index: Row, key: int) -> int:
    """The number of the row that has this key, or `MISSING`."""
    if index.slots.length <= 2 * index.keys.length:
        _spread_out(index)
    return int(rows(index.slots)[_probe(index, key)]) - 1


@kernel
def insert(index: Row, key: int, name: int, size: int) -> int:
    """Number a key that `find` has just missed. Its name is so many bytes at an address."""
    number = append(index.keys)
    rows(index.keys)[number] = key
    rows(index.slots)[_probe(index, key)] = number + 1
    start = append(index.names, size + 1)
    move(index.names.address + start, name, size)
    rows(index.names)[start + size] = _END
    return number


def names(index: Row) -> list[str]:
    """Of each row."""
    return [each.decode() for each in array(index.names).tobytes().split(bytes([_END]))[:-1]]


def refill(index: Row, keys: Any, given: list[str]) -> None:
    """Put these keys and names in place of the index's own."""
    fill(index.keys, keys)
    fill(index.names, np.frombuffer(b"".join(each.encode() + bytes([_END]) for each in given), np.uint8))
    index.slots.length = 0


def keep(index: Row, table: Row, kept: Any) -> None:
    """Drop rows from a table and its index, given the numbers of those that stay."""
    every = names(index)
    refill(index, array(index.keys)[kept], [every[number] for number in kept])
    fill(table, array(table)[kept])

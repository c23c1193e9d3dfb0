"""The memory of tables. numpy owns it, and a `State` gives it back when it is dropped."""

import ctypes
import weakref
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from qhat_core.tables.access import address_of, at, code_of, move, size_of, zero
from qhat_core.tables.declaring import ROW_TYPES, Row, row_code, structure, table_of
from qhat_core.tables.kernels import kernel, outside

_ANY_TABLE = table_of("u1")
_ARRAYS: dict[int, Any] = {}  # the bytes of each table, by their address


class Nested(NamedTuple):
    """A table within a record, however deep."""

    path: str
    offset: int
    kind: np.dtype[Any]
    is_stored: bool


@cache
def tables_in(kind: np.dtype[Any]) -> list[Nested]:
    if row_code(kind.names):
        return [Nested("", 0, kind, True)] if "address" in (kind.names or ()) else []
    found = []
    derived = (kind.metadata or {}).get("derived", ())
    for name, (field, offset, *_) in (kind.fields or {}).items():
        for inner in tables_in(field):
            is_stored = inner.is_stored and name not in derived
            found.append(Nested(f".{name}{inner.path}", offset + inner.offset, inner.kind, is_stored))
    return found


@outside
def _grow(address: int, code: int, length: int) -> None:
    table = at(address, _ANY_TABLE)
    size = ROW_TYPES[code].itemsize
    capacity = max(length, table.capacity * 3 // 2)
    grown = np.empty(-(-capacity * size // 8), np.int64)
    start = grown.ctypes.data
    move(start, table.address, table.length * size)
    _ARRAYS[start] = grown
    _ARRAYS.pop(table.address, None)
    table.address = start
    table.capacity = capacity


@kernel
def reserve(table: Row, length: int) -> None:
    """Make room for so many rows, so that the table does not move until it has more."""
    if length > table.capacity:
        _grow(address_of(table), code_of(table), length)


@kernel
def resize(table: Row, length: int) -> None:
    """Give a table so many rows. New rows hold anything."""
    reserve(table, length)
    table.length = length


@kernel
def append(table: Row, count: int = 1) -> int:
    """Add rows of zeros, and return the index of the first."""
    first = table.length
    reserve(table, first + count)
    table.length = first + count
    zero(table.address + first * size_of(table), count * size_of(table))
    return int(first)


def array(table: Row) -> Any:
    """A table's rows for numpy. Writing to them changes the table, until it next grows."""
    if not table.length:
        return np.zeros(0, table.row_type)
    return np.frombuffer(_ARRAYS[table.address], table.row_type, table.length)


def fill(table: Row, values: Any) -> None:
    """Put these rows, which hold no tables, in place of a table's own."""
    given = np.ascontiguousarray(values, table.row_type)
    table.length = 0
    reserve(table, len(given))
    move(table.address, given.ctypes.data, given.nbytes)
    table.length = len(given)


def clear(row: Row) -> None:
    """Give back the memory of a record's tables, and set all its fields to 0."""
    _free(ctypes.addressof(row), row.dtype)
    zero(ctypes.addressof(row), ctypes.sizeof(row))


def _free(address: int, kind: np.dtype[Any]) -> None:
    for nested in tables_in(kind):
        table = at(address + nested.offset, nested.kind)
        if tables_in(table.row_type):
            for index in range(table.length):
                _free(table.address + index * table.row_type.itemsize, table.row_type)
        _ARRAYS.pop(table.address, None)


class State:
    """A record of zeros, which owns its tables. Views of it are valid only while this object lives."""

    def __init__(self, kind: np.dtype[Any]) -> None:
        self.row: Row = structure(kind)()
        self.address = ctypes.addressof(self.row)
        weakref.finalize(self, clear, self.row).atexit = False

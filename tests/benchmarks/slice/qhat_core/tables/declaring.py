"""Declaring records and tables. A declaration is a numpy dtype, and is also the stored form."""

import ctypes
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any
from zlib import crc32

import numpy as np

Row = Any  # one record. Writing a field writes to the state.
Rows = Any  # an array of records or of numbers

ROW_TYPES: dict[int, np.dtype[Any]] = {}  # of tables and spans, by a checksum of their fields
_MARK = "of_"


def record(derived: Mapping[str, Any] = {}, **fields: Any) -> np.dtype[Any]:
    """Each field is a dtype, or a dtype and a count. The `derived` ones are not stored, and are 0 after a load."""
    every = {**fields, **derived}
    listed = [(name, *kind) if isinstance(kind, tuple) else (name, kind) for name, kind in every.items()]
    return np.dtype(listed, align=True, metadata={"derived": tuple(derived)})


def table_of(row: Any) -> np.dtype[Any]:
    """A field that holds any number of rows, in memory of their own."""
    return record(length="i8", **_mark(row), derived={"address": "i8", "capacity": "i8"})


def span_of(row: Any) -> np.dtype[Any]:
    """A field of a block, for some rows that lie after the block's own fields. `start` counts bytes from there."""
    return record(start="i4", length="i4", **_mark(row))


def _mark(row: Any) -> dict[str, Any]:
    """A field that takes no room, and whose name says what the rows are."""
    kind = np.dtype(row)
    code = crc32(str(kind.descr).encode())
    ROW_TYPES[code] = kind
    return {f"{_MARK}{code}": ("u1", 0)}


def row_code(names: Iterable[str] | None) -> int:
    """The key in `ROW_TYPES` for a table or span with these fields. 0 for any other record."""
    return next((int(name.removeprefix(_MARK)) for name in names or () if name.startswith(_MARK)), 0)


@cache
def structure(kind: np.dtype[Any]) -> Any:
    """The ctypes type through which Python reads the fields, as plain numbers."""
    if kind.subdtype is not None:
        return structure(kind.base) * kind.shape[0]
    if kind.names is None:
        return np.ctypeslib.as_ctypes_type(kind)
    code = row_code(kind.names)
    fields = [(name, structure(kind[name])) for name in kind.names]
    members = {"_fields_": fields, "dtype": kind, "code": code, "row_type": ROW_TYPES.get(code)}
    return type("Record", (ctypes.Structure,), members)

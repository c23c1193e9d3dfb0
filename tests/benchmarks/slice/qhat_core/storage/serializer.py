"""The one serializer. A record and its tables become named arrays, each with its fields' names and types.

A field that the reader does not declare is passed over, and one that was not stored is 0. So a later format can add
fields, and needs a migration only to change what one means.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from msgspec import msgpack

from qhat_core.tables import Row, address_of, append, array, at, clear
from qhat_core.tables.declaring import row_code
from qhat_core.tables.memory import tables_in


@cache
def _stored(kind: np.dtype[Any]) -> np.dtype[Any]:
    """The fields that are kept, with no padding. A table is kept apart from its record."""
    if kind.names is None:
        return kind
    derived = (kind.metadata or {}).get("derived", ())
    names = [name for name in kind.names if name not in derived and not row_code(kind[name].names)]
    return np.dtype([(name, _stored(kind[name])) for name in names])


def _assign(target: Any, source: Any) -> None:
    """Copy the fields that both have."""
    if target.dtype.names is None:
        target[...] = source
        return
    for name in set(target.dtype.names).intersection(source.dtype.names):
        _assign(target[name], source[name])


def _itself(row: Row) -> Any:
    return np.frombuffer(row, row.dtype)


def _tables(row: Row, path: str) -> Iterator[tuple[str, Row]]:
    """Each stored table of a record, and then the tables of its rows."""
    for nested in tables_in(row.dtype):
        if nested.is_stored:
            table = at(address_of(row) + nested.offset, nested.kind)
            yield path + nested.path, table
            for index in range(table.length if tables_in(table.row_type) else 0):
                inner = at(table.address + index * table.row_type.itemsize, table.row_type)
                yield from _tables(inner, f"{path}{nested.path}[{index}]")


def _packed(values: Any) -> bytes:
    packed = np.zeros(len(values), _stored(values.dtype))
    _assign(packed, values)
    return msgpack.encode((np.lib.format.dtype_to_descr(packed.dtype), len(packed), packed.tobytes()))


def _dtype(described: Any) -> np.dtype[Any]:
    if isinstance(described, str):
        return np.dtype(described)
    return np.dtype([(name, _dtype(kind), *map(tuple, shape)) for name, kind, *shape in described])


def _unpacked(data: bytes) -> Any:
    described, length, values = msgpack.decode(data)
    return np.ndarray(length, _dtype(described), values)


def dump(row: Row) -> dict[str, bytes]:
    """A record under the empty name, and each of its tables that has rows under the path to it."""
    tables = {path: _packed(array(table)) for path, table in _tables(row, "") if table.length}
    return {"": _packed(_itself(row)), **tables}


def load(row: Row, stored: dict[str, bytes]) -> None:
    """Put what `dump` gave in place of all that a record holds."""
    clear(row)
    _assign(_itself(row), _unpacked(stored[""]))
    for path, table in _tables(row, ""):
        if path in stored:
            values = _unpacked(stored[path])
            append(table, len(values))
            _assign(array(table), values)

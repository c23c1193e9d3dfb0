"""Reaching records and rows by address. Each function works both in Python and in a kernel."""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from qhat_core.tables.declaring import ROW_TYPES, Row, Rows, row_code, structure
from qhat_core.tables.kernels import builtin

_INTEGER = ir.IntType(64)


def _lower_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (kind,), (value,) = signature.args, values
    pointer = value if isinstance(kind, types.Record) else context.make_array(kind)(context, builder, value).data
    return builder.ptrtoint(pointer, _INTEGER)


@builtin(lambda thing: types.int64, _lower_address)
def address_of(thing: Any) -> int:
    """Of a record, some rows or some bytes."""
    if isinstance(thing, bytes):
        return ctypes.cast(thing, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
    return ctypes.addressof(thing)


def _lower_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.inttoptr(values[0], context.get_value_type(signature.return_type))


@builtin(lambda address, kind: kind.dtype, _lower_at)
def at(address: int, kind: np.dtype[Any]) -> Row:
    """The record at an address."""
    return structure(kind).from_address(address)


def _array_type(row: Any) -> Any:
    return types.Array(row, 1, "C")


def _row_type(field: Any) -> Any:
    return from_dtype(ROW_TYPES[row_code(field.fields)])


def _read(context: Any, builder: Any, kind: Any, value: Any, name: str) -> Any:
    number = context.get_getattr(kind, name)(context, builder, kind, value, name)
    return context.cast(builder, number, kind.typeof(name), types.int64)


def _array(context: Any, builder: Any, kind: Any, address: Any, length: Any) -> Any:
    made = context.make_array(kind)(context, builder)
    size = _INTEGER(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    data = builder.inttoptr(address, made.data.type)
    context.populate_array(made, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None)
    return made._getvalue()


def _lower_rows_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    length = context.cast(builder, values[1], signature.args[1], types.int64)
    return _array(context, builder, signature.return_type, values[0], length)


@builtin(lambda address, length, kind: _array_type(kind.dtype), _lower_rows_at)
def rows_at(address: int, length: int, kind: np.dtype[Any]) -> Rows:
    """So many rows, from an address on."""
    return (structure(kind) * length).from_address(address)


def _lower_rows(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, length = (_read(context, builder, signature.args[0], values[0], name) for name in ("address", "length"))
    return _array(context, builder, signature.return_type, address, length)


@builtin(lambda table: _array_type(_row_type(table)), _lower_rows)
def rows(table: Row) -> Rows:
    """The rows of a table, until it next grows."""
    return rows_at(table.address, table.length, table.row_type)


def _lower_part(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start, length = (_read(context, builder, signature.args[1], values[1], name) for name in ("start", "length"))
    end = builder.add(builder.ptrtoint(values[0], _INTEGER), _INTEGER(signature.args[0].size))
    return _array(context, builder, signature.return_type, builder.add(end, start), length)


@builtin(lambda block, span: _array_type(_row_type(span)), _lower_part)
def part(block: Row, span: Row) -> Rows:
    """The rows of one of a block's spans."""
    return rows_at(ctypes.addressof(block) + ctypes.sizeof(block) + span.start, span.length, span.row_type)


def _lower_size(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (kind,) = signature.args
    return _INTEGER(ROW_TYPES[code].itemsize if (code := row_code(kind.fields)) else kind.size)


@builtin(lambda thing: types.int64, _lower_size)
def size_of(thing: Row) -> int:
    """The bytes of a record, or of one row of a table or span."""
    return int(thing.row_type.itemsize) if thing.code else ctypes.sizeof(thing)


@builtin(lambda table: types.int64, lambda _, __, signature, ___: _INTEGER(row_code(signature.args[0].fields)))
def code_of(table: Row) -> int:
    """The key of a table's rows in `ROW_TYPES`."""
    return int(table.code)


def _lower_move(context: Any, builder: Any, signature: Any, values: Any) -> None:
    target, source = (builder.inttoptr(each, cgutils.voidptr_t) for each in values[:2])
    cgutils.raw_memmove(builder, target, source, context.cast(builder, values[2], signature.args[2], types.int64), 1)
    return context.get_dummy_value()  # type: ignore[no-any-return]


@builtin(lambda target, source, size: types.void, _lower_move)
def move(target: int, source: int, size: int) -> None:
    """Copy bytes from one address to another. They may overlap."""
    ctypes.memmove(target, source, size)


def _lower_copy(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    cgutils.raw_memcpy(builder, values[0], values[1], _INTEGER(signature.args[0].size), 1)
    return context.get_dummy_value()


@builtin(lambda target, source: types.void, _lower_copy)
def copy_record(target: Row, source: Row) -> None:
    """Of records that hold no table."""
    ctypes.memmove(ctypes.addressof(target), ctypes.addressof(source), ctypes.sizeof(target))


def _lower_zero(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    size = context.cast(builder, values[1], signature.args[1], types.int64)
    cgutils.memset(builder, builder.inttoptr(values[0], cgutils.voidptr_t), size, 0)
    return context.get_dummy_value()


@builtin(lambda address, size: types.void, _lower_zero)
def zero(address: int, size: int) -> None:
    """Set so many bytes to 0."""
    ctypes.memset(address, 0, size)


@builtin(lambda number: types.int64, lambda _, __, ___, values: values[0])
def wrap(number: int) -> int:
    """A whole number as 64 bits hold it, which in a kernel it is already."""
    return (number + 2**63) % 2**64 - 2**63


@builtin(lambda number: types.int64, lambda _, builder, __, values: builder.bitcast(values[0], _INTEGER))
def bits_of(number: float) -> int:
    """The 64 bits of a float, to make a key of."""
    return int(np.float64(number).view(np.int64))

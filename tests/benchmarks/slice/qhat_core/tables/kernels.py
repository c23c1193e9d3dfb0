"""Compiling kernels, and calling Python from them."""

import ctypes
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import lower_builtin, register_jitable, type_callable

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts, which would cost more than their arithmetic.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_ARGUMENTS = {int: types.int64, float: types.float64, bytes: types.Bytes(types.uint8, 1, "C", readonly=True)}

ENTRIES: list[tuple[Any, tuple[Any, ...]]] = []  # each with the types of its arguments, for a process to compile


def kernel(function: F) -> F:
    """Compile a function as part of the kernels that call it. Called from Python, it runs as Python."""
    return cast(F, register_jitable(**_OPTIONS, no_cfunc_wrapper=True)(function))


def entry(function: F) -> F:
    """A kernel that Python calls at full speed. It takes only numbers and bytes, and so records by their address."""
    compiled = njit(**_OPTIONS, no_cfunc_wrapper=True)(function)
    kinds = [kind for name, kind in function.__annotations__.items() if name != "return"]
    ENTRIES.append((compiled, tuple(_ARGUMENTS[kind] for kind in kinds)))
    return cast(F, compiled)


def builtin(result: Callable[..., Any], lower: Callable[..., Any]) -> Callable[[F], F]:
    """Give a Python function a twin for kernels. `result` finds its type from its arguments', and `lower` emits it."""

    def register(function: F) -> F:
        type_callable(function)(lambda _: result)
        lower_builtin(function, types.VarArg(types.Any))(lower)
        return function

    return register


def outside(function: Callable[..., Any]) -> Callable[..., int]:
    """Let kernels call a Python function, which returns a whole number or nothing, and can raise.

    A record with the field `owner` arrives as the object whose `id` that holds. Any other arrives as its address.
    """
    symbol = f"{function.__module__}.{function.__qualname__}"

    def from_kernel(*arguments: Any) -> int:
        return int(function(*arguments) or 0)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        boxes = [_boxed(context, builder, python, *each) for each in zip(signature.args, values, strict=True)]
        callee = builder.module.globals.get(symbol) or ir.GlobalVariable(builder.module, ir.IntType(8), symbol)
        returned = python.call_function_objargs(callee, boxes)
        for box in boxes:
            python.decref(box)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, returned)):
            context.call_conv.return_exc(builder)
        number = python.long_as_longlong(returned)
        python.decref(returned)
        return number

    @builtin(lambda a, b=None, c=None, d=None, e=None: types.int64, lower)
    @wraps(function)
    def from_python(*arguments: Any) -> int:
        return from_kernel(*map(_as_given_outside, arguments))

    binding.add_symbol(symbol, id(from_kernel))
    return from_python


def _boxed(context: Any, builder: Any, python: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Float):
        return python.float_from_double(context.cast(builder, value, kind, types.float64))
    if not isinstance(kind, types.Record):
        return python.long_from_longlong(context.cast(builder, value, kind, types.int64))
    if "owner" not in kind.fields:
        return python.long_from_longlong(builder.ptrtoint(value, ir.IntType(64)))
    owner = builder.load(cgutils.get_record_member(builder, value, kind.offset("owner"), python.pyobj))
    python.incref(owner)
    return owner


def _as_given_outside(value: Any) -> Any:
    if not isinstance(value, ctypes.Structure):
        return value
    return ctypes.cast(value.owner, ctypes.py_object).value if hasattr(value, "owner") else ctypes.addressof(value)

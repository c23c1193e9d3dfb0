"""A number per class: reading it from a list or a map, checking it, and packing it."""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qhat_core import limits
from qhat_core.classes import Classes
from qhat_core.errors import Reason, Rejected, show
from qhat_core.values import name, number

ROUND_OFF = 1e-4  # how far a single probability may lie outside 0..1
_PLAIN = frozenset((float, int))
Names = tuple[Any, ...] | None  # the keys of a map; None for a list


def split(given: Any, field: str) -> tuple[Names, list[float]]:
    """The class names and the finite numbers of a map or list."""
    if isinstance(given, dict | Mapping):
        names, values = tuple(given), list(given.values())
    elif isinstance(given, list | tuple):
        names, values = None, list(given)
    elif isinstance(given, np.ndarray) and given.ndim == 1:
        names, values = None, given.tolist()
    else:
        raise Rejected(Reason.BAD_OUTPUT, f"{field} must be a list or a map of numbers, not {show(given)}")
    if len(values) > limits.CLASSES:
        raise Rejected(Reason.TOO_MANY_CLASSES, f"{field} has more than the limit of {limits.CLASSES:,} classes")
    if not values:
        raise Rejected(Reason.BAD_OUTPUT, f"{field} is empty")
    try:
        plain = _PLAIN.issuperset(map(type, values)) and abs(sum(values)) <= limits.MAGNITUDE
    except OverflowError:
        plain = False
    return names, values if plain else [number(value, f"each of {field}") for value in values]


def check_range(values: list[float]) -> None:
    low, high = min(values), max(values)
    if low >= -ROUND_OFF and high <= 1 + ROUND_OFF:
        return
    if low >= 0 and high <= 100 and abs(sum(values) - 100) <= 2:
        raise Rejected(Reason.BAD_OUTPUT, f"probs {show(values)} look like percentages; divide them by 100")
    raise Rejected(Reason.BAD_OUTPUT, f"probs {show(values)} look like logits; probabilities lie between 0 and 1")


def check_total(values: list[float], partial: bool) -> None:
    """Allow for rounding to two decimals. A `partial` map may leave classes out, as a top five does."""
    total, slack = sum(values), min(0.1, 0.01 + 0.005 * len(values))
    if total > 1 + slack or total <= 0 or (total < 1 - slack and not partial):
        raise Rejected(Reason.BAD_OUTPUT, f"probs must add up to 1, but {show(values)} add up to {total:.4g}")


class Packer:
    """Packs a vector in the order of the model's classes, so that the order of a map's keys never matters.

    The bytes are the values; then, unless they are those of the first classes, a 16-bit number for each class;
    then one byte that says which of the two it is.
    """

    def __init__(self, classes: Classes, listed: tuple[str, ...]) -> None:
        self._classes = classes
        self._listed = listed
        self._shape: Names | int = None  # the last event's keys or length, which the next most likely shares
        self._order: list[int] | None = None
        self._tail = b""

    def pack(self, names: Names, values: list[float]) -> bytes:
        shape = len(values) if names is None else names
        if shape != self._shape:
            self._lay_out(self._list_names(len(values)) if names is None else self._map_names(names))
            self._shape = shape
        if self._order is not None:
            values = [values[i] for i in self._order]
        return array("d", values).tobytes() + self._tail

    def _list_names(self, count: int) -> Sequence[str]:
        names = self._listed or [str(i) for i in range(count)]
        known = self._listed or self._classes.names or names
        if len(known) != count:
            raise Rejected(Reason.BAD_OUTPUT, f"the list has {count} values, but the model has {len(known)} classes")
        if not self._listed and set(known) != set(names):
            raise Rejected(Reason.BAD_OUTPUT, "this model's classes have names; set classes to give a list's order")
        self._classes.extend(names)
        return names

    def _map_names(self, keys: tuple[Any, ...]) -> Sequence[str]:
        names = [name(key, "a class name", Reason.BAD_OUTPUT) for key in keys]
        if len(set(names)) < len(names):
            raise Rejected(Reason.BAD_OUTPUT, f"the map names a class twice: {show(keys)}")
        self._classes.extend(sorted(names))
        return names

    def _lay_out(self, names: Sequence[str]) -> None:
        numbers = [self._classes.index[name] for name in names]
        order = sorted(range(len(names)), key=numbers.__getitem__)
        self._order = None if order == list(range(len(names))) else order
        self._tail = b"\0" if max(numbers) < len(names) else array("H", sorted(numbers)).tobytes() + b"\1"


def unpack(output: bytes) -> tuple[Sequence[int], Sequence[float]]:
    """The class numbers, ascending, and their values."""
    if output[-1] == 0:
        values = array("d", output[:-1])
        return range(len(values)), values
    end = len(output) // 10 * 8
    return array("H", output[end:-1]), array("d", output[:end])

"""A number per class: reading it from a list or a map, checking it, and packing it."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qhat_core import limits
from qhat_core.classes import Classes
from qhat_core.errors import Reason, Rejected, show
from qhat_core.scores import floats
from qhat_core.values import name, number

ROUND_OFF = 1e-4  # how far a single probability may lie outside 0..1
_MAGNITUDE, _CLASSES = limits.MAGNITUDE, limits.CLASSES
_SPARSE, _NARROW, _REST = 1, 2, 4
LEFT_OUT = 0.001  # how far above every real score is that of a label which no set can hold
Names = tuple[Any, ...] | None  # the keys of a map; None for a list


def split(given: Any, field: str) -> tuple[Names, list[float]]:
    """The class names and the finite numbers of a map or list."""
    names: Names = None
    if type(given) is list:
        values = given
        if given and isinstance(given[0], dict):  # as Hugging Face pipelines give
            names, values = _labelled(given, field)
    elif isinstance(given, (dict, Mapping)):
        names, values = tuple(given), list(given.values())
    elif isinstance(given, np.ndarray) and given.ndim and given.size == given.shape[-1]:
        values = given.ravel().tolist()
    elif isinstance(given, list | tuple):
        values = list(given)
    elif hasattr(given, "index") and hasattr(given, "tolist"):  # a row of a data frame
        names, values = class_names(given.index), given.tolist()
    else:
        raise Rejected(Reason.BAD_OUTPUT, f"{field} must be a list or a map of numbers, not {show(given)}")
    if len(values) > _CLASSES:
        raise Rejected(Reason.TOO_MANY_CLASSES, f"{field} has more than the limit of {limits.CLASSES:,} classes")
    if not values:
        raise Rejected(Reason.BAD_OUTPUT, f"{field} is empty")
    return names, values if _plain(values) else [number(value, f"each of {field}") for value in values]


def class_names(headings: Iterable[Any]) -> Names:
    """The classes that a data frame's headings name. None if they only count from 0, as they do by default."""
    names = tuple(headings)
    return None if [str(each) for each in names] == [str(i) for i in range(len(names))] else names


def _labelled(given: list[Any], field: str) -> tuple[Names, list[Any]]:
    if not all(isinstance(each, dict) and isinstance(each.get("label"), str | int) for each in given):
        raise Rejected(Reason.BAD_OUTPUT, f"each of {field} must have a label and a score, not {show(given)}")
    return tuple(each["label"] for each in given), [each.get("score") for each in given]


def _plain(values: list[Any]) -> bool:
    for value in values:
        if type(value) is float:
            real = value
            if not abs(real) <= _MAGNITUDE:
                return False
        elif type(value) is not int or not 0 <= value <= 1:
            return False
    return True


def check_range(values: list[float]) -> None:
    low, high = min(values), max(values)
    if low >= -ROUND_OFF and high <= 1 + ROUND_OFF:
        return
    if low >= 0 and high <= 100 and abs(sum(values) - 100) <= 2:
        raise Rejected(Reason.BAD_OUTPUT, f"probs {show(values)} look like percentages; divide them by 100")
    raise Rejected(Reason.BAD_OUTPUT, f"probs {show(values)} look like logits; send those as logits, not as probs")


def check_distribution(values: list[float], partial: bool) -> None:
    """Allow for rounding to two decimals. A `partial` map may leave classes out, as a top five does."""
    total = least = 0.0
    for value in values:
        total, least = total + value, min(least, value)
    if abs(total - 1) < ROUND_OFF and least >= 0.0:
        return
    check_range(values)
    slack = min(0.1, 0.01 + 0.005 * len(values))
    if total > 1 + slack or total <= 0 or (total < 1 - slack and not partial):
        raise Rejected(
            Reason.BAD_OUTPUT,
            f"probs must add up to 1 unless the score is multilabel, but {show(values)} add up to {total:.4g}",
        )


def softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    weights: NDArray[np.float64] = np.exp(logits - logits.max())
    return weights / float(weights.sum())


def logarithms(probs: Sequence[float]) -> NDArray[np.float64]:
    return np.log(np.maximum(probs, 1e-300, dtype=float))


class Packer:
    """Packs a vector in the order of the model's classes, so that the order of a map's keys never matters.

    The bytes are the values; then, unless they are those of the first classes, a 16-bit number for each class;
    then a byte of flags. Over 100 classes, values are kept as the 32-bit floats that such a model computes in.

    A map may give only some of the `listed` classes. One more value then stands for each of the rest, with the count
    of all classes as its number. It is an equal share of the probability left over, if that must `add_up` to 1.
    """

    def __init__(self, classes: Classes, listed: tuple[str, ...], add_up: bool) -> None:
        self._add_up = add_up
        self._rest = 0  # how many classes the last event left out
        self._classes = classes
        self._listed, self._listed_names = listed, frozenset(listed)
        self._count = max((classes.index[name] + 1 for name in listed), default=0)
        self._shape: Names | int = None  # the last event's keys or length, which the next most likely shares
        self._order: list[int] | None = None
        self._width, self._tail = 8, b""

    def pack(self, names: Names, values: list[float]) -> bytes:
        shape = len(values) if names is None else names
        if shape != self._shape:
            self._lay_out(self._list_names(len(values)) if names is None else self._map_names(names))
            self._shape = shape
        if self._order is not None:
            values = [values[i] for i in self._order]
        if self._rest:
            values = [*values, max(0.0, 1 - sum(values)) / self._rest if self._add_up else 0.0]
        return floats.pack(values, self._width, self._tail)

    def pack_many(self, probs: NDArray[Any]) -> list[bytes] | None:
        """The rows, if they are as long as the last list and are plainly distributions."""
        if probs.ndim != 2 or probs.dtype.char not in "efd" or probs.shape[1] != self._shape or self._order is not None:
            return None
        if not (probs.min(initial=0) >= 0 and (abs(np.einsum("ij->i", probs, dtype=float) - 1) < ROUND_OFF / 2).all()):
            return None
        rows = np.empty(len(probs), [("values", f"<f{self._width}", probs.shape[1]), ("tail", f"V{len(self._tail)}")])
        rows["values"], rows["tail"] = probs, self._tail
        return rows.view(f"V{rows.itemsize}").tolist()  # type: ignore[no-any-return]

    def _list_names(self, count: int) -> Sequence[str]:
        names = self._listed or [str(i) for i in range(count)]
        index = self._classes.index
        if not self._listed and index and "0" not in index:
            raise Rejected(Reason.BAD_OUTPUT, "this model's classes have names; set classes to give a list's order")
        # Classes that came in a map do not count, or one stray map would turn every later list away.
        known = self._listed or list(takewhile(index.__contains__, map(str, range(len(index))))) or names
        if len(known) != count:
            raise Rejected(Reason.BAD_OUTPUT, f"the list has {count} values, but the model has {len(known)} classes")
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
        flags = _NARROW * (len(names) > 100) | _SPARSE * (max(numbers) >= len(names))
        self._rest = 0
        if len(names) < len(self._listed) and self._listed_names.issuperset(names):
            self._rest, flags = self._count - len(names), flags | _SPARSE | _REST
            numbers.append(self._count)
        self._width = 4 if flags & _NARROW else 8
        self._tail = (array("H", sorted(numbers)).tobytes() if flags & _SPARSE else b"") + bytes([flags])


def width(output: bytes) -> int:
    """The bytes of each value, if they are those of the first classes, and otherwise 0."""
    return 0 if output[-1] & _SPARSE else 4 if output[-1] & _NARROW else 8


def unpack(output: bytes) -> tuple[Sequence[int], Sequence[float]]:
    """The class numbers, ascending, and their values."""
    code: Literal["f", "d"] = "f" if output[-1] & _NARROW else "d"
    if each := width(output):
        return range(len(output) // each), array(code, output[:-1])
    each = array(code).itemsize
    end = len(output) // (each + 2) * each
    numbers, values = array("H", output[end:-1]), array(code, output[:end])
    if not output[-1] & _REST:
        return numbers, values
    whole = array(code, [values.pop()]) * numbers.pop()
    for place in range(len(numbers)):
        whole[numbers[place]] = values[place]
    return range(len(whole)), whole

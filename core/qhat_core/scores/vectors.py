"""A number per class: reading it from a list, an array or a map, checking it, and packing it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, Final

import numpy as np
from librt.strings import BytesWriter, read_f32_le, read_f64_le, read_u16_le, write_f32_le, write_f64_le
from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from qhat_core import limits
from qhat_core.classes import Classes
from qhat_core.errors import Reason, Rejected, show
from qhat_core.values import as_array, decoding_advice, name, number

ROUND_OFF: Final = 1e-4  # how far a single probability may lie outside 0..1
LEFT_OUT: Final = 0.001  # how far above every real score is that of a label which no set can hold
_LEAST: Final = 1e-300  # stands for a probability of 0, which has no logarithm
_SPARSE: Final = 1
_NARROW: Final = 2
_REST: Final = 4
_FEW: Final = 40  # places, up to which sorting by insertion beats a call to numpy
_COLUMNS: Final = 100
_VECTOR: Final[Any] = type(vec[float]())
Names = tuple[Any, ...] | None  # the keys of a map; None for a list


def zeros(count: i64) -> vec[float]:
    return vec[float]([0.0] * count)


def split(given: Any, field: str) -> tuple[Names, vec[float]]:
    """The class names and the finite numbers of a map, a list or a row of an array."""
    names: Names = None
    if type(given) is _VECTOR:
        values: vec[float] = given
    else:
        names, values = _numbers(given, field)
    if len(values) > limits.CLASSES:
        raise Rejected(Reason.TOO_MANY_CLASSES, f"{field} has more than the limit of {limits.CLASSES:,} classes")
    if not len(values):
        raise Rejected(Reason.BAD_OUTPUT, f"{field} is empty")
    masked = False
    for value in values:
        if not abs(value) <= limits.MAGNITUDE:
            if field == "logits" and value < 0:
                masked = True
            else:
                number(value, f"each of {field}")  # which says what is wrong
    return names, _unmasked(values) if masked else values


def _unmasked(logits: vec[float]) -> vec[float]:
    """Masking rules a class out with minus infinity. The least finite logit gives it the same probability, 0."""
    if all(logit < -limits.MAGNITUDE for logit in logits):
        raise Rejected(Reason.BAD_OUTPUT, "logits rule out every class, as none is a finite number")
    return vec[float]([-limits.MAGNITUDE if logit < -limits.MAGNITUDE else logit for logit in logits])


def _numbers(given: Any, field: str) -> tuple[Names, vec[float]]:
    names: Names = None
    if isinstance(given, list):
        listed = given
        if listed and isinstance(listed[0], dict):  # as Hugging Face pipelines give
            names, listed = _labelled(given, field)
    elif isinstance(given, dict | Mapping):
        names, listed = tuple(given), list(given.values())
    elif isinstance(given, np.ndarray) and given.ndim and given.size == given.shape[-1]:
        listed = given.ravel().tolist()
    elif as_array(given) is not given:
        return _numbers(as_array(given), field)
    elif isinstance(given, tuple):
        listed = list(given)
    elif hasattr(given, "index") and hasattr(given, "tolist"):  # a row of a data frame
        names, listed = class_names(given.index), given.tolist()
    else:
        words = f"{field} must be a list or a map of numbers, not {show(given)}{decoding_advice(given)}"
        raise Rejected(Reason.BAD_OUTPUT, words)
    return names, vec[float]([each if isinstance(each, float) else _element(each, field) for each in listed])


def _element(value: Any, field: str) -> float:
    """Whether a float may be infinite is for the caller to say."""
    return float(value) if isinstance(value, np.floating) else number(value, f"each of {field}")


def class_names(headings: Iterable[Any]) -> Names:
    """The classes that a data frame's headings name. None if they only count from 0, as they do by default."""
    names = tuple(headings)
    return None if [str(each) for each in names] == [str(i) for i in range(len(names))] else names


def _labelled(given: list[Any], field: str) -> tuple[Names, list[Any]]:
    if not all(isinstance(each, dict) and isinstance(each.get("label"), str | int) for each in given):
        raise Rejected(Reason.BAD_OUTPUT, f"each of {field} must have a label and a score, not {show(given)}")
    return tuple([each["label"] for each in given]), [each.get("score") for each in given]


def total(values: vec[float]) -> float:
    found = 0.0
    for value in values:
        found += value
    return found


def complement(probs: vec[float]) -> vec[float]:
    """1 - p, and no more than 1 where round-off has left p below 0."""
    found = zeros(len(probs))
    for place in range(len(probs)):
        found[place] = min(1.0 - probs[place], 1.0)
    return found


def check_range(values: vec[float]) -> None:
    low = high = values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    if low >= -ROUND_OFF and high <= 1 + ROUND_OFF:
        return
    if low >= 0 and high <= 100 and abs(total(values) - 100) <= 2:
        raise Rejected(Reason.BAD_OUTPUT, f"probs {show(list(values))} look like percentages; divide them by 100")
    raise Rejected(
        Reason.BAD_OUTPUT, f"probs {show(list(values))} look like logits; send those as logits, not as probs"
    )


def check_distribution(values: vec[float], partial: bool) -> None:
    """Allow for rounding to two decimals. A `partial` map may leave classes out, as a top five does."""
    check_range(values)
    whole, slack = total(values), min(0.1, 0.01 + 0.005 * float(len(values)))
    if whole > 1 + slack or whole <= 0 or (whole < 1 - slack and not partial):
        raise Rejected(
            Reason.BAD_OUTPUT,
            f"probs must add up to 1 unless the score is multilabel, but {show(list(values))} add up to {whole:.4g}",
        )


def softmax(logits: Any) -> vec[float]:
    weights = np.exp(logits - logits.max())
    return vec[float](weights / float(weights.sum()))


def tempered(probs: vec[float], temperature: float) -> vec[float]:
    """As if their logits had been divided by the temperature."""
    found, most = zeros(len(probs)), _LEAST
    for probability in probs:
        most = max(most, probability)
    for place in range(len(probs)):
        found[place] = math.pow(max(probs[place], _LEAST) / most, 1 / temperature)
    whole = total(found)
    for place in range(len(found)):
        found[place] /= whole
    return found


def logarithms(probs: vec[float]) -> Any:
    return np.log(np.maximum(np.asarray(probs), _LEAST))


def likeliest_first(probs: vec[float], places: vec[i64]) -> vec[i64]:
    """Among equals, the first place stays first. The given vector may be changed."""
    if len(places) > _FEW:
        chosen = np.asarray(places)
        return vec[i64](chosen[np.argsort(-np.asarray(probs)[chosen], kind="stable")])
    for index in range(1, len(places)):
        place, at = places[index], index
        while at and probs[places[at - 1]] < probs[place]:
            places[at] = places[at - 1]
            at -= 1
        places[at] = place
    return places


@mypyc_attr(acyclic=True)
class Offered:
    """The classes of one output, with their probabilities. A class's `place` is its position among those."""

    def __init__(self, probs: vec[float], numbers: list[int] | None) -> None:
        self.probs: Final = probs
        self._numbers: Final = numbers  # ascending; None if they are the model's first classes

    def number(self, place: i64) -> i64:
        return place if self._numbers is None else self._numbers[place]

    def place(self, number: i64) -> i64:
        """-1 if the class was not offered."""
        if self._numbers is None:
            return number if number < len(self.probs) else -1
        return self._numbers.index(number) if number in self._numbers else -1

    def places(self) -> vec[i64]:
        return vec[i64]([place for place in range(len(self.probs))])  # noqa: C416 (compiled, this makes no list)

    def top(self) -> i64:
        best: i64 = 0
        for place in range(len(self.probs)):
            if self.probs[place] > self.probs[best]:
                best = place
        return best

    def within(self, scores: vec[float], qhat: float) -> vec[i64]:
        places = vec[i64](capacity=len(scores))
        for place in range(len(scores)):
            if scores[place] <= qhat:
                places = append(places, place)
        return places

    def columns(self, classes: Classes) -> dict[str, Any]:
        """One for each class, or of a model with very many, one that holds the likeliest."""
        if len(classes.names) <= _COLUMNS:
            return {f"p_{classes.names[self.number(place)]}": self.probs[place] for place in range(len(self.probs))}
        likeliest = likeliest_first(self.probs, self.places())[:_COLUMNS]
        return {"probs": {classes.names[self.number(place)]: self.probs[place] for place in likeliest}}

    def names(self, classes: Classes, places: vec[i64]) -> list[str]:
        """The classes at these places, likeliest first."""
        return [classes.names[self.number(place)] for place in likeliest_first(self.probs, places)]


class Packer:
    """Packs a vector in the order of the model's classes, so that the order of a map's keys never matters.

    The bytes are the values; then, unless they are those of the first classes, a 16-bit number for each class;
    then a byte of flags. Over 100 classes, values are kept as the 32-bit floats that such a model computes in.

    A map may give only some of the `listed` classes. One more value then stands for each of the rest, with the count
    of all classes as its number. It is an equal share of the probability left over, if that must `add_up` to 1.
    """

    def __init__(self, classes: Classes, listed: tuple[str, ...], add_up: bool) -> None:
        self._classes, self._add_up = classes, add_up
        self._listed, self._listed_names = listed, frozenset(listed)
        self._count = max([classes.index[name] + 1 for name in listed], default=0)
        # How the last event was laid out, which the next most likely shares.
        self._names: Names = None
        self._truncations = 0  # of the classes, by then
        self._order = vec[i64]()
        self._rest, self._narrow, self._tail = 0, False, b""
        # The last output that was unpacked, which is asked for several times in a row.
        self._output, self._offered = b"", Offered(vec[float](), None)

    def pack(self, names: Names, values: vec[float]) -> bytes:
        alike = len(values) == len(self._order) and (names is self._names or names == self._names)
        if not alike or self._truncations != self._classes.truncations:
            self._lay_out(self._list_names(len(values)) if names is None else self._map_names(names))
            self._names = names
            self._truncations = self._classes.truncations
        packed, given = BytesWriter(), 0.0
        for place in self._order:
            self._write(packed, values[place])
            given += values[place]
        if self._rest:
            self._write(packed, max(0.0, 1 - given) / self._rest if self._add_up else 0.0)
        packed.write(self._tail)
        return packed.getvalue()

    def _write(self, packed: BytesWriter, value: float) -> None:
        if self._narrow:
            write_f32_le(packed, value)
        else:
            write_f64_le(packed, value)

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
        self._order, self._narrow = vec[i64](np.argsort(numbers)), len(names) > 100
        flags, self._rest = _NARROW * self._narrow | _SPARSE * (max(numbers) >= len(names)), 0
        if len(names) < len(self._listed) and self._listed_names.issuperset(names):
            self._rest, flags = self._count - len(names), flags | _SPARSE | _REST
            numbers.append(self._count)
        self._tail = (np.array(sorted(numbers), "<u2").tobytes() if flags & _SPARSE else b"") + bytes([flags])

    def unpack(self, output: bytes, start: i64 = 0) -> Offered:
        """Of bytes that hold a packed vector from `start` on."""
        if output is not self._output:
            self._output, self._offered = output, _unpack(output, start)
        return self._offered


def _unpack(output: bytes, start: i64) -> Offered:
    flags = output[len(output) - 1]
    width: i64 = 4 if flags & _NARROW else 8
    values = zeros((len(output) - start) // (width + 2 if flags & _SPARSE else width))
    for place in range(len(values)):
        at = start + width * place
        values[place] = read_f32_le(output, at) if width == 4 else read_f64_le(output, at)
    if not flags & _SPARSE:
        return Offered(values, None)
    numbers = [int(read_u16_le(output, start + width * len(values) + 2 * place)) for place in range(len(values))]
    if not flags & _REST:
        return Offered(values, numbers)
    whole = vec[float]([values[len(values) - 1]] * numbers.pop())
    for index in range(len(numbers)):
        whole[numbers[index]] = values[index]
    return Offered(whole, None)

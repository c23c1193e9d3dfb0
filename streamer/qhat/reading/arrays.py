"""From the arguments of `Monitor` to events."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Final

import numpy as np
from librt.vecs import vec

from qhat.reading.plain import headings_of, plain
from qhat.reading.times import seconds
from qhat.settings.loading import known
from qhat_core.catalogue import EVENT_FIELDS, OUTPUT_FIELDS
from qhat_core.config import JoinConfig, ModelConfig, require
from qhat_core.errors import Rejected
from qhat_core.events import Event, Fields, Labelling, Prediction, Unreadable
from qhat_core.scores.vectors import class_names
from qhat_core.values import as_array

_WIDE: Final = ("probs", "logits", "box", "answers", "claims")  # fields whose value is a row of several
_NUMERIC: Final = OUTPUT_FIELDS | {"id", "label"}
_TIMES: Final = frozenset(("time", "prediction_time"))
_OPTIONAL: Final = (
    "model",
    "model_version",
    "horizon",
    "group",
    "sigma",
    "lower",
    "upper",
)  # whose absence is no error


@lru_cache(maxsize=256)
def check_fields(given: tuple[str, ...], context: frozenset[str]) -> None:
    """Unknown fields are ignored, as in any event, but not one that was surely meant to have an effect."""
    for key in set(given) - EVENT_FIELDS - context:
        require(key not in known(ModelConfig, JoinConfig), f"{key} is a setting, not a field; give it to Monitor()")
        for field in _OPTIONAL:
            require(
                field in given or not _misspells(key.lower(), field), f"{key} is not a field; did you mean {field}?"
            )


def time_in(fields: Fields, context: frozenset[str]) -> float | None:
    """When an event says that it happened, if it does. Raises `Rejected`."""
    for key in sorted(_TIMES - context):
        value = plain(fields.get(key))
        if value is not None and value == value and value != "":
            return seconds(value)
    return None


def _misspells(key: str, field: str) -> bool:
    """By letter case, by the order of its letters, or by one letter more or less inside it."""
    short, long = sorted((key, field), key=len)
    one_off = any(long[:i] + long[i + 1 :] == short for i in range(1, len(long) - (long == field)))
    return one_off or (key[:1] == field[0] and sorted(key) == sorted(field))


def _without_nan(field: str, cells: list[Any]) -> list[Any]:
    """Among names, NaN is how a frame says that there is none."""
    return (
        cells if field in _NUMERIC else [None if isinstance(each, float) and each != each else each for each in cells]
    )


class _Column:
    """An array or a data frame, by row. The headings of probabilities or logits name their classes."""

    def __init__(self, field: str, given: Any) -> None:
        self.field, self._numbers, self._width = field, vec[float](), 0
        self._rows: list[Any] = []
        if isinstance(given, list | tuple | range):
            self._rows = _without_nan(field, list(given))
            self.count = len(self._rows)
            return
        array, by_class = np.atleast_1d(as_array(given)), field in ("probs", "logits")
        names = class_names(headings_of(given)) if by_class or field == "claims" else None
        self.count = len(array)
        if names:
            self._rows = [dict(zip(names, row, strict=True)) for row in array.tolist()]
        elif by_class and type(array) is np.ndarray and array.ndim == 2 and array.dtype.kind == "f" and array.size:
            self._numbers, self._width = vec[float](np.ascontiguousarray(array, float).ravel()), array.shape[1]
        else:
            cells = array[:, 0] if array.shape[1:] == (1,) and field not in _WIDE else array
            self._rows = _without_nan(field, cells.tolist())

    def row(self, index: int) -> Any:
        return self._numbers[index * self._width : (index + 1) * self._width] if self._width else self._rows[index]


class Rows:
    def __init__(self, columns: Mapping[str, Any], model: Any, context: frozenset[str] = frozenset()) -> None:
        check_fields(tuple(columns), context)
        self._columns, self._model = [_Column(field, given) for field, given in columns.items()], model
        self._context = context
        self._timed = not _TIMES.isdisjoint(columns)
        lengths = {column.field: column.count for column in self._columns}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the arrays must have one length, but their lengths are {lengths}")
        self.count = self._columns[0].count

    def fields(self, index: int) -> Fields:
        fields: Fields = {} if self._model is None else {"model": self._model}
        for column in self._columns:
            fields[column.field] = column.row(index)
        return fields

    def events(self, time: float, labels: bool) -> Iterator[Event]:
        """The cargo of each is its row's number."""
        for index in range(self.count):
            fields = self.fields(index)
            try:
                at = time_in(fields, self._context) if self._timed else None
            except Rejected as error:
                yield Unreadable(None, index, error)
                continue
            yield Labelling(time, None, index, fields, at) if labels else Prediction(time, None, index, fields, at)

"""What the columns of a table mean."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import jiter

from qhat.files.numbers import Numbers
from qhat.reading.mapping import Cells, Fields, Mapper
from qhat_core import limits
from qhat_core.errors import SetupError, show
from qhat_core.scores import EVENT_FIELDS, OUTPUT_FIELDS

_PREFIXES = {"p_": "probs", "logit_": "logits"}  # of a column per class
_MISSING = frozenset(("", "NA", "N/A", "#N/A", "NULL", "null", "<NA>", "NaT", "\\N"))
_PREDICTED_AT = ("prediction_time", "predicted_at", "time", "timestamp")
_LABELLED_AT = ("label_time", "labelled_at", "labeled_at")
_OF_CLASSES = frozenset(("probs", "logits", "probability", "answers"))  # outputs whose labels are names
_WHOLE = re.compile(r"(0|[1-9]\d{0,14})[.,]0|[1-9](\.\d+)?e\+(0\d|1[0-4])")
_A_CODE = re.compile(r"0\d.*|\d{16,}")  # digits that a number would not keep


def _key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def names_an_event(names: Sequence[str], mapped: Collection[str]) -> bool:
    """Whether these could be the headings of a table of predictions or of labels."""
    wanted = OUTPUT_FIELDS | {"id", "label", *map(_key, mapped)}
    return sum(key in wanted or key.startswith(tuple(_PREFIXES)) for key in set(map(_key, names))) >= 2


class Row(Cells):
    numbers: Numbers
    has_classes: bool

    def typed(self, event: Fields, prediction: Fields | None) -> Fields:
        for field in OUTPUT_FIELDS.intersection(event):
            event[field] = self._read(event[field], field not in ("answers", "claims"))
        for field in ("id", "horizon"):  # a whole number that a data frame wrote as 7.0, or R as 1e+05
            if isinstance(cell := event.get(field), str) and not cell.isdigit() and _WHOLE.fullmatch(cell):
                event[field] = float(cell.replace(",", "."))
        if isinstance(label := event.get("label"), str):
            named = self.has_classes or any((prediction or {}).get(field) is not None for field in _OF_CLASSES)
            event["label"] = self._read(label, not named and (prediction is not None or not _A_CODE.fullmatch(label)))
        return event

    def _read(self, value: Any, numeric: bool) -> Any:
        """A cell may also hold a list or map, in JSON or as pandas writes one."""
        if isinstance(value, dict):
            return {
                key: self.numbers.read(each) if numeric and type(each) is str else each for key, each in value.items()
            }
        if isinstance(value, list):
            return [self.numbers.read(each) if numeric and type(each) is str else each for each in value]
        if not isinstance(value, str):
            return value
        if value[:1] in "[{":
            with suppress(ValueError):
                return jiter.from_json(value.encode(), allow_inf_nan=True)
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                return ast.literal_eval(value[: limits.LABEL_BYTES])
        return self.numbers.read(value) if numeric else value


class Columns:
    """Headings match in any letter case. Columns that neither qhat nor a mapping names are ignored."""

    def __init__(self, names: Sequence[str], mapper: Mapper, file: str, sides: tuple[bool, bool]) -> None:
        """`sides` says whether the file is read for predictions, and whether for labels."""
        keys = [_key(name) for name in names]
        for side in compress((mapper.predictions, mapper.labels), sides):
            for field, column in side.bare().items():
                if not {column.casefold()} & {*keys, *map(str.casefold, names), "_index", "probs", "logits"}:
                    raise SetupError(f"{field} is mapped to {show(column)}, but {file} has only {show(list(names))}")
        self._computed = {name.casefold() for name in mapper.computed()}
        prefix = next((each for each in _PREFIXES if sum(key.startswith(each) for key in keys) > 1), None)
        mapped = {name.casefold() for name in mapper.names()}
        self._vector = _PREFIXES[prefix] if prefix else None
        self._fields: dict[str, int] = {}
        self._classes: dict[str, int] = {}
        for index, (name, key) in enumerate(zip(names, keys, strict=True)):
            places = [(self._fields, name)] if name.casefold() in mapped and name != key else []
            if prefix and key.startswith(prefix):
                places.append((self._classes, name[len(prefix) :].strip()))
            if key in EVENT_FIELDS or key in mapped:
                places.append((self._fields, key))
            for into, place in places:
                if into.setdefault(place, index) != index:
                    raise SetupError(f"{file} has two columns named {show(name)}")
                if any("\udc80" <= character <= "\udcff" for character in name):
                    raise SetupError(f"{file} is not UTF-8 text; save it as CSV UTF-8")
        if len(self._classes) > limits.CLASSES:
            raise SetupError(f"{file} has more than the limit of {limits.CLASSES:,} classes")
        mapped_outputs = {name.casefold() for name in mapper.predictions.names(OUTPUT_FIELDS)}
        predicts = bool(
            self._classes or OUTPUT_FIELDS.intersection(keys) or mapped_outputs.intersection(map(str.casefold, names))
        )
        if not predicts and (lone := [name for name in names if _key(name).startswith("p_")]):
            raise SetupError(f"{file} has only one class column, {lone[0]}; for a binary model, name it probability")
        if (self._classes or _OF_CLASSES.intersection(keys)) and "prediction" not in mapped:
            self._fields.pop("prediction", None)  # beside probabilities, it holds the predicted class
        self._named_labels = bool(self._classes) or any(
            field in (*keys, *mapper.predictions.compiled) for field in _OF_CLASSES
        )
        self._predicted_at = next((keys.index(key) for key in _PREDICTED_AT if key in keys), None)
        self._labelled_at = next(
            (keys.index(key) for key in _LABELLED_AT + (() if predicts else _PREDICTED_AT) if key in keys), None
        )
        labels = (
            set()
            if self._named_labels
            else {"label", *(name.casefold() for name in mapper.labels.names(frozenset(["label"])))}
        )
        numeric = OUTPUT_FIELDS | mapped_outputs | labels | self._computed
        self._numeric = [*self._classes.values(), *(i for key, i in self._fields.items() if key.casefold() in numeric)]

    def numeric_cells(self, rows: Sequence[Sequence[str]]) -> Iterator[str]:
        return (row[index] for row in rows for index in self._numeric)

    def row(self, cells: Sequence[Any], numbers: Numbers, count: int) -> Row:
        """A row with no id column is named by its count."""
        row = Row()
        row.numbers, row.has_classes = numbers, self._named_labels
        for key, index in self._fields.items():
            cell = cells[index]
            # NA can be a class, a group or an id.
            if not _missing(cell) or (cell and (cell in self._classes or key in ("id", "model", "group"))):
                row[key] = _native(cell, numbers) if self._computed and key.casefold() in self._computed else cell
        if self._named_labels and row.get("label") in ("nan", "NaN", "None") and row["label"] not in self._classes:
            del row["label"]
        if "id" not in self._fields:
            row["id"] = row["_number"] = str(count)
        if self._vector and not all(_missing(cells[index]) for index in self._classes.values()):
            row[self._vector] = {name: cells[index] for name, index in self._classes.items()}
        if self._predicted_at is not None:
            row.predicted_at = self._time(cells[self._predicted_at], numbers)
        if self._labelled_at is not None:
            row.labelled_at = self._time(cells[self._labelled_at], numbers)
        return row

    @staticmethod
    def _time(cell: Any, numbers: Numbers) -> Any:
        if isinstance(cell, str) and re.fullmatch(r"\d{5,},\d+|\d{1,3}([., ]\d{3}){2,}([.,]\d+)?", cell):
            return numbers.read(cell)
        return "" if _missing(cell) else cell


def _native(cell: Any, numbers: Numbers) -> Any:
    """A number or a truth value, as a data frame would read it."""
    if not isinstance(cell, str) or _A_CODE.fullmatch(cell):
        return cell
    value = {"true": True, "false": False}.get(cell.casefold())
    read = numbers.read(cell) if value is None else value
    return int(read) if isinstance(read, float) and read.is_integer() else read


def _missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell in _MISSING)

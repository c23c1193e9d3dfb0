"""What the columns of a table mean."""

import ast
import logging
import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any, NamedTuple

import jiter

from qhat.files.numbers import Numbers
from qhat.files.strays import is_statistic, strays
from qhat.reading.mapping import Cells, Mapper, Side
from qhat.reading.quantiles import QUANTILE
from qhat_core import limits
from qhat_core.catalogue import CONTEXT, EVENT_FIELDS, NAME_FIELDS, OUTPUT_FIELDS
from qhat_core.classes import Classes
from qhat_core.config import require
from qhat_core.errors import Reason, Rejected, SetupError, show
from qhat_core.events import Fields

log = logging.getLogger("qhat")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_PREFIXES = {"p_": "probs", "logit_": "logits"}  # of a column per class
_MISSING = frozenset(("", "NA", "N/A", "#N/A", "NULL", "null", "<NA>", "NaT", "\\N"))
_PREDICTED_AT = ("prediction_time", "predicted_at", "time", "timestamp")
_LABELLED_AT = ("label_time", "labelled_at", "labeled_at")
_OF_CLASSES = frozenset(("probs", "logits", "probability", "answers"))  # outputs whose labels are names
_NUMERIC = OUTPUT_FIELDS | {QUANTILE}
_WHOLE = re.compile(r"(0|[1-9]\d{0,14})[.,]0|[1-9](\.\d+)?e\+(0\d|1[0-4])")
_MASKED = re.compile(r"(?<=[\[ ,])-inf(?=[,\]}])")  # as Python prints a masked logit, and cannot read it back
_A_CODE = re.compile(r"0\d.*|\d{16,}")  # digits that a number would not keep


def _key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def names_an_event(names: Sequence[str], mapped: Collection[str]) -> bool:
    """Whether these could be the headings of a table of predictions or of labels."""
    wanted = OUTPUT_FIELDS | {"id", "label", *map(_key, mapped)}
    return sum(key in wanted or key.startswith(tuple(_PREFIXES)) for key in set(map(_key, names))) >= 2


def whole_number(cell: str) -> str | float:
    """Of an id that a data frame wrote as 7.0, or R as 1e+05."""
    return float(cell.replace(",", ".")) if not cell.isdigit() and _WHOLE.fullmatch(cell) else cell


class Plan(NamedTuple):
    """The columns of a table whose mapping only names columns. -1 stands for none."""

    outputs: dict[str, int]
    vectors: dict[str, dict[str, int]]
    id: int
    label: int  # if it can be a number
    predicted_at: int
    labelled_at: int
    others: list[int]


class Row(Cells):
    numbers: Numbers
    has_classes: bool

    def typed(self, event: Fields, prediction: Fields | None) -> Fields:
        for field in _NUMERIC.intersection(event):
            event[field] = self._read(event[field], field not in ("answers", "claims"))
        for field in ("id", "horizon"):
            if isinstance(cell := event.get(field), str):
                event[field] = whole_number(cell)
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
                return ast.literal_eval(_MASKED.sub("-1e999", value[: limits.LABEL_BYTES]))
        return self.numbers.read(value) if numeric else value


class Columns:
    """Headings match in any letter case. Columns that neither qhat nor a mapping names are ignored."""

    def __init__(self, names: Sequence[str], mapper: Mapper, file: str, sides: tuple[bool, bool]) -> None:
        """`sides` says whether the file is read for predictions, and whether for labels."""
        self._names, self._mapper, self._file, self._sides = names, mapper, file, sides
        self._listed = {name for config in mapper.models.every() for name in config.classes}
        keys = [_key(name) for name in names]
        keys = ["" if k[:2] == "p_" and is_statistic(k[2:]) and k[2:] not in self._listed else k for k in keys]
        for side in compress((mapper.predictions, mapper.labels), sides):
            for field, column in side.bare().items():
                if not {column.casefold()} & {*keys, *map(str.casefold, names), "_index", "probs", "logits"}:
                    words = f"{field} is mapped to {show(column)}, but {file} has only {show(list(names))}"
                    require(field.startswith(CONTEXT), words)
                    log.warning("%s, so it is left out", words)  # as it may well be from a calibration file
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
            if key in EVENT_FIELDS or key == QUANTILE or key in mapped:
                places.append((self._fields, key))
            for into, place in places:
                if into.setdefault(place, index) != index:
                    raise SetupError(f"{file} has two columns named {show(name)}")
                if _NOT_UTF8.search(name):
                    raise SetupError(f"{file} is not UTF-8 text; save it as CSV UTF-8")
        if len(self._classes) > limits.CLASSES:
            raise SetupError(f"{file} has more than the limit of {limits.CLASSES:,} classes")
        mapped_outputs = {name.casefold() for name in mapper.predictions.names(OUTPUT_FIELDS)}
        self.has_labels = "label" in keys or "label" in mapper.labels.compiled
        self.predicts = predicts = bool(
            self._classes or OUTPUT_FIELDS.intersection(keys) or mapped_outputs.intersection(map(str.casefold, names))
        )
        if (
            not predicts
            and "label" in keys
            and (lone := [name for name, key in zip(names, keys, strict=True) if key.startswith("p_")])
        ):
            raise SetupError(f"{file} has only one class column, {lone[0]}; for a binary model, name it probability")
        if (self._classes or _OF_CLASSES.intersection(keys)) and "prediction" not in mapped:
            self._fields.pop("prediction", None)  # beside probabilities, it holds the predicted class
        self.bare_prediction = OUTPUT_FIELDS.intersection(self._fields) == {"prediction"} and not mapped_outputs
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

    def plan(self) -> Plan | None:
        """None if the mapping computes anything."""
        predictions, labels = self._mapper.predictions, self._mapper.labels
        if not self._mapper.only_names():
            return None
        places = {key.casefold(): index for key, index in self._fields.items()}
        vectors = {
            field: {key: places.get(name.casefold(), -1) for key, name in each.items()}
            for field, each in predictions.maps().items()
        }
        if self._vector and predictions.source(self._vector) == self._vector:
            vectors[self._vector] = self._classes

        def place(side: Side, field: str, default: int | None = None) -> int:
            return places.get((side.source(field) or "").casefold(), -1 if default is None else default)

        outputs = {field: index for field in _NUMERIC - vectors.keys() if (index := place(predictions, field)) >= 0}
        id, label = (
            place(predictions if self._sides[0] else labels, "id"),
            -1 if self._named_labels else place(labels, "label"),
        )
        times = place(predictions, "time", self._predicted_at), place(labels, "time", self._labelled_at)
        outputs, vectors = (outputs, vectors) if self._sides[0] else ({}, {})
        filled = [*outputs.values(), *(index for each in vectors.values() for index in each.values())]
        others = {
            place(predictions, field) for field in {*predictions.compiled, *NAME_FIELDS} - _NUMERIC - {"id", "time"}
        }
        others |= {place(labels, "model"), place(labels, "horizon"), place(labels, "label") if label < 0 else -1}
        others |= {place(labels, "id")} - {id}
        return None if -1 in filled else Plan(outputs, vectors, id, label, *times, sorted(others - {-1}))

    def numeric_cells(self, rows: Sequence[Sequence[str]]) -> Iterator[str]:
        return (row[index] for row in rows for index in self._numeric)

    def drop_strays(self, rows: Sequence[Sequence[Any]], numbers: Numbers) -> None:
        """Given the first rows, stop reading as a class any column that is not one."""
        if self._vector != "probs" or any(config.score == "multilabel" for config in self._mapper.models.every()):
            return
        classes, label = Classes(self._classes), self._fields.get("label")
        seen = {classes.find(str(row[label])) for row in rows} if label is not None else set()
        certain = self._listed | {classes.names[number] for number in seen if number is not None}
        columns = {name: [_number(row[index], numbers) for row in rows] for name, index in self._classes.items()}
        for name in strays(columns, certain):
            heading = self._names[self._classes.pop(name)]
            log.warning(
                "%s: %r is not read as a class, as it is no probability; set classes if it is", self._file, heading
            )

    def undecodable(self, cells: Sequence[str]) -> Rejected | None:
        """Only the columns that are used need be UTF-8."""
        for index in (*self._fields.values(), *self._classes.values(), self._predicted_at, self._labelled_at):
            if index is not None and _NOT_UTF8.search(cells[index]):
                words = f"column {show(self._names[index])} is not UTF-8 text; save the file as CSV UTF-8"
                return Rejected(Reason.MALFORMED, words)
        return None

    def row(self, cells: Sequence[Any], numbers: Numbers, count: int) -> Row:
        """A row with no id column is named by its count."""
        row = Row()
        row.numbers, row.has_classes = numbers, self._named_labels
        for key, index in self._fields.items():
            cell = cells[index]
            # NA can be a class, a group or an id.
            if not missing(cell) or (cell and (cell in self._classes or key in ("id", "model", "group"))):
                row[key] = _native(cell, numbers) if self._computed and key.casefold() in self._computed else cell
        if self._named_labels and row.get("label") in ("nan", "NaN", "None") and row["label"] not in self._classes:
            del row["label"]
        if "id" not in self._fields:
            row["id"] = row["_number"] = str(count)
        if self._vector and not all(missing(cells[index]) for index in self._classes.values()):
            row[self._vector] = {name: cells[index] for name, index in self._classes.items()}
        if self._predicted_at is not None:
            row.predicted_at = time_of(cells[self._predicted_at], numbers)
        if self._labelled_at is not None:
            row.labelled_at = time_of(cells[self._labelled_at], numbers)
        return row


def time_of(cell: Any, numbers: Numbers) -> Any:
    if isinstance(cell, str) and re.fullmatch(r"\d{5,},\d+|\d{1,3}([., ]\d{3}){2,}([.,]\d+)?", cell):
        return numbers.read(cell)
    return "" if missing(cell) else cell


def _native(cell: Any, numbers: Numbers) -> Any:
    """A number or a truth value, as a data frame would read it."""
    if not isinstance(cell, str) or _A_CODE.fullmatch(cell):
        return cell
    value = {"true": True, "false": False}.get(cell.casefold())
    read = numbers.read(cell) if value is None else value
    return int(read) if isinstance(read, float) and read.is_integer() else read


def _number(cell: Any, numbers: Numbers) -> float:
    with suppress(SetupError):  # reading its row will say what is ambiguous
        value = numbers.read(cell) if isinstance(cell, str) else cell
        if isinstance(value, int | float) and abs(value) < limits.MAGNITUDE:
            return value
    return math.nan


def missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell in _MISSING)

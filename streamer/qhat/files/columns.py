"""From a table's row to an event."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import jiter

from qhat.files.numbers import Numbers
from qhat_core import limits
from qhat_core.errors import SetupError, show
from qhat_core.scores import NAME_FIELDS, OUTPUT_FIELDS

_PREFIXES = {"p_": "probs", "logit_": "logits"}  # of a column per class
_MISSING = frozenset(("", "NA", "N/A", "#N/A", "NULL", "null", "<NA>", "\\N"))


def names_an_event(names: Sequence[str]) -> bool:
    """Whether these could be the headings of a table of predictions or of labels."""
    keys = {name.casefold() for name in names}
    outputs = sum(key in OUTPUT_FIELDS or key.startswith(tuple(_PREFIXES)) for key in keys)
    return outputs + ("label" in keys) + ("id" in keys) >= 2


def _value(cell: str, read: Callable[[str], Any]) -> Any:
    """A cell may hold a list or map, in JSON or as pandas writes one."""
    if cell[:1] in "[{":
        with suppress(ValueError):
            return jiter.from_json(cell.encode(), allow_inf_nan=True)
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(cell[: limits.LABEL_BYTES])
    return read(cell)


class Columns:
    """What each column means. Headings match in any letter case, and other columns are ignored."""

    def __init__(self, names: Sequence[str], file: str) -> None:
        self._fields: dict[str, int] = {}
        self._classes: dict[str, int] = {}
        prefix = next((each for each in _PREFIXES if sum(name.casefold().startswith(each) for name in names) > 1), "p_")
        self._vector = _PREFIXES[prefix]
        for index, name in enumerate(names):
            key = name.casefold()
            if key.startswith(prefix):
                into, key = self._classes, name[len(prefix) :].strip()
            elif key in OUTPUT_FIELDS or key in NAME_FIELDS or key == "label":
                into = self._fields
            else:
                continue
            if key in into:
                raise SetupError(f"{file} has two columns named {show(name)}")
            if any("\udc80" <= character <= "\udcff" for character in name):
                raise SetupError(f"{file} is not UTF-8 text; save it as CSV UTF-8")
            into[key] = index
        if len(self._classes) > limits.CLASSES:
            raise SetupError(f"{file} has more than the limit of {limits.CLASSES:,} classes")
        if len(self._classes) == 1 and "prediction" in self._fields:  # such as p_value
            self._classes = {}
        # Beside probabilities, a prediction column holds the predicted class.
        self._numbers = {} if self._classes else {k: i for k, i in self._fields.items() if k in OUTPUT_FIELDS}
        self._text = {key: index for key, index in self._fields.items() if key in NAME_FIELDS}
        self._numeric_label = not self._classes and {"probs", "logits", "answers"}.isdisjoint(self._fields)
        self._label = self._fields.get("label")

    def numeric_cells(self, rows: Sequence[Sequence[str]]) -> Iterator[str]:
        label = [] if not self._numeric_label or self._label is None else [self._label]
        return (row[i] for row in rows for i in (*self._classes.values(), *self._numbers.values(), *label))

    def event(self, cells: Sequence[str], numbers: Numbers, count: int) -> dict[str, Any]:
        """A row with no id column is named by its count."""
        event: dict[str, Any] = {key: cells[i] for key, i in self._text.items() if cells[i]}
        if "id" not in self._text:
            event["id"] = str(count)
        if any(cells[i] not in _MISSING for i in self._classes.values()):
            event[self._vector] = {name: numbers.read(cells[i]) for name, i in self._classes.items()}
        for key, index in self._numbers.items():
            if cells[index] not in _MISSING:
                event[key] = _value(cells[index], numbers.read)
        if self._label is not None:
            label = cells[self._label]
            if label in self._classes or label not in _MISSING:
                event["label"] = _value(label, numbers.read if self._numeric_label else str)
        if "id" not in self._text and self._vector not in event and self._numbers.keys().isdisjoint(event):
            event = {"id": event["id"], "probs" if self._classes else "prediction": None}  # its label can join nothing
        return event

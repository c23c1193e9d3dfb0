"""From a table's row to an event."""

from collections.abc import Iterator, Sequence
from typing import Any

from qhat.files.numbers import Numbers
from qhat_core import limits
from qhat_core.errors import SetupError, show
from qhat_core.scores import OUTPUT_FIELDS

_TEXT = ("id", "model", "group")
_MISSING = frozenset(("", "NA", "N/A", "#N/A", "NULL", "null", "<NA>", "\\N"))


def names_an_event(names: Sequence[str]) -> bool:
    """Whether these could be the headings of a table of predictions or of labels."""
    keys = {name.casefold() for name in names}
    outputs = sum(key in OUTPUT_FIELDS or key.startswith("p_") for key in keys)
    return outputs + ("label" in keys) + ("id" in keys) >= 2


class Columns:
    """What each column means. Headings match in any letter case, and other columns are ignored."""

    def __init__(self, names: Sequence[str], file: str) -> None:
        self._fields: dict[str, int] = {}
        self._classes: dict[str, int] = {}
        for index, name in enumerate(names):
            key = name.casefold()
            if key.startswith("p_"):
                into, key = self._classes, name[2:].strip()
            elif key in OUTPUT_FIELDS or key in _TEXT or key == "label":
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
        self._text = {key: index for key, index in self._fields.items() if key in _TEXT}
        self._label = self._fields.get("label")

    def numeric_cells(self, rows: Sequence[Sequence[str]]) -> Iterator[str]:
        label = [] if self._classes or self._label is None else [self._label]
        return (row[i] for row in rows for i in (*self._classes.values(), *self._numbers.values(), *label))

    def event(self, cells: Sequence[str], numbers: Numbers, count: int) -> dict[str, Any]:
        """A row with no id column is named by its count."""
        event: dict[str, Any] = {key: cells[i] for key, i in self._text.items() if cells[i]}
        if "id" not in self._text:
            event["id"] = str(count)
        if any(cells[i] not in _MISSING for i in self._classes.values()):
            event["probs"] = {name: numbers.read(cells[i]) for name, i in self._classes.items()}
        for key, index in self._numbers.items():
            if cells[index] not in _MISSING:
                event[key] = numbers.read(cells[index])
        if self._label is not None:
            label = cells[self._label]
            if label in self._classes or label not in _MISSING:
                event["label"] = label if self._classes else numbers.read(label)
        if "id" not in self._text and "probs" not in event and self._numbers.keys().isdisjoint(event):
            event = {"id": event["id"], "probs" if self._classes else "prediction": None}  # its label can join nothing
        return event

"""Reading a table's rows quickly. Rows that differ only in their numbers, ids and times are read alike.

So the first of each kind goes through the field mapping, and the rest are copies of it with those cells filled in.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final

from qhat.files.columns import Columns, missing, time_of, whole_number
from qhat.files.numbers import Numbers
from qhat.reading.pair import Pair
from qhat_core.errors import Rejected, SetupError
from qhat_core.events import Fields

_KINDS: Final = 20_000  # that are remembered

Pairs = list[Pair | Rejected]


class Templates:
    """`mapped` is the way through the mapping, for some cells and their row's count."""

    def __init__(self, columns: Columns, numbers: Numbers, mapped: Callable[[Sequence[Any], int], Pairs]) -> None:
        self._numbers, self._mapped, plan = numbers, mapped, columns.plan()
        self._kinds: dict[tuple[Any, ...], Pair] = {}
        self._usable = plan is not None
        if plan is not None:
            self._outputs: list[tuple[str, int]] = list(plan.outputs.items())
            self._vectors: list[tuple[str, list[tuple[str, int]]]] = [
                (field, list(classes.items())) for field, classes in plan.vectors.items()
            ]
            self._others: list[int] = plan.others
            self._id: int = plan.id
            self._label: int = plan.label
            self._predicted_at: int = plan.predicted_at
            self._labelled_at: int = plan.labelled_at

    def pairs(self, cells: Any, count: int) -> Pairs:
        if not self._usable:
            return self._mapped(cells, count)
        label = None if self._label < 0 else self._number(cells[self._label])
        kind = tuple(
            [cells[index] for index in self._others]
            + [cells[self._label] if self._label >= 0 and label is None else ...]
        )
        try:
            template = self._kinds.get(kind)
        except TypeError:  # a cell holds a list or a map
            return self._mapped(cells, count)
        if template is not None and (pair := self._filled(template, cells, label, count)) is not None:
            return [pair]
        found = self._mapped(cells, count)
        if len(found) == 1 and isinstance(first := found[0], Pair) and len(self._kinds) < _KINDS:
            again = self._filled(first, cells, label, count)
            if again is not None and _parts(again) == _parts(first):
                self._kinds[kind] = again
        return found

    def _number(self, cell: Any) -> Any:
        """None unless it is plainly one. Digits with a 0 before them may be a code."""
        if not isinstance(cell, str):
            return cell if type(cell) is float or type(cell) is int else None
        if len(cell) > 1 and cell.isdigit() and (cell[0] == "0" or len(cell) > 15):
            return None
        try:
            return None if isinstance(value := self._numbers.read(cell), str) else value
        except SetupError:
            return None

    def _filled(self, template: Pair, cells: Any, label: Any, count: int) -> Pair | None:
        """None if a cell is not as usual."""
        id: Any = str(count) if self._id < 0 else cells[self._id]
        if isinstance(id, str) and not id.isdigit():
            id = None if missing(id) else whole_number(id)
        if id is None or (template.prediction is None and (self._outputs or self._vectors)):
            return None
        pair = Pair(None, None, self._time(cells, self._predicted_at), self._time(cells, self._labelled_at))
        if template.prediction is not None:
            fields: Fields = template.prediction.copy()
            pair.prediction, fields["id"] = fields, id
            for field, index in self._outputs:
                fields[field] = value = self._number(cells[index])
                if value is None:
                    return None
            for field, classes in self._vectors:
                vector: Fields = {}
                fields[field] = vector
                for name, index in classes:
                    vector[name] = value = self._number(cells[index])
                    if value is None:
                        return None
        if template.label is not None:
            fields = template.label.copy()
            pair.label, fields["id"] = fields, id
            if label is not None:
                fields["label"] = label
        return pair

    def _time(self, cells: Any, index: int) -> Any:
        if index < 0:
            return None
        cell = cells[index]
        return cell if isinstance(cell, str) and (cell.isdigit() or ":" in cell) else time_of(cell, self._numbers)


def _parts(pair: Pair) -> tuple[Any, ...]:
    return pair.prediction, pair.label, pair.predicted_at, pair.labelled_at, pair.kept

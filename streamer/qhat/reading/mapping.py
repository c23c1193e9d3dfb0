"""Finding qhat's fields in a message, by JMESPath expressions."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from qhat.reading.decimals import with_decimals
from qhat.reading.decode import has_output
from qhat.reading.pair import Pair
from qhat.reading.paths import Paths, names_in
from qhat.reading.presets import PRESETS
from qhat.reading.quantiles import QUANTILE
from qhat.reading.tensors import Expected
from qhat.reading.unset import Sparse, as_sent
from qhat.settings.loading import refuse_unknown
from qhat.settings.options import MappingOptions
from qhat_core import limits
from qhat_core.catalogue import ANSWER_FIELDS, CONTEXT, NAME_FIELDS, OUTPUT_FIELDS
from qhat_core.classes import Classes
from qhat_core.config import EngineConfig, require
from qhat_core.errors import Reason, Rejected, show
from qhat_core.events import Fields
from qhat_core.values import name

log = logging.getLogger("qhat")
_PREDICTION = NAME_FIELDS | OUTPUT_FIELDS | {QUANTILE}
_AMBIGUOUS = (
    "a proto3 message cannot show whether its label is 0 or unset, and this source carries predictions too; "
    "make the label and the output optional in the schema, or tell labels apart with where in label_fields"
)
_LABEL = frozenset(("id", "model", "horizon", "label"))


class Cells(dict[str, Any]):
    """A row whose values may be text that stands for numbers, and which may have its own columns of times."""

    predicted_at: Any = None
    labelled_at: Any = None

    def typed(self, event: Fields, prediction: Fields | None) -> Fields:
        raise NotImplementedError


class Side(Paths):
    """How to read predictions, or how to read labels."""

    def __init__(self, paths: Mapping[str, str], setting: str, fields: frozenset[str], date_order: str | None) -> None:
        refuse_unknown(paths, [*sorted(fields), "time", "where", "rows"], setting)
        super().__init__(paths, setting, date_order)
        self._mapped = sorted(field for field in fields & set(paths) if paths[field] or field != QUANTILE)
        # Once an output is mapped, a field that only shares a name with another kind of output is left alone.
        self._unmapped = sorted(fields - (OUTPUT_FIELDS if OUTPUT_FIELDS & set(paths) else frozenset()) - set(paths))

    def source(self, field: str) -> str | None:
        """The name that a field is read from, unless it is computed or not read."""
        return field if field in self._unmapped else self.bare().get(field)

    def contexts(self, value: Any, about: Fields, rows: list[Any] | None = None) -> list[Fields]:
        """For each row that passes `where`, what the expressions see."""
        if "rows" in self.compiled:
            rows = self.find("rows", _context(value, about))
            if rows is None and "where" in self.compiled:
                return []
        elif rows is None:
            rows = value if isinstance(value, list) and value else [value]
        if not isinstance(rows, list):
            raise Rejected(Reason.MALFORMED, f"the path for rows must give a list, not {show(rows)}")
        if len(rows) > limits.ROWS:
            raise Rejected(Reason.TOO_LARGE, f"the message has more than the limit of {limits.ROWS:,} rows")
        first = about.get("_index", 0) if rows and rows[0] is value else 0  # in a file, a row is a message too
        found = [_context(row, {**about, "_row": row, "_index": index}) for index, row in enumerate(rows, first)]
        return [each for each in found if "where" not in self.compiled or self.find("where", each)]

    def event(self, context: Fields) -> Fields:
        event = {field: context[field] for field in self._unmapped if field in context}
        for field in self._mapped:
            event[field] = self.find(field, context)
        return event

    def sent(self, context: Fields) -> Fields:
        """As `event`, with None for what a proto3 message did not send."""
        row = context["_row"]
        about = {key: value for key, value in context.items() if key not in row}
        context = as_sent(row) | about | {"_row": as_sent(row), "_value": as_sent(about["_value"])}
        event = {field: context.get(field) for field in self._unmapped}
        for field in self._mapped:
            with suppress(Rejected):  # a function may not take null
                event[field] = self.find(field, context)
        return event

    def time(self, context: Fields | None, column: Any) -> Any:
        """None if the source has no such times at all, and an empty text if only this row has none."""
        if "time" not in self.compiled:
            return column
        return "" if context is None or (found := self.find("time", context)) is None else found


class _Folded(dict[str, Any]):
    """Column names match in any letter case."""

    def get(self, key: str, default: Any = None) -> Any:
        return (
            self[key] if key in self else next((v for k, v in self.items() if k.casefold() == key.casefold()), default)
        )


def _context(row: Any, about: Fields) -> Fields:
    return _Folded(row | about) if isinstance(row, Cells) else row | about if isinstance(row, dict) else about


class Mapper:
    def __init__(self, options: MappingOptions, models: EngineConfig) -> None:
        self.models = models
        self._warned = False
        for field in options.keep_fields:
            taken = field in ANSWER_FIELDS or field == "label"
            require(
                not taken, f"keep_fields cannot pass through {field}, which answers have already; give it another name"
            )
        paths = dict(options.prediction_fields)
        context = {
            CONTEXT + name: paths.get(name) or (name if names_in(name) else json.dumps(name)) for name in models.context
        }
        paths = {field: path for field, path in paths.items() if field in _PREDICTION or field not in models.context}
        self.predictions = Side(paths | context, "prediction_fields", _PREDICTION.union(context), options.date_order)
        self.labels = Side(options.label_fields, "label_fields", _LABEL, options.date_order)
        self._keep = Paths(options.keep_fields, "keep_fields", options.date_order)
        self._preset = PRESETS[options.preset] if options.preset else None
        self._renamed, self._new_names = Classes(options.rename_labels), list(options.rename_labels.values())
        self.plain = not (
            options.preset
            or options.prediction_fields
            or options.label_fields
            or options.keep_fields
            or self._new_names
            or context
        )

    def names(self) -> set[str]:
        return self.predictions.names() | self.labels.names() | self._keep.names()

    def only_names(self) -> bool:
        """Whether it does nothing but say under which names the fields are."""
        paths = [(side, field) for side in (self.predictions, self.labels) for field in side.compiled]
        plain = all(
            (field in side.bare() or field in side.maps()) and field not in ("rows", "where") for side, field in paths
        )
        return plain and not (self._preset or self._keep.compiled or self.names() & {"_index", "_row", "_value"})

    def _expected(self, model: Any) -> Expected:
        return Expected(self.models.of(model).classes, OUTPUT_FIELDS.intersection(self.predictions.compiled))

    def computed(self) -> set[str]:
        """The names that are tested, computed with or passed on, for which a table's text will not do."""
        found = self._keep.names()
        for side in (self.predictions, self.labels):
            found |= side.names(
                frozenset(
                    side.compiled.keys() - side.maps().keys() - side.bare().keys() - NAME_FIELDS - {"time"} | {"where"}
                )
            )
        return found

    def mapped(self, value: Any, about: Fields, predictions: bool, labels: bool) -> list[Pair | Rejected]:
        """`rows.pairs`, for a message that is not simply one event."""
        value = with_decimals(value)
        about = {**about, "_value": value}
        rows: dict[tuple[int, int], list[Fields | None]] = {}
        if predictions:
            given = None
            if self._preset:
                own_label = labels and isinstance(value, dict) and "label" in value
                given = [] if own_label else self._preset(value, about, self._expected)
            for context in self.predictions.contexts(value, about, given):
                rows[id(context["_row"]), context["_index"]] = [context, None]
        for context in self.labels.contexts(value, about) if labels and not (self._preset and rows) else ():
            place = id(context["_row"]), context["_index"]
            if place in rows or not predictions or self._is_a_label(context):
                rows.setdefault(place, [None, None])[1] = context
        found: list[Pair | Rejected] = []
        for of_prediction, of_label in rows.values():
            try:
                found.append(self._pair(of_prediction, of_label))
            except Rejected as error:
                found.append(error)
        return found

    def _is_a_label(self, context: Fields) -> bool:
        """For a row that was not taken as a prediction. One that a filter or preset passed over is no label either."""
        if not self.labels.compiled.keys().isdisjoint(("where", "rows")):
            return True
        return self.labels.event(context).get("label") is not None and not has_output(self.predictions.event(context))

    def _pair(self, of_prediction: Fields | None, of_label: Fields | None) -> Pair:
        row = (of_prediction or of_label or {})["_row"]
        cells = row if isinstance(row, Cells) else None
        pair = Pair(None, None)
        pair.predicted_at = self.predictions.time(of_prediction, cells.predicted_at if cells else None)
        pair.labelled_at = self.labels.time(of_label, cells.labelled_at if cells else None)
        if of_prediction is not None:
            event = self.predictions.event(of_prediction)
            if has_output(event):
                pair.prediction = cells.typed(event, None) if cells else event
                pair.kept = {field: self._keep.find(field, of_prediction) for field in self._keep.compiled} or None
        if of_label is not None and (event := self.labels.event(of_label)).get("label") is not None:
            for field in _LABEL - {"label", *self.labels.compiled} if pair.prediction else ():
                event[field] = (pair.prediction or {}).get(field)
            event["label"] = self._rename(event["label"])
            pair.label = cells.typed(event, pair.prediction) if cells else event
        if isinstance(row, Sparse):
            self._drop_unset(pair, of_prediction, of_label)
        if pair.prediction is None and (pair.label is None or (cells and pair.label.get("id") == cells.get("_number"))):
            wanted = (
                "label"
                if of_prediction is None
                else "model output"
                if pair.label or of_label is None
                else "model output or label"
            )
            if pair.label and of_prediction is None:
                raise Rejected(Reason.BAD_ID, "the table has no id column; name one with label_fields")
            held = [key for key in row if key != "_number"] if isinstance(row, dict) else row
            raise Rejected(Reason.MALFORMED, f"the row has no {wanted}, only {show(held)}")
        return pair

    def _drop_unset(self, pair: Pair, of_prediction: Fields | None, of_label: Fields | None) -> None:
        """Take out of a proto3 row the defaults that can only mean "unset", and never make up a label."""
        for event in filter(None, (pair.prediction, pair.label)):
            event.update({field: None for field in NAME_FIELDS if event.get(field) == ""})
        if pair.label is not None and pair.label["label"] == "":
            pair.label = None
        if of_prediction is None:
            return
        sent = self.predictions.sent(of_prediction)
        if pair.prediction is not None:
            banded = sent.get("prediction") is None or sent.get("lower") is not None or sent.get("upper") is not None
            for field in ("sigma",) if banded else ("sigma", "lower", "upper"):
                if sent.get(field) is None:
                    pair.prediction.pop(field, None)
        if pair.prediction is None or pair.label is None or of_label is None or "where" in self.labels.compiled:
            return
        labelled, predicted = self.labels.sent(of_label).get("label") is not None, has_output(sent)
        if not (labelled or predicted or "where" in self.predictions.compiled):
            raise Rejected(Reason.MALFORMED, _AMBIGUOUS)
        if not labelled:
            pair.label = None
            if not self._warned:
                log.warning("labels of 0 may be passed over: %s", _AMBIGUOUS)
                self._warned = True
        elif not predicted and "where" not in self.predictions.compiled:
            pair.prediction = None

    def _rename(self, label: Any) -> Any:
        if not self._new_names or isinstance(label, dict):
            return label
        if isinstance(label, list):
            return [each if isinstance(each, list) else self._rename(each) for each in label]
        found = self._renamed.find(label if isinstance(label, str) else name(label, "label", Reason.BAD_LABEL))
        return label if found is None else self._new_names[found]

"""`qhat replay` for a data frame of pandas or polars, or a table of pyarrow."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from qhat.files import pairing, parquet
from qhat.files.arrival import Row, as_forecasts, in_order
from qhat.files.calibration import calibrate
from qhat.files.fitting import Fitting
from qhat.files.table import Table
from qhat.pipeline import Pipeline
from qhat.reading.plain import headings_of, is_arrow, plain
from qhat.settings import loading, options
from qhat.web.notebook import Report, framed, shown
from qhat.web.page import Recorder
from qhat_core.config import JoinConfig, require
from qhat_core.effects import Answer, Effects, Reject
from qhat_core.errors import Rejected, SetupError
from qhat_core.events import Event, Fields
from qhat_core.identity import identify
from qhat_core.records import flat_region

log = logging.getLogger("qhat")
_PER_DAY = {"d": 1.0, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_DAYS = -719_161, 2_932_895  # since 1970, of the years 1 to 9999 in any time zone
_OWN_COLUMNS = ("row", "interval_low", "interval_high", "answer", "covered")  # besides the fields of an answer


class Replay:
    """What came of a frame. It prints as its reports, and shows in a notebook as the page of `qhat replay --report`."""

    def __init__(
        self, answers: Any, reports: dict[str, Report], errors: dict[int, Rejected], recorder: Recorder
    ) -> None:
        self.answers = answers  # a frame with a row for each answer, in the order of the given rows
        self.reports = reports  # by model
        self.errors = errors  # by the position of a row, from 0
        self._recorder = recorder

    def __repr__(self) -> str:
        return "\n\n".join(
            [*map(repr, self.reports.values()), *[f"Rejected rows: {len(self.errors):,}"] * bool(self.errors)]
        )

    def _repr_html_(self) -> str:
        return framed(self._recorder.page("replay").decode(), 900)


def _column(frame: Any, heading: Any) -> list[Any]:
    """NaN is a missing value."""
    cells = parquet.cells(frame[heading]) if is_arrow(frame) else plain(_in_range(frame[heading]).to_list())
    return [None if each != each else each for each in cells]


def _in_range(column: Any) -> Any:
    """polars panics at a date that Python cannot hold, such as an infinite one. It becomes a missing value."""
    if not str(column.dtype).startswith("Date"):
        return column
    days = column.to_physical() / _PER_DAY[getattr(column.dtype, "time_unit", "d")]
    return column.set(~days.is_between(*_DAYS).fill_null(True), None)


def _like(frame: Any, columns: dict[str, list[Any]]) -> Any:
    """A frame of the same kind. Only pandas can hold both numbers and text in one column."""
    if type(frame).__module__.startswith("polars"):
        return type(frame)(columns, strict=False)
    if not is_arrow(frame):
        return type(frame)(columns)
    for key, cells in columns.items():
        if any(isinstance(each, str) or (isinstance(each, int) and abs(each) >= 2**63) for each in cells):
            columns[key] = [None if each is None else str(each) for each in cells]
    return type(frame).from_pydict(columns)


def _rows(frame: Any, settings: loading.Settings) -> Iterator[Row]:
    """Where each stands is `row` and its position."""
    columns = (_column(frame, heading) for heading in headings_of(frame))
    table = Table(list(map(str, headings_of(frame))), enumerate(zip(*columns, strict=True)))
    fitting = Fitting(settings, False)
    for number, pairs in pairing.pairs(table, fitting, pairing.FRAME, (True, True)):
        if isinstance(pairs, SetupError):
            raise SetupError(f"row {number}: {pairs}")
        yield from ((f"row {number}", pair) for pair in pairs)


def _position(event: Event) -> int:
    return int(event.origin.removeprefix("row "))


class _Answers:
    def __init__(self) -> None:
        self.rows: list[Fields] = []
        self.errors: dict[int, Rejected] = {}
        self._by_id: dict[tuple[str, str], list[tuple[float, Fields]]] = {}

    def take(self, effects: Effects) -> None:
        for answer, event in zip(effects.answers, effects.answered, strict=True):
            self._add(answer, event)
        for outcome in effects.outcomes:
            for time, row in self._by_id[outcome.issued.model, outcome.id]:  # an id can be used again
                if outcome.issued.context.time <= time <= outcome.time and (outcome.replaces or row["covered"] is None):
                    row |= {"label": outcome.class_name or outcome.label, "covered": outcome.covered}
        self.errors |= {_position(each.event): each.error for each in effects.notices if isinstance(each, Reject)}

    def _add(self, answer: Answer, event: Event) -> None:
        position, kept = _position(event), event.cargo or {}
        fields = {key: value for key, value in answer.to_dict().items() if key not in (answer.field, "probs")}
        self.rows.append({"row": position, **fields, **flat_region(answer), **kept, "label": None, "covered": None})
        self._by_id.setdefault((str(identify(fields, "")), answer.id), []).append((event.time, self.rows[-1]))


def replay(frame: Any, *, models: Mapping[str, Mapping[str, Any]] | None = None, **settings: Any) -> Replay:
    """Read a frame as `qhat replay` reads a table, with the same settings. Raises `SetupError`."""
    known = loading.known(*loading.PER_MODEL, JoinConfig, options.MappingOptions)
    loading.refuse_unknown(settings, [*known, "delay"], "replay()")
    for model, own in (models or {}).items():
        loading.refuse_unknown(own, loading.known(*loading.PER_MODEL), f"the settings of model {model!r}")
    require(
        hasattr(frame, "shape") and hasattr(frame, "columns") and len(set(headings_of(frame))) == len(frame.columns),
        "replay() takes a data frame that is not lazy, and whose headings all differ",
    )
    require(isinstance(settings.get("calibration", ""), str), "calibration must be the path of a file")
    given, answers = loading.Settings(settings, models or {}), _Answers()
    for field in given.get(options.MappingOptions).keep_fields:
        require(field not in _OWN_COLUMNS, f"keep_fields cannot pass through {field}, which is qhat's own; rename it")
    calibrate(pipeline := Pipeline(replace(given.engine(), finite=True)), given)
    recorder, rows = Recorder(pipeline), as_forecasts(_rows(frame, given), pipeline.engine.config)
    for effects in pipeline.pump(in_order(rows, None, given), Recorder.BATCH):
        answers.take(effects)
        recorder.take(effects)
    first = "".join(f"; row {row}: {error}" for row, error in list(answers.errors.items())[:1])
    require(bool(answers.rows), f"the frame has no usable prediction{first}")
    if answers.errors:
        log.warning("%d rows were rejected%s", len(answers.errors), first)
    answers.rows.sort(key=lambda row: row["row"])
    columns = {
        key: [row.get(key) for row in answers.rows] for key in dict.fromkeys(k for row in answers.rows for k in row)
    }
    reports = {name: shown(report) for name, report in pipeline.reports().items()}
    return Replay(_like(frame, columns), reports, answers.errors, recorder)

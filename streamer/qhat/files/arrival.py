"""Putting the predictions and labels of files into their order of arrival, in constant memory."""

import logging
import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any

from qhat.reading.pair import Pair
from qhat.reading.quantiles import fold, forecast_of, is_long
from qhat.reading.times import AmbiguousDate, seconds
from qhat.settings.loading import Settings
from qhat.settings.options import MappingOptions, ReplayOptions
from qhat_core.catalogue import read_fields
from qhat_core.config import EngineConfig
from qhat_core.errors import Reason, Rejected, SetupError
from qhat_core.events import Event, Fields, Labelling, Prediction, Unreadable
from qhat_core.state.parts import decode, encode
from qhat_core.values import identifier

log = logging.getLogger("qhat")
Row = tuple[str, Pair | Rejected]  # where it stands, and what it holds or what is wrong with it
_NEVER = 7.3e9  # past the year 2200, where a date such as 9999-12-31 stands for none
_WITHOUT = "; or, to do without these times, map the predictions' time to nothing: --prediction-fields time="
_PEEK = 100_000  # bad rows to pass, in search of one that shows whether there are times


def in_order(rows: Iterable[Row], labels: Iterable[Row] | None, settings: Settings) -> Iterator[Event]:
    """The events of some rows, and of any others that hold the labels. Without times, those come `delay` rows late."""
    delay, date_order = settings.get(ReplayOptions).delay, settings.get(MappingOptions).date_order
    rows, more = iter(rows), iter(labels or ())
    head, more_head = _through_first_pair(rows), _through_first_pair(more)
    of_predictions = head[-1][1] if head else None
    of_labels = of_predictions if labels is None else more_head[-1][1] if more_head else None
    if isinstance(of_predictions, Pair) and isinstance(of_labels, Pair) and of_labels.labelled_at is not None:
        if of_predictions.predicted_at is None:
            raise SetupError("the labels have times but the predictions have none; name that column prediction_time")
        if delay:
            raise SetupError("--delay cannot be used with times, which already say when each label arrives")
        return _by_time(chain(head, rows, more_head, more), date_order)
    if settings.engine().has_default_label:
        raise SetupError("default_label needs the times of predictions and labels, to know when the deadline passes")
    if labels is None:
        return _delayed(_alone(chain(head, rows)), delay, _PredictionTimes(date_order))
    return _delayed(_joined(chain(head, rows), chain(more_head, more)), delay, _PredictionTimes(date_order))


class _PredictionTimes:
    """The times of predictions whose labels have none. They set no order, so a row can do without."""

    def __init__(self, date_order: str | None) -> None:
        self._date_order = date_order
        self._warned = False
        self.first = 0.0
        self.last = 0.0
        self._previous: float | None = None

    def of(self, pair: Pair, where: str) -> float | None:
        """A row with no usable time takes that of the row before it."""
        if pair.predicted_at is None or pair.predicted_at == "":
            return self._previous
        try:
            time = seconds(pair.predicted_at, self._date_order)
        except AmbiguousDate as doubt:
            raise SetupError(f"{where}: {doubt}{_WITHOUT}") from None
        except Rejected as error:
            if not self._warned:
                log.warning("%s: %s; such rows take the time of those before them", where, error)
            self._warned = True
            return self._previous
        if time < _NEVER:
            self.first = min(self.first or time, time)
            self.last = max(self.last, time)
            self._previous = time
        return self._previous


def _refuse_serial_days(first: float | None, last: float, advice: str = "") -> None:
    if first and 30_000 < first <= last < 60_000:
        raise SetupError(
            f"times such as {first:g} could be seconds or a spreadsheet's days; save them as dates{advice}"
        )


def _alone(rows: Iterable[Row]) -> Iterator[tuple[str, Pair | Rejected, str | None]]:
    for where, pair in rows:
        yield where, pair, None


def _through_first_pair(rows: Iterator[Row]) -> list[Row]:
    head = []
    for row in islice(rows, _PEEK):
        head.append(row)
        if isinstance(row[1], Pair):
            break
    return head


def _delayed(
    rows: Iterable[tuple[str, Pair | Rejected, str | None]], delay: int, times: _PredictionTimes
) -> Iterator[Event]:
    """Each row comes with where its label stands, if that is in another file."""
    held: deque[tuple[int, Event]] = deque()
    predictions = 0
    for where, pair, elsewhere in rows:
        if isinstance(pair, Rejected):
            yield Unreadable(where, None, pair)
        elif pair.prediction is None:
            yield Labelling(0.0, where, None, pair.label or {}, 0.0)
        else:
            at = times.of(pair, where)
            yield (prediction := Prediction(at or 0.0, where, pair.kept, pair.prediction, at))
            predictions += 1
            if pair.label is not None:
                held.append(
                    (predictions + delay, Labelling(0.0, elsewhere or where, None, pair.label, 0.0, prediction))
                )
            while held and held[0][0] <= predictions:
                yield held.popleft()[1]
    yield from (label for _, label in held)
    _refuse_serial_days(times.first, times.last, _WITHOUT)


def _pack(event: Fields, kept: Fields | None = None) -> bytes:
    return _encoded((read_fields(event), kept))


def _encoded(value: Any) -> bytes:
    try:
        return encode(value)
    except (OverflowError, TypeError):
        raise Rejected(Reason.BAD_FIELD, "the row holds a value that is too large, or is not plain data") from None


def _scratch(table: str) -> sqlite3.Connection:
    """A database with no name is a temporary file, which SQLite deletes."""
    database = sqlite3.connect("")
    database.execute(f"CREATE TABLE {table}")
    return database


def as_forecasts(rows: Iterator[Row], models: EngineConfig) -> Iterator[Row]:
    """The same rows, unless they are quantiles. Those of one forecast need not stand together."""
    head = _through_first_pair(rows)
    return _folded(chain(head, rows), models) if head and is_long(head[-1][1]) else chain(head, rows)


def _folded(rows: Iterable[Row], models: EngineConfig) -> Iterator[Row]:
    with closing(_scratch("quantiles (forecast, place, pair)")) as database:
        for where, pair in rows:
            try:
                if isinstance(pair, Rejected):
                    raise pair
                parts = pair.prediction, pair.label, pair.predicted_at, pair.labelled_at, pair.kept
                row = forecast_of(pair) if pair.prediction else where, where, _encoded(parts)
                database.execute("INSERT INTO quantiles VALUES (?, ?, ?)", row)
            except Rejected as error:
                yield where, error
        query = "SELECT min(rowid) OVER (PARTITION BY forecast), place, pair FROM quantiles ORDER BY 1, rowid"
        for _, found in groupby(database.execute(query), itemgetter(0)):
            same = list(found)
            pairs = [Pair(*decode(each[2])) for each in same]
            yield same[0][1], pairs[0] if pairs[0].prediction is None else fold(pairs, models)


def _by_time(rows: Iterable[Row], date_order: str | None) -> Iterator[Event]:
    with closing(_scratch("events (time, is_label, place, event)")) as database:
        waiting: list[Any] = []
        for where, pair in rows:
            if len(waiting) > 1000:
                database.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", waiting)
                waiting = []
            try:
                if isinstance(pair, Rejected):
                    raise pair
                if pair.prediction:
                    waiting.append(
                        (seconds(pair.predicted_at, date_order), 0, where, _pack(pair.prediction, pair.kept))
                    )
                if pair.label:
                    waiting.append((seconds(pair.labelled_at, date_order), 1, where, _pack(pair.label)))
            except AmbiguousDate as doubt:
                raise SetupError(f"{where}: {doubt}") from None
            except Rejected as error:
                yield Unreadable(where, None, error)
        database.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", waiting)
        first, last = database.execute("SELECT min(time), max(time) FROM events").fetchone()
        _refuse_serial_days(first, last)
        for time, is_label, where, packed in database.execute("SELECT * FROM events ORDER BY time, is_label, rowid"):
            fields, kept = decode(packed)
            yield Labelling(time, where, kept, fields) if is_label else Prediction(time, where, kept, fields)


def _joined(rows: Iterable[Row], labels: Iterable[Row]) -> Iterator[tuple[str, Pair | Rejected, str | None]]:
    """Each prediction with the label of its id from the other file, and then the labels that are left."""
    with closing(_scratch("labels (id, place, label)")) as database:
        for where, pair in labels:
            try:
                if isinstance(pair, Rejected):
                    raise pair
                label = pair.label or {}
                database.execute(
                    "INSERT INTO labels VALUES (?, ?, ?)", (identifier(label.get("id")), where, _pack(label))
                )
            except Rejected as error:
                yield where, error, None
        database.execute("CREATE INDEX by_id ON labels (id)")
        for where, pair in rows:
            found = None
            if isinstance(pair, Pair) and pair.prediction is not None:
                with suppress(Rejected):  # the engine will say what is wrong with the id
                    id = identifier(pair.prediction.get("id"))
                    found = database.execute("SELECT rowid, label, place FROM labels WHERE id = ?", (id,)).fetchone()
                if found:
                    database.execute("DELETE FROM labels WHERE rowid = ?", found[:1])
                    pair.label = decode(found[1])[0]
            yield where, pair, found and found[2]
        for where, packed in database.execute("SELECT place, label FROM labels ORDER BY rowid"):
            yield where, Pair(None, decode(packed)[0]), None

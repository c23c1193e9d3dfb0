"""Putting the predictions and labels of files into their order of arrival, in constant memory."""

import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice

from qhat.reading.pair import Pair
from qhat.reading.times import AmbiguousDate, seconds
from qhat_core.catalogue import read_fields
from qhat_core.errors import Reason, Rejected, SetupError
from qhat_core.events import Event, Fields, Labelling, Prediction, Unreadable
from qhat_core.state.parts import decode, encode
from qhat_core.values import identifier

Row = tuple[str, Pair | Rejected]  # where it stands, and what it holds or what is wrong with it
_PEEK = 100_000  # bad rows to pass, in search of one that shows whether there are times


def in_order(
    rows: Iterable[Row], labels: Iterable[Row] | None, delay: int, date_order: str | None
) -> tuple[bool, Iterator[Event]]:
    """Whether the files have times, and their events. Without times, a label comes `delay` predictions late."""
    rows, more = iter(rows), iter(labels or ())
    head, more_head = _through_first_pair(rows), _through_first_pair(more)
    of_predictions, of_labels = (
        each[-1][1] if each else None for each in (head, head if labels is None else more_head)
    )
    if isinstance(of_predictions, Pair) and isinstance(of_labels, Pair) and of_labels.labelled_at is not None:
        if of_predictions.predicted_at is None:
            raise SetupError("the labels have times but the predictions have none; name that column prediction_time")
        if delay:
            raise SetupError("--delay cannot be used with times, which already say when each label arrives")
        return True, _by_time(chain(head, rows, more_head, more), date_order)
    if labels is None:
        return False, _delayed(((where, pair, None) for where, pair in chain(head, rows)), delay)
    return False, _delayed(_joined(chain(head, rows), chain(more_head, more)), delay)


def _through_first_pair(rows: Iterator[Row]) -> list[Row]:
    head = []
    for row in islice(rows, _PEEK):
        head.append(row)
        if isinstance(row[1], Pair):
            break
    return head


def _delayed(rows: Iterable[tuple[str, Pair | Rejected, str | None]], delay: int) -> Iterator[Event]:
    """Each row comes with where its label stands, if that is in another file."""
    held: deque[tuple[int, Event]] = deque()
    predictions = 0
    for where, pair, elsewhere in rows:
        if isinstance(pair, Rejected):
            yield Unreadable(where, None, pair)
        elif pair.prediction is None:
            yield Labelling(0.0, where, None, pair.label or {})
        else:
            yield (prediction := Prediction(0.0, where, pair.kept, pair.prediction))
            predictions += 1
            if pair.label is not None:
                held.append(
                    (predictions + delay, Labelling(0.0, elsewhere or where, None, pair.label, None, prediction))
                )
            while held and held[0][0] <= predictions:
                yield held.popleft()[1]
    yield from (label for _, label in held)


def _pack(event: Fields, kept: Fields | None = None) -> bytes:
    try:
        return encode((read_fields(event), kept))
    except (OverflowError, TypeError):
        raise Rejected(Reason.BAD_FIELD, "the row holds a value that is too large, or is not plain data") from None


def _scratch(table: str) -> sqlite3.Connection:
    """A database with no name is a temporary file, which SQLite deletes."""
    database = sqlite3.connect("")
    database.execute(f"CREATE TABLE {table}")
    return database


def _by_time(rows: Iterable[Row], date_order: str | None) -> Iterator[Event]:
    with closing(_scratch("events (time, is_label, place, event)")) as database:
        for where, pair in rows:
            try:
                if isinstance(pair, Rejected):
                    raise pair
                halves = (pair.predicted_at, pair.prediction, pair.kept), (pair.labelled_at, pair.label, None)
                for is_label, (time, fields, kept) in enumerate(halves):
                    if fields:
                        row = seconds(time, date_order), is_label, where, _pack(fields, kept)
                        database.execute("INSERT INTO events VALUES (?, ?, ?, ?)", row)
            except AmbiguousDate as error:
                raise SetupError(f"{where}: {error}") from None
            except Rejected as error:
                yield Unreadable(where, None, error)
        first, last = database.execute("SELECT min(time), max(time) FROM events").fetchone()
        if first and 30_000 < first <= last < 60_000:
            raise SetupError(f"times such as {first:g} could be seconds or a spreadsheet's days; save them as dates")
        for time, is_label, where, packed in database.execute("SELECT * FROM events ORDER BY time, is_label, rowid"):
            fields, kept = decode(packed)
            yield (Labelling if is_label else Prediction)(time, where, kept, fields)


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

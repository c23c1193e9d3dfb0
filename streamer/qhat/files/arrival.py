"""Putting the predictions and labels of files into their order of arrival, in constant memory."""

import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from qhat.reading.mapping import Pair
from qhat.reading.times import AmbiguousDate, seconds
from qhat_core.errors import Reason, Rejected, SetupError
from qhat_core.scores import EVENT_FIELDS
from qhat_core.values import identifier

Row = tuple[str, Pair | Rejected]  # where it stands, and what it holds or what is wrong with it
_PEEK = 100_000  # bad rows to pass, in search of one that shows whether there are times


class Arrival(NamedTuple):
    where: str
    pair: Pair | Rejected  # a prediction or a label, never both
    time: float = 0.0


def in_order(
    rows: Iterable[Row], labels: Iterable[Row] | None, delay: int, date_order: str | None
) -> tuple[bool, Iterator[Arrival]]:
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
    return False, _delayed(
        chain(head, rows) if labels is None else _joined(chain(head, rows), chain(more_head, more)), delay
    )


def _through_first_pair(rows: Iterator[Row]) -> list[Row]:
    head = []
    for row in islice(rows, _PEEK):
        head.append(row)
        if isinstance(row[1], Pair):
            break
    return head


def _delayed(rows: Iterable[Row], delay: int) -> Iterator[Arrival]:
    held: deque[tuple[int, Arrival]] = deque()
    predictions = 0
    for where, pair in rows:
        if isinstance(pair, Rejected) or pair.prediction is None:
            yield Arrival(where, pair)
            continue
        label, pair.label = pair.label, None
        yield Arrival(where, pair)
        if pair.prediction is not None:  # the consumer clears it on refusing the prediction
            predictions += 1
            if label is not None:
                held.append((predictions + delay, Arrival(pair.label_origin or where, Pair(None, label))))
        while held and held[0][0] <= predictions:
            yield held.popleft()[1]
    yield from (arrival for _, arrival in held)


def _pack(pair: Pair) -> bytes:
    events = [
        event and {key: event[key] for key in EVENT_FIELDS.intersection(event)}
        for event in (pair.prediction, pair.label)
    ]
    try:
        return msgspec.msgpack.encode(Pair(events[0], events[1], None, None, pair.kept))
    except (OverflowError, TypeError):
        raise Rejected(Reason.BAD_FIELD, "the row holds a value that is too large, or is not plain data") from None


_unpack = msgspec.msgpack.Decoder(Pair).decode


def _scratch(table: str) -> sqlite3.Connection:
    """A database with no name is a temporary file, which SQLite deletes."""
    database = sqlite3.connect("")
    database.execute(f"CREATE TABLE {table}")
    return database


def _by_time(rows: Iterable[Row], date_order: str | None) -> Iterator[Arrival]:
    with closing(_scratch("events (time, is_label, place, pair)")) as database:
        for where, pair in rows:
            try:
                if isinstance(pair, Rejected):
                    raise pair
                halves = (
                    (pair.predicted_at, Pair(pair.prediction, None, kept=pair.kept)),
                    (pair.labelled_at, Pair(None, pair.label)),
                )
                for is_label, (time, half) in enumerate(halves):
                    if half.prediction or half.label:
                        database.execute(
                            "INSERT INTO events VALUES (?, ?, ?, ?)",
                            (seconds(time, date_order), is_label, where, _pack(half)),
                        )
            except AmbiguousDate as error:
                raise SetupError(f"{where}: {error}") from None
            except Rejected as error:
                yield Arrival(where, error)
        first, last = database.execute("SELECT min(time), max(time) FROM events").fetchone()
        if first and 30_000 < first <= last < 60_000:
            raise SetupError(f"times such as {first:g} could be seconds or a spreadsheet's days; save them as dates")
        for time, where, packed in database.execute(
            "SELECT time, place, pair FROM events ORDER BY time, is_label, rowid"
        ):
            yield Arrival(where, _unpack(packed), time)


def _joined(rows: Iterable[Row], labels: Iterable[Row]) -> Iterator[Row]:
    """Each prediction with the labels of its id from the other file, and then the labels that are left."""

    def id_of(event: Any) -> str:
        return identifier(event.get("id"))

    with closing(_scratch("labels (id, place, pair)")) as database:
        for where, pair in labels:
            try:
                if isinstance(pair, Rejected):
                    raise pair
                database.execute("INSERT INTO labels VALUES (?, ?, ?)", (id_of(pair.label), where, _pack(pair)))
            except Rejected as error:
                yield where, error
        database.execute("CREATE INDEX by_id ON labels (id)")
        for where, pair in rows:
            if isinstance(pair, Pair) and pair.prediction is not None:
                try:
                    found = database.execute(
                        "SELECT rowid, pair, place FROM labels WHERE id = ?", (id_of(pair.prediction),)
                    ).fetchone()
                except Rejected as error:
                    pair, found = error, None
                if found and isinstance(pair, Pair):
                    database.execute("DELETE FROM labels WHERE rowid = ?", found[:1])
                    pair.label, pair.label_origin = _unpack(found[1]).label, found[2]
            yield where, pair
        for where, packed in database.execute("SELECT place, pair FROM labels ORDER BY rowid"):
            yield where, _unpack(packed)

"""From input records to events that are ready for the engine."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Final

from mypy_extensions import mypyc_attr

from qhat.kafka.clients.interface import BAD_HEADER, UNREADABLE
from qhat.kafka.clients.messages import Headers, Record
from qhat.reading.decode import decode
from qhat.reading.mapping import Mapper
from qhat.reading.pair import Pair
from qhat.reading.quantiles import folded, is_long
from qhat.reading.rows import pairs
from qhat.reading.times import seconds
from qhat.settings.loading import Settings
from qhat.settings.options import MappingOptions, RegistryOptions, TopicOptions
from qhat_core import limits
from qhat_core.errors import Reason, Rejected, SetupError, needs_extra
from qhat_core.events import Event, Fields, Labelling, Prediction, Skipped, Unreadable

Origin = tuple[str, int, int]  # a topic, partition and offset
HEADER_BYTES: Final = 8192  # a longer header is not passed on
_NOTHING: Final[Fields] = {}


@mypyc_attr(acyclic=True)
class Cargo:
    """What travels with an event: its message, for a dead letter, and what to pass through to its answer."""

    def __init__(self, raw: bytes | None, kept: Fields | None = None, headers: Headers | None = None) -> None:
        self.raw: Final = raw
        self.kept: Final = kept
        self.headers: Final = headers


def add_events(events: list[Event], time: float, origin: Any, pair: Pair, cargo: Cargo) -> None:
    """Those of a row whose times are in seconds."""
    prediction = None
    if pair.prediction is not None:
        events.append(prediction := Prediction(time, origin, cargo, pair.prediction, pair.predicted_at))
    if pair.label is not None:
        events.append(Labelling(time, origin, cargo, pair.label, pair.labelled_at, prediction))


def _response(data: bytes) -> Any:
    """Of the Open Inference Protocol, in either of its encodings."""
    try:
        return decode(data)
    except Rejected as error:
        if error.reason != Reason.MALFORMED or not data:
            raise
    try:
        from qhat.reading.inference import response
    except ImportError:
        raise SetupError(needs_extra("a response in Protobuf", "registry")) from None
    return response(data)


class Decoder:
    """`wait` is called with the trouble for as long as the schema registry is down. It can raise to give up."""

    def __init__(self, settings: Settings, wait: Callable[[str], None]) -> None:
        topics, mapping, registry = (
            settings.get(TopicOptions),
            settings.get(MappingOptions),
            settings.get(RegistryOptions),
        )
        self._mapper = Mapper(mapping, settings.engine())
        self._plain = self._mapper.plain
        self._roles = {
            name: (name in topics.predictions, name in topics.labels) for name in topics.predictions + topics.labels
        }
        self._kept_headers = frozenset(name.lower() for name in mapping.keep_headers)
        self._date_order = mapping.date_order
        self._needs_key = "_key" in self._mapper.names() or mapping.preset == "seldon"
        self._wait = wait
        self._registry: Any = None
        self._protobuf = frozenset(topics.predictions if mapping.preset in ("oip", "seldon") else ())
        if registry.registry_url:
            try:
                from qhat.reading.registry import Registry
            except ImportError:
                raise SetupError(needs_extra("registry_url", "registry")) from None
            self._registry = Registry(registry)

    def events(self, records: Iterable[Record], most: float = math.inf) -> Iterator[Event]:
        """A message can hold many rows. Once there have been `most` events, no further one is taken from `records`."""
        for record in records:
            events = self._events(record)
            for event in events:
                event.read_at = record.read_at
                yield event
            if (most := most - len(events)) <= 0:
                return

    def _events(self, record: Record) -> list[Event]:
        topic, number = record.partition
        origin: Any = topic, number, record.offset
        try:
            headers = self._headers_to_keep(record) if record.headers else None
            if record.value is None:  # a tombstone, such as follows each delete in a change log
                return [Skipped(filtered=1)]
            binary = topic in self._protobuf and record.value[:1] in b"\n\x12\x1a\x22\x2a"  # a response's first field
            rows = self._rows(record, _response(record.value) if binary else self._value(record.value))
        except Rejected as error:
            return [Unreadable(origin, Cargo(record.value), error)]
        # Each row of a large message has its own dead letter, which must not repeat all of the message.
        raw = record.value if len(rows) == 1 else None
        events: list[Event] = [] if rows else [Skipped(filtered=1)]
        for pair in rows:
            try:
                if isinstance(pair, Rejected):
                    raise pair
                pair.predicted_at, pair.labelled_at = self._seconds(pair.predicted_at), self._seconds(pair.labelled_at)
                add_events(events, record.time, origin, pair, Cargo(raw, pair.kept, headers))
            except Rejected as error:
                events.append(Unreadable(origin, Cargo(raw), error))
        return events

    def _rows(self, record: Record, value: Any) -> list[Pair | Rejected]:
        if (topic := record.partition[0]) not in self._roles:
            if not isinstance(value, dict):
                raise Rejected(Reason.MALFORMED, f"a message of {topic} must be one label, as qhat send writes it")
            return [Pair(None, value, None, value.get("time"))]
        predictions, labels = self._roles[topic]
        rows = pairs(self._mapper, value, _NOTHING if self._plain else self._about(record), predictions, labels)
        return folded(rows, self._mapper.models) if rows and is_long(rows[0]) else rows

    def _seconds(self, time: Any) -> float | None:
        return None if time is None or time == "" else seconds(time, self._date_order)

    def _headers_to_keep(self, record: Record) -> list[tuple[str, bytes | None]] | None:
        if record.headers[0][0] == UNREADABLE:
            if record.headers[0][1] == BAD_HEADER:
                raise Rejected(Reason.MALFORMED, "the name of a header is not UTF-8")
            raise Rejected(Reason.TOO_LARGE, "the message is over 4 MiB, or ends a batch that inflates to over 64 MiB")
        kept = {
            key: value
            for key, value in record.headers
            if key.lower() in self._kept_headers and len(value or b"") <= HEADER_BYTES
        }
        return list(kept.items()) or None

    def _value(self, data: bytes) -> Any:
        if not data or data[0] or not 5 <= len(data) <= limits.EVENT_BYTES:
            return decode(data)
        if self._registry is None:
            raise Rejected(Reason.MALFORMED, "not JSON, but perhaps in a schema registry's format; set registry_url")
        from qhat.reading.registry import RegistryDown

        while True:
            try:
                return self._registry.decode(data)
            except RegistryDown as error:
                self._wait(str(error))

    def _about(self, record: Record) -> dict[str, Any]:
        headers = {key.lower(): (value or b"").decode(errors="backslashreplace") for key, value in record.headers}
        key: Any = None
        if self._needs_key and record.key:
            key = record.key.decode(errors="backslashreplace")
            if record.key[0] in b"\0{":
                with suppress(Rejected):
                    key = self._value(record.key)
        return {"_key": key, "_headers": headers, "_topic": record.partition.topic}

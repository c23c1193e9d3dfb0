"""From input records to events that are ready for the engine."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import cython

from qhat.decode import decode, parts
from qhat.kafka.client import BAD_HEADER, UNREADABLE
from qhat.kafka.messages import Headers, Partition, Record
from qhat.options import MappingOptions, RegistryOptions, TopicOptions
from qhat.reading.mapping import Mapper, Pair
from qhat.reading.paths import Fields
from qhat.reading.times import seconds
from qhat.settings import Settings
from qhat_core import limits
from qhat_core.errors import Reason, Rejected, SetupError

Origin = tuple[str, int, int]  # a topic, partition and offset
Refuse = Callable[[Origin, Rejected, bytes | None], None]
HEADER_BYTES = 8192  # a longer header is not passed on


@cython.no_gc
@cython.cclass
class Item:
    """One row of a message: a prediction, a label or both."""

    def __init__(
        self, time: float, origin: Origin, prediction: Fields | None, label: Fields | None, raw: bytes | None = None
    ) -> None:
        self.time, self.origin, self.prediction, self.label = time, origin, prediction, label
        self.raw = raw  # for a dead letter
        self.predicted_at: float | None = None
        self.labelled_at: float | None = None
        self.kept: Fields | None = None  # to pass through to the answer, as the headers are
        self.headers: Headers | None = None


class Decoder:
    """`wait` is called with the trouble for as long as the schema registry is down. It can raise to give up."""

    def __init__(self, settings: Settings, wait: Callable[[str], None]) -> None:
        topics, mapping, registry = (
            settings.get(TopicOptions),
            settings.get(MappingOptions),
            settings.get(RegistryOptions),
        )
        self.filtered = 0  # messages, for the caller to collect
        self._count = 0  # rows in the present batch
        self._partition: Partition | None = None  # of the last record
        self._mapper = Mapper(mapping, settings.model_configs())
        self._plain = self._mapper.plain
        self._roles = {
            name: (name in topics.predictions, name in topics.labels) for name in (*topics.predictions, *topics.labels)
        }
        self._kept_headers = frozenset(name.lower() for name in mapping.keep_headers)
        self._date_order = mapping.date_order
        self._needs_key = "_key" in self._mapper.names()
        self._wait = wait
        self._registry = None
        if registry.registry_url:
            try:
                from qhat.reading.registry import Registry
            except ImportError:
                raise SetupError(
                    "registry_url needs the registry extra; in a clone, run: pip install '.[registry]'"
                ) from None
            self._registry = Registry(registry)

    def items(self, records: Iterable[Record], refuse: Refuse, most: float = math.inf) -> Iterator[Item]:
        """A message can hold many rows. Once there have been `most`, no further one is taken from `records`."""
        self._count = 0
        for record in records:
            found = self._items(record, refuse)
            if isinstance(found, Item):
                yield found
            else:
                yield from found
            if self._count >= most:
                return

    def _items(self, record: Record, refuse: Refuse) -> Item | Iterable[Item]:
        if record.partition is not self._partition:
            self._partition = self._topic, self._number = record.partition
            self._predictions, self._labels = self._roles[self._topic]
        origin = self._topic, self._number, record.offset
        try:
            headers = self._headers_to_keep(record) if record.headers else None
            if record.value is None:  # a tombstone, such as follows each delete in a change log
                self.filtered += 1
                return []
            value = self._value(record.value)
            if not self._plain or type(value) is not dict:
                pairs = self._mapper.pairs(
                    value, {} if self._plain else self._about(record), self._predictions, self._labels
                )
                return self._rows(record, origin, pairs, headers, refuse)
            predicted, labelled = parts(value, self._predictions, self._labels)
        except Rejected as error:
            refuse(origin, error, record.value)
            return []
        item = Item(record.time, origin, value if predicted else None, value if labelled else None, record.value)
        item.headers = headers
        self._count += 1
        return item

    def _rows(
        self, record: Record, origin: Origin, pairs: list[Pair | Rejected], headers: Headers | None, refuse: Refuse
    ) -> Iterator[Item]:
        self.filtered += not pairs
        self._count += len(pairs)
        # Each row of a large message has its own dead letter, which must not repeat all of the message.
        raw = record.value if len(pairs) == 1 else None
        for pair in pairs:
            try:
                if isinstance(pair, Rejected):
                    raise pair
                item = Item(record.time, origin, pair.prediction, pair.label, raw)
                item.predicted_at, item.labelled_at = self._seconds(pair.predicted_at), self._seconds(pair.labelled_at)
                item.kept, item.headers = pair.kept, headers
            except Rejected as error:
                refuse(origin, error, raw)
            else:
                yield item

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

    def _value(self, data: bytes | None) -> Any:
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

"""With several shards: bringing each id's predictions and labels to one of them.

Every shard is also a router, for its share of the input partitions. Router r writes to shard s in partition
r * N + s of the routed topic. A partition per pair lets a shard merge its routers by time, as one shard merges its
inputs. Events travel in envelopes, whose key is their time. An empty envelope only says how far its router has got.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from zlib import crc32

from msgspec import Raw, msgpack

from qhat.kafka import pieces
from qhat.kafka.client import Client
from qhat.kafka.inputs import Inputs, Lane
from qhat.kafka.items import Item, Origin, Refuse
from qhat.kafka.messages import Message, Partition, Record
from qhat.kafka.topics import Topics
from qhat.reading.paths import Fields
from qhat.store.blocks import Cursor
from qhat_core import limits
from qhat_core.errors import Reason, Rejected
from qhat_core.scores import EVENT_FIELDS
from qhat_core.values import identifier

_ENVELOPE = 256 * 1024  # bytes
_ROW_BYTES, _FIELDS = 2 * limits.EVENT_BYTES, EVENT_FIELDS
_Pair = tuple[Fields | None, Fields | None, float | None, float | None, Fields | None]  # as in `mapping.Pair`
_encode = msgpack.Encoder().encode
_decode_envelope = msgpack.Decoder(list[Raw]).decode
_decode_row = msgpack.Decoder(tuple[float, Origin, _Pair, list[tuple[str, bytes | None]] | None, None]).decode


def slack(max_wait: float) -> float:
    """How many seconds of event time one router may be ahead of another."""
    return min(max(max_wait / 100, 2.0), 60.0)


def is_read_by(shard: int, topics: Topics, partition: Partition) -> bool:
    """Of an input, or of the routed topic."""
    first = 0 if partition.topic == topics.routed else crc32(partition.topic.encode())
    return (first + partition.number) % topics.shards == shard


def _routed(event: Fields | None, id: str) -> Fields | None:
    """Only the fields that the engine reads."""
    if event is None:
        return None
    routed = {key: value for key, value in event.items() if key in _FIELDS}
    routed["id"] = id
    return routed


class Router:
    def __init__(self, topics: Topics, number: int, slack: float) -> None:
        self._topics, self._number, self._span = topics, number, slack / 4
        self._time = 0.0
        self._messages: list[Message] = []
        # For each shard: the time of the last envelope, and the rows and bytes of the one that is open.
        self._told = [0.0] * topics.shards
        self._packed: list[list[Raw]] = [[] for _ in self._told]
        self._sizes = [0] * topics.shards

    def route(self, items: Iterable[Item], caught_up: Callable[[], bool], refuse: Refuse) -> list[Message]:
        self._messages = []
        for item in items:
            self._time = item.time or self._time
            try:
                id = identifier((item.prediction or item.label or {}).get("id"))  # both are of one id
                data = self._pack(item, id)
            except Rejected as error:
                refuse(item.origin, error, item.raw)
                continue
            shard = crc32(id.encode()) % len(self._told)
            if self._packed[shard] and (self._sizes[shard] > _ENVELOPE or self._time > self._told[shard] + self._span):
                self._seal(shard)
            if not self._packed[shard]:
                self._told[shard] = self._time
            self._packed[shard].append(Raw(data))
            self._sizes[shard] += len(data)
        reached = time.time() if caught_up() else self._time
        for shard in range(len(self._told)):
            if self._packed[shard]:
                self._seal(shard)
            if reached > self._told[shard] + self._span:
                self._told[shard] = reached
                self._seal(shard)
        return self._messages

    def _seal(self, shard: int) -> None:
        key, partition = b"%f" % self._told[shard], self._number * len(self._told) + shard
        self._messages += pieces.cut(self._topics.routed, key, _encode(self._packed[shard]), partition)
        self._packed[shard], self._sizes[shard] = [], 0

    def _pack(self, item: Item, id: str) -> bytes:
        pair = _routed(item.prediction, id), _routed(item.label, id), item.predicted_at, item.labelled_at, item.kept
        try:
            data = _encode((item.time, item.origin, pair, item.headers, None))
        except OverflowError:
            raise Rejected(Reason.BAD_FIELD, "the event holds a whole number of more than 64 bits") from None
        if len(data) > _ROW_BYTES:
            raise Rejected(Reason.TOO_LARGE, "the event is larger than the limit of 4 MiB")
        return data


class Routed(Inputs):
    """What the routers have sent to one shard. A silent router holds the others back, as it may only be behind."""

    def __init__(self, client: Client, topics: Topics, shard: int, slack: float, cursors: Mapping[str, Cursor]) -> None:
        reader = pieces.Whole(client.reader())
        super().__init__(client, reader, [topics.routed], partial(is_read_by, shard, topics), cursors)
        self._slack, self.lookahead = slack, 0

    def _time(self, lane: Lane, now: float) -> float:
        return float(lane.buffer[0].key or 0)

    def _limit(self) -> float:
        return min((lane.time for lane in self._lanes.values() if not lane.buffer), default=float("inf")) + self._slack

    def caught_up(self) -> bool:
        return super().caught_up() and self._limit() > time.time()


def _item(row: Raw) -> Item:
    when, origin, (prediction, label, predicted_at, labelled_at, kept), headers, _ = _decode_row(row)
    item = Item(when, origin, prediction, label)
    item.predicted_at, item.labelled_at, item.kept, item.headers = predicted_at, labelled_at, kept, headers
    return item


def unpack(envelopes: Iterable[Record]) -> Iterator[Item]:
    """Row by row, so that each is still in the processor's cache when it is used."""
    for envelope in envelopes:
        for row in _decode_envelope(envelope.value or b""):
            yield _item(row)

"""With several shards: bringing each id's predictions and labels to one of them.

Every shard is also a router, for its share of the input partitions. Router r writes to shard s in partition
r * N + s of the routed topic. A partition per pair lets a shard merge its routers by time, as one shard merges its
inputs. Events travel in envelopes, whose key is their time. An empty envelope only says how far its router has got.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Final
from zlib import crc32

from msgspec import Raw, msgpack

from qhat.kafka.clients.interface import Client
from qhat.kafka.clients.messages import Message, Partition, Record
from qhat.kafka.source import pieces
from qhat.kafka.source.decoder import Cargo, add_events
from qhat.kafka.source.inputs import Inputs, Lane
from qhat.kafka.topics import Topics
from qhat.reading.pair import Pair
from qhat.store.blocks import Cursor
from qhat_core import limits
from qhat_core.catalogue import read_fields
from qhat_core.errors import Reason, Rejected
from qhat_core.events import Event, Fields, Labelling, Prediction, Unreadable
from qhat_core.state.parts import decode, encode
from qhat_core.values import identifier

_ENVELOPE: Final = 256 * 1024  # bytes
_decode_envelope: Final = msgpack.Decoder(list[Raw]).decode


def slack(max_wait: float) -> float:
    """How many seconds of event time one router may be ahead of another."""
    return min(max(max_wait / 100, 2.0), 60.0)


def is_read_by(shard: int, topics: Topics, partition: Partition) -> bool:
    """Of an input, or of the routed topic."""
    first = 0 if partition.topic == topics.routed else crc32(partition.topic.encode())
    return (first + partition.number) % topics.shards == shard


def shard_of(id: str, shards: int) -> int:
    return crc32(id.encode()) % shards


def _pack(prediction: Prediction | None, label: Labelling | None, id: str) -> bytes:
    """One row, with only the fields that the engine reads."""
    first = prediction or label
    assert first is not None
    cargo: Cargo = first.cargo
    pair = (
        None if prediction is None else _routed(prediction.fields, id),
        None if label is None else _routed(label.fields, id),
        None if prediction is None else prediction.at,
        None if label is None else label.at,
        cargo.kept,
    )
    try:
        data: bytes = encode((first.time, first.origin, pair, cargo.headers, first.read_at))
    except OverflowError:
        raise Rejected(Reason.BAD_FIELD, "the event holds a whole number of more than 64 bits") from None
    if len(data) > 2 * limits.EVENT_BYTES:
        raise Rejected(Reason.TOO_LARGE, "the event is larger than the limit of 4 MiB")
    return data


def _routed(fields: Fields, id: str) -> Fields:
    routed = read_fields(fields)
    routed["id"] = id
    return routed


def unpack(envelopes: Iterable[Record]) -> Iterator[Event]:
    """Row by row, so that each is still in the processor's cache when it is used."""
    for envelope in envelopes:
        for row in _decode_envelope(envelope.value or b""):
            time, origin, pair, headers, read_at = decode(row)
            events: list[Event] = []
            cargo = Cargo(None, pair[4], headers and [(name, value) for name, value in headers])
            add_events(events, time, origin, Pair(pair[0], pair[1], pair[2], pair[3]), cargo)
            for event in events:
                event.read_at = read_at or 0.0
                yield event


class Router:
    def __init__(self, topics: Topics, number: int, slack: float) -> None:
        self._topics, self._number, self._span = topics, number, slack / 4
        self._time = 0.0
        self._messages: list[Message] = []
        # For each shard: the time of the last envelope, and the rows and bytes of the one that is open.
        self._told = [0.0] * topics.shards
        self._packed: list[list[Raw]] = [[] for _ in self._told]
        self._sizes = [0] * topics.shards

    def route(self, events: Iterable[Event]) -> list[Event]:
        """Put predictions and labels into envelopes, and give the events that are for this shard's own engine."""
        own: list[Event] = []
        held: Prediction | None = None  # until it is known whether a label stands beside it
        for event in events:
            beside = event.beside if isinstance(event, Labelling) else None
            if held is not None and beside is None:
                self._add(held, held, None, own)
            held = event if isinstance(event, Prediction) else None
            if isinstance(event, Labelling):
                self._add(beside or event, beside, event, own)
            elif held is None:
                own.append(event)
        if held is not None:
            self._add(held, held, None, own)
        return own

    def _add(
        self, first: Prediction | Labelling, prediction: Prediction | None, label: Labelling | None, own: list[Event]
    ) -> None:
        self._time = first.time or self._time
        try:
            data = _pack(prediction, label, id := identifier(first.fields.get("id")))
        except Rejected as error:
            own.append(Unreadable(first.origin, first.cargo, error))
            return
        shard = shard_of(id, len(self._told))
        if self._packed[shard] and (self._sizes[shard] > _ENVELOPE or self._time > self._told[shard] + self._span):
            self._seal(shard)
        if not self._packed[shard]:
            self._told[shard] = self._time
        self._packed[shard].append(Raw(data))
        self._sizes[shard] += len(data)

    def messages(self, until: float | None) -> list[Message]:
        """The envelopes so far. `until` is a time up to which the router is known to have read all that there is."""
        reached = self._time if until is None else until
        for shard in range(len(self._told)):
            if self._packed[shard]:
                self._seal(shard)
            if reached > self._told[shard] + self._span:
                self._told[shard] = reached
                self._seal(shard)
        messages, self._messages = self._messages, []
        return messages

    def _seal(self, shard: int) -> None:
        key, partition = repr(self._told[shard]).encode(), self._number * len(self._told) + shard
        self._messages += pieces.cut(self._topics.routed, key, encode(self._packed[shard]), partition)
        self._packed[shard], self._sizes[shard] = [], 0


class Routed(Inputs):
    """What the routers have sent to one shard. A silent router holds the others back, as it may only be behind."""

    def __init__(self, client: Client, topics: Topics, shard: int, slack: float, cursors: Mapping[str, Cursor]) -> None:
        reader = pieces.Whole(client.reader())
        super().__init__(client, reader, [topics.routed], partial(is_read_by, shard, topics), cursors)
        self.slack, self.lookahead = slack, 0

    def _time(self, lane: Lane, now: float) -> float:
        return float(lane.buffer[0].key or 0)

    def _limit(self) -> float:
        silent = min((lane.time for lane in self._lanes.values() if not lane.buffer), default=math.inf)
        return min(silent + self.slack, super()._limit())

    def _barrier(self, lane: Lane) -> int:
        """A router's vote can be readable a moment before the envelopes that it committed with that."""
        return lane.written

    def caught_up(self) -> bool:
        return super().caught_up() and self._limit() > self._clock.time()

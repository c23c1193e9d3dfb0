"""Reading, writing and staying in a group with kafka-python."""

import gc
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from kafka import (
    ConsumerRebalanceListener,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.structs import MemberState

from qhat.kafka.clients.interface import (
    POLL_RECORDS,
    QUICK,
    SLOW,
    BrokerError,
    OutOfRange,
    commit_seconds,
    discard,
    within,
)
from qhat.kafka.clients.messages import Message, Partition, Record

T = TypeVar("T")


@contextmanager
def translated(what: str) -> Iterator[None]:
    try:
        yield
    except errors.OffsetOutOfRangeError:
        raise OutOfRange from None
    except errors.KafkaError as error:
        raise BrokerError(f"could not {what}: {error}") from None


class _Litter:
    """The library leaves its buffers in cycles, which the collector would let pile up, as it counts no bytes."""

    def __init__(self) -> None:
        self._bytes = 0

    def add(self, size: int) -> None:
        self._bytes += size
        if self._bytes > 24 << 20:
            self._bytes = 0
            gc.collect()


_litter = _Litter()


def call_within(seconds: float, what: str, call: Callable[[], T]) -> T:
    with translated(what):
        return within(seconds, what, call)


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    """A poll that times out during a rebalance can lose the join, and never rejoin. So one poll runs until closed."""

    def __init__(self, consumer: Any, topic: str) -> None:
        self._consumer = consumer
        self._joined = False
        self._error: Exception | None = None
        consumer.subscribe([topic], listener=self)
        threading.Thread(target=self._stay, daemon=True, name="group").start()

    def _stay(self) -> None:
        try:
            while True:
                self._consumer.poll(10 * 86400_000)
        except Exception as error:  # as it does once closed
            self._error = error

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._consumer.pause(*assigned)

    def on_partitions_revoked(self, revoked: Any) -> None:
        """Fencing, not this call, is what stops the last owner."""

    def poll(self, timeout: float) -> set[int] | None:
        time.sleep(timeout)
        if self._error:
            raise BrokerError(f"could not stay in the group: {self._error}")
        state = self._consumer.group_metadata()
        self._joined = state.state == MemberState.STABLE or (self._joined and state.generation_id > 0)
        return {each.partition for each in self._consumer.assignment()} if self._joined else None

    def id(self) -> str:
        return str(self._consumer.group_metadata().member_id)

    def close(self) -> None:
        discard(self._consumer.close, 2)


class Reader:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._failure: Exception | None = None

    def assign(self, positions: Mapping[Partition, int]) -> None:
        self._failure = None
        self._consumer.unsubscribe()
        self._consumer.assign([TopicPartition(*each) for each in positions])
        for each, offset in positions.items():
            self._consumer.seek(TopicPartition(*each), offset)

    def poll(self, timeout: float) -> dict[Partition, list[Record]]:
        found: dict[Partition, list[Record]] = {}
        count = size = 0
        while count < POLL_RECORDS and size < 8 << 20 and not self._failure:
            try:
                with translated("read"):
                    polled = self._consumer.poll(0 if found else timeout * 1000, 100)
            except (BrokerError, OutOfRange) as error:
                self._failure = error  # for the next call, if this one has records to hand over
                break
            if not polled:
                break
            for each, records in polled.items():
                partition = Partition(*each)
                ours = [Record(partition, r.offset, r.timestamp / 1000, r.key, r.value, r.headers) for r in records]
                found.setdefault(partition, []).extend(ours)
                count += len(ours)
                size += sum([record.size for record in ours])
        _litter.add(size)
        if self._failure and not found:
            raise self._failure
        return found

    def position(self, partition: Partition) -> int:
        with translated("read"):
            return int(self._consumer.position(TopicPartition(*partition), 0))

    def pause(self, partition: Partition, paused: bool) -> None:
        (self._consumer.pause if paused else self._consumer.resume)(TopicPartition(*partition))

    def close(self) -> None:
        discard(self._consumer.close)


class Writer:
    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self._early: list[Message] = []
        self._transactional = bool(producer.config["transactional_id"])
        try:
            if self._transactional:
                call_within(QUICK, "start transactions", producer.init_transactions)
        except BrokerError:
            self.close()
            raise

    def abort(self, messages: Sequence[Message]) -> None:
        def abort() -> None:
            self._producer.begin_transaction()
            for m in messages:
                self._producer.send(m.topic, m.value, m.key, partition=m.partition)
            self._producer.flush(SLOW)
            self._producer.abort_transaction()

        call_within(SLOW, "abort", abort)

    def send(self, messages: Sequence[Message]) -> None:
        """This client can block on any send, so all wait for the commit, which has a deadline."""
        self._early += messages

    def commit(self, messages: Sequence[Message], group: str = "", positions: Mapping[Partition, int] = {}) -> None:
        producer, messages, self._early = self._producer, [*self._early, *messages], []

        def commit() -> None:
            if self._transactional:
                producer.begin_transaction()
            sent = [
                producer.send(m.topic, m.value, m.key, [(key, value or b"") for key, value in m.headers], m.partition)
                for m in messages
            ]
            producer.flush(SLOW)
            for message, future in zip(messages, sent, strict=True):
                if not future.succeeded():  # commit_transaction() would not notice
                    cause = future.exception or "no answer in time"
                    raise BrokerError(f"could not write to topic {message.topic}: {cause}")
            if positions:
                offsets = {TopicPartition(*each): OffsetAndMetadata(offset) for each, offset in positions.items()}
                producer.send_offsets_to_transaction(offsets, group)
            if self._transactional:
                producer.commit_transaction()

        if messages or positions:
            call_within(commit_seconds(0, messages), "commit", commit)
            _litter.add(sum(len(each.value or b"") for each in messages))

    def close(self) -> None:
        # close() flushes first, and gives up before it stops the sender if that flush times out.
        discard(lambda: self._producer.close(timeout=0))
        discard(self._producer._sender.force_close)

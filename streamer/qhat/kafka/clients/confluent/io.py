"""Reading and writing messages with confluent-kafka."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Final

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from qhat.kafka.clients.interface import (
    BAD_HEADER,
    POLL_RECORDS,
    QUICK,
    SLOW,
    TOO_LARGE,
    UNREADABLE,
    BrokerError,
    OutOfRange,
    commit_seconds,
    discard,
    within,
)
from qhat.kafka.clients.messages import Message, Partition, Record

_THEIRS: Any = confluent_kafka.Message  # whose methods take as long to look up as to call
_error: Final = _THEIRS.error
_topic: Final = _THEIRS.topic
_partition: Final = _THEIRS.partition
_offset: Final = _THEIRS.offset
_timestamp: Final = _THEIRS.timestamp
_key: Final = _THEIRS.key
_value: Final = _THEIRS.value


@contextmanager
def errors(what: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise BrokerError(f"could not {what}: {error.args[0].name()}, {error.args[0].str()}") from None
    except SystemError as error:  # how a fatal error arrives while a delivery report is being read
        raise BrokerError(f"could not {what}: {error.__cause__}") from None
    except TimeoutError:
        raise BrokerError(f"Kafka did not answer in time when asked to {what}") from None


class Reader:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._positions: dict[Partition, int] = {}
        self._failure: Exception | None = None

    def assign(self, positions: Mapping[Partition, int]) -> None:
        self._positions, self._failure = dict(positions), None
        with errors("read"):
            self._consumer.assign([TopicPartition(*each, offset) for each, offset in positions.items()])
            self._consumer.resume([TopicPartition(*each) for each in positions])

    def poll(self, timeout: float) -> dict[Partition, list[Record]]:
        if self._failure:
            raise self._failure
        with errors("read"):
            messages = self._consumer.consume(POLL_RECORDS, 0)
            if not messages and timeout and (first := self._consumer.poll(timeout)) is not None:
                messages = [first, *self._consumer.consume(POLL_RECORDS, 0)]
        found = self._sort(messages)
        for partition, records in found.items():
            self._positions[partition] = max(self._positions[partition], records[-1].offset + 1)
        return found

    def _sort(self, messages: list[Any]) -> dict[Partition, list[Record]]:
        found: dict[Partition, list[Record]] = {}
        partition, records = Partition("", -1), list[Record]()
        topic, number = partition
        for message in messages:
            if _error(message) is not None:
                self._note(message, found)
                continue
            if _partition(message) != number or _topic(message) != topic:
                topic, number = partition = Partition(message.topic(), message.partition())
                records = found.setdefault(partition, [])
            try:
                headers = message.headers() or ()  # called directly, it can return a broken list and hide its error
            except (UnicodeDecodeError, SystemError):
                headers = [(UNREADABLE, BAD_HEADER)]
            time = _timestamp(message)[1] / 1000
            records.append(Record(partition, _offset(message), time, _key(message), _value(message), headers))
        return found

    def _note(self, message: Any, found: dict[Partition, list[Record]]) -> None:
        """Most errors are retried by the library. The others are raised by the next poll."""
        error, partition = message.error(), Partition(message.topic(), message.partition())
        if error.code() == KafkaError._PARTITION_EOF:
            self._positions[partition] = max(self._positions[partition], message.offset())
        elif error.code() == KafkaError._BAD_COMPRESSION:  # the library skips the batch
            found.setdefault(partition, []).append(
                Record(partition, message.offset(), 0.0, None, None, [(UNREADABLE, TOO_LARGE)])
            )
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._failure = OutOfRange()
        elif error.fatal() or error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            self._failure = BrokerError(f"could not read: {error.name()}")

    def position(self, partition: Partition) -> int:
        with errors("read"):
            return int(max(self._positions[partition], self._consumer.position([TopicPartition(*partition)])[0].offset))

    def pause(self, partition: Partition, paused: bool) -> None:
        with errors("read"):
            (self._consumer.pause if paused else self._consumer.resume)([TopicPartition(*partition)])

    def close(self) -> None:
        discard(self._consumer.close)


class Writer:
    def __init__(self, producer: Any, transactional: bool, failures: list[str], consumer: Callable[[str], Any]) -> None:
        self._producer, self._transactional, self._failures, self._consumer = (
            producer,
            transactional,
            failures,
            consumer,
        )
        self._begun, self._sent = False, 0
        self._groups: dict[str, Any] = {}
        if transactional:
            with errors("start transactions"):
                within(QUICK + 1, "start transactions", lambda: producer.init_transactions(QUICK))

    def send(self, messages: Sequence[Message]) -> None:
        with errors("commit"):
            if self._transactional and not self._begun:
                within(SLOW, "commit", self._producer.begin_transaction)
                self._begun = True
            self._queue(messages)
        self._sent += len(messages)

    def commit(self, messages: Sequence[Message], group: str = "", positions: Mapping[Partition, int] = {}) -> None:
        seconds = commit_seconds(self._sent, messages)
        self.send(messages)
        self._begun, self._sent = False, 0
        # The library's own time limits do not hold when the broker goes away in the middle of a commit.
        within(seconds, "commit", lambda: self._commit(group, positions))

    def abort(self, messages: Sequence[Message]) -> None:
        producer = self._producer
        self.send(messages)
        self._begun = False
        with errors("abort"):
            within(SLOW, "abort", lambda: (producer.flush(SLOW), producer.abort_transaction(SLOW)))

    def _queue(self, messages: Sequence[Message]) -> None:
        """This never waits, so it stays on the thread whose cache holds the messages."""
        produce = self._producer.produce
        for m in messages:
            if m.headers or m.partition is not None:
                produce(m.topic, m.value, m.key, -1 if m.partition is None else m.partition, headers=list(m.headers))
            else:
                produce(m.topic, m.value, m.key)

    def _commit(self, group: str, positions: Mapping[Partition, int]) -> None:
        producer = self._producer
        with errors("commit"):
            if producer.flush(SLOW) or self._failures:
                raise BrokerError(
                    f"could not write to topic {self._failures[0]}" if self._failures else "could not write in time"
                )
            if positions:
                offsets = [TopicPartition(*each, offset) for each, offset in positions.items()]
                producer.send_offsets_to_transaction(offsets, self._group(group), SLOW)
            if self._transactional:
                producer.commit_transaction(SLOW)

    def _group(self, group: str) -> Any:
        """Only a consumer can describe its group to a producer."""
        if group not in self._groups:
            consumer = self._consumer(group)
            self._groups[group] = consumer.consumer_group_metadata()
            discard(consumer.close)
        return self._groups[group]

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge(blocking=False)
        self._producer = None

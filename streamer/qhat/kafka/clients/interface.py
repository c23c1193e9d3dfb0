"""The narrow interface that qhat needs from a Kafka client."""

import atexit
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple, Protocol, TypeVar

from qhat.kafka.clients.clock import Clock
from qhat.kafka.clients.messages import Message, Partition, Record

T = TypeVar("T")
# Seconds allowed for a question, and for the largest commit. A frozen broker never says no, and new clients avoid it.
QUICK, SLOW = 5.0, 25.0
REQUEST_MS = 4000  # after which a client drops a connection
SESSION_MS = 7000  # silence after which a process loses its shards; brokers allow no less than 6,000 by default
HEARTBEAT_MS = 1000
BATCH_BYTES = 64 * 1024 * 1024  # the most that one compressed batch may inflate to
UNREADABLE = "qhat-unreadable"  # the only header of a record that stands in for what could not be read
TOO_LARGE, BAD_HEADER = b"size", b"header"  # its values
POLL_RECORDS = 500  # a poll stops at about so many
RECORD_OVERHEAD = 300  # bytes of memory that a record takes besides its own
MESSAGE_BYTES = 32 * 1024 * 1024  # the largest message that qhat writes: 50,000 classes with the longest names


def commit_seconds(sent: int, messages: Sequence[Message]) -> float:
    """The time allowed for a commit of these, and of so many that were sent before."""
    size = sum(len(each.value or b"") for each in messages)
    return min(QUICK + (sent + len(messages)) / 2000 + size / 500_000, SLOW)


def read_ahead(partitions: int) -> int:
    """The bytes that may be held for each partition."""
    return max(1 << 20, (48 << 20) // partitions)


class BrokerError(Exception):
    """Kafka did not do what was asked. It may later."""

    def refuses(self, what: str) -> bool:
        """Whether Kafka gave one of these errors, by a pattern that ignores how each client spells it."""
        return bool(re.search(what, str(self).replace("_", ""), re.IGNORECASE))


class Topic(NamedTuple):
    id: str  # changes when a topic is deleted and made again; empty from a broker that gives none
    partitions: int
    replicas: int = 1


def known_id(id: object) -> str:
    """A topic id, or nothing for any of the ways in which clients and format 1 spell its absence."""
    return "" if str(id) in ("None", "00000000-0000-0000-0000-000000000000") else str(id)


def replaced(before: str, now: str) -> bool:
    """Whether two ids show that a topic was deleted and made again. An unknown one shows nothing."""
    return bool(known_id(before) and now and before != now)


class Replaced(Exception):
    """A topic is no longer the one whose offsets are held."""


class OutOfRange(Exception):
    """A partition no longer holds the offset that was to be read next."""


class Reader(Protocol):
    """Reads committed records from partitions of the caller's choice. It belongs to no group."""

    def assign(self, positions: Mapping[Partition, int]) -> None:
        """Read exactly these partitions, from these offsets."""

    def poll(self, timeout: float) -> Mapping[Partition, Sequence[Record]]:
        """Raises `OutOfRange`."""

    def position(self, partition: Partition) -> int:
        """The offset after all that `poll` has returned or skipped."""

    def pause(self, partition: Partition, paused: bool) -> None: ...

    def close(self) -> None: ...


class Writer(Protocol):
    def abort(self, messages: Sequence[Message]) -> None:
        """Write them in a transaction that is then aborted, which leaves a marker in each of their partitions."""

    def send(self, messages: Sequence[Message]) -> None:
        """Hand over the first messages of the next commit."""

    def commit(self, messages: Sequence[Message], group: str = "", positions: Mapping[Partition, int] = {}) -> None:
        """Write all of it in one transaction. After a `BrokerError` the outcome is unknown: close the writer."""

    def close(self) -> None: ...


class Member(Protocol):
    """A member of the consumer group that deals out the partitions of one topic. It reads nothing."""

    def poll(self, timeout: float) -> set[int] | None:
        """The partitions dealt to this member. None while it is not in the group."""

    def id(self) -> str: ...

    def close(self) -> None: ...


class Client(Protocol):
    """Every call ends within a bounded time, and fails with `BrokerError`."""

    clock: Clock

    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        """Those of the topics that exist."""

    def create(self, name: str, partitions: int | None, config: Mapping[str, str], replicas: int | None = None) -> None:
        """Make a topic, unless another process just did. It may be slow to show. None means the broker's default."""

    def config(self, topic: str) -> dict[str, str]: ...

    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]: ...

    def ends(self, partitions: Collection[Partition], committed: bool = True) -> dict[Partition, int]:
        """The offsets up to which every transaction has ended, or else those up to which anything is written."""

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The group's offsets, for those of the partitions that have one."""

    def members(self, group: str) -> dict[str, set[int]]:
        """Each with the partitions that the group's coordinator says it has. None of them during a rebalance."""

    def member(self, group: str, topic: str) -> Member:
        """It outlives this client."""

    def reader(self, foreign: bool = False) -> Reader:
        """`foreign` is for topics that others write, whose compressed batches may inflate to any size."""

    def writer(self, transactional_id: str | None) -> Writer:
        """Fences every earlier writer of this id, and settles its open transaction. With no id, it uses none."""

    def close(self) -> None: ...


def is_open(client: Client, partition: Partition) -> bool:
    """Whether the partition holds a transaction that has not ended."""
    written = client.ends([partition], committed=False)
    return client.ends([partition])[partition] < written[partition]


def read_range(client: Client, reader: Reader, partition: Partition, end: int) -> Iterator[Sequence[Record]]:
    """What a reader that is assigned to the partition finds before `end`, poll by poll. Raises `OutOfRange`."""
    while reader.position(partition) < end:
        records = reader.poll(0.2).get(partition, ())
        yield records
        if not records:
            client.ends([partition])  # fails if the broker has gone


def within(seconds: float, what: str, call: Callable[[], T]) -> T:
    """Give up on a call that a client would let block for ever. The caller must then discard that client."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True, name=what)
    thread.start()
    thread.join(seconds)
    if not future.done():
        raise BrokerError(f"Kafka did not answer within {seconds:.0f} s when asked to {what}")
    return future.result()


def discard(close: Callable[[], object], seconds: float = 0.1) -> None:
    """Closing can block too, while a broker is away. After `seconds` it goes on in the background."""
    with suppress(Exception):
        within(seconds, "close", close)


@atexit.register
def _finish_closing() -> None:
    deadline = time.monotonic() + 2
    for thread in threading.enumerate():
        if thread.name == "close":
            thread.join(deadline - time.monotonic())

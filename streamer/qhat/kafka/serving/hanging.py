"""Noticing and ending a transaction that Kafka has left hanging.

A coordinator can record a transaction as ended, yet write no marker to partitions that have no leader just then. In
each of them, the records then share the fate of the next transaction to write there, and those fates can differ.
So no transaction may follow one that hangs, except one that aborts in every partition.
"""

import logging
from collections.abc import Callable

from qhat.kafka.clients.interface import QUICK, BrokerError, Client, Writer, is_open
from qhat.kafka.clients.messages import Message, Partition
from qhat.kafka.topics import Topics

log = logging.getLogger("qhat")


def await_marker(client: Client, end: Callable[[], int], marker: int) -> None:
    """Wait for the readable end of the state partition to pass the offset at which a commit's marker is due."""
    reached: list[int] = []

    def passed() -> bool:
        reached.append(end())
        return reached[-1] > marker

    if not client.clock.until(passed, QUICK, 0.2):
        raise BrokerError("Kafka took a commit, but has not made it readable")
    if reached[-1] > marker + 1:  # the marker may then be that of another process's abort
        raise BrokerError("the state topic has more records than this process wrote")


def end_hanging(client: Client, writer: Writer, topics: Topics, shard: int) -> None:
    """Call once the last owner is fenced. A marker ends whatever its producer has open, so abort in every partition."""
    state = Partition(topics.state, shard)
    if not is_open(client, state):
        return
    log.warning("Kafka left a transaction hanging in %s; it is aborted, and its input is read again", state)
    found = client.topics(topics.own.keys() - {topics.state})
    others = [Partition(name, number) for name, topic in found.items() for number in range(topic.partitions)]
    writer.abort([Message(name, b"qhat-abort", None, (), number) for name, number in (state, *others)])
    if not client.clock.until(lambda: not is_open(client, state), QUICK):
        raise BrokerError(f"{state} holds an open transaction of another producer")

"""What the commands topic remembers of a deployment. It is kept for ever, and so outlives a lost state topic.

A shard adds a record with the first commit that it ever makes, and again whenever its inputs change or its state is
found to be gone. Two more records say when the old shards begin to leave, and when their number has changed.
"""

import logging
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing, suppress

import msgspec
from msgspec import Struct

from qhat.kafka.clients.interface import BrokerError, Client, OutOfRange, read_range
from qhat.kafka.clients.messages import Message, Partition, Record
from qhat.kafka.commands import LAYOUT, LEAVING, NOT_COMMANDS, RESULT, START, Result, order_id
from qhat.kafka.source.routing import is_read_by
from qhat.kafka.topics import Layout, Topics
from qhat.store.blocks import Cursor
from qhat_core.config import require

log = logging.getLogger("qhat")


class Start(Struct):
    shard: int
    inputs: list[str]
    state_lost: float | None = None  # when this shard last found its state gone


def stored_layout(client: Client, topics: Topics) -> Layout | None:
    """None before the first start."""
    found = client.topics([first := f"{topics.output}.state", topics.commands])
    changed = History(client, topics).layout if topics.commands in found else None
    return changed or (Layout(found[first].partitions) if first in found else None)


class History:
    def __init__(self, client: Client, topics: Topics) -> None:
        self._client, self._topics = client, topics
        self._inputs: list[str] | None = None  # of the latest start
        self._starts: dict[int, Start] = {}
        self.layout: Layout | None = None
        self.leaving = False  # whether a change of the number of shards has left some, and has not ended
        self.firsts: dict[str, int] = {}  # the offset of every command. A later record with its id is no command.
        self._offsets: dict[str, int] = {}  # of those that a shard may have yet to obey
        self._answered: defaultdict[int, set[str]] = defaultdict(set)  # by shard
        partition = Partition(topics.commands, 0)
        start, end = client.starts([partition])[partition], client.ends([partition])[partition]
        self._end = end
        if start < end:
            with closing(client.reader()) as reader:
                reader.assign({partition: start})
                try:
                    for records in read_range(client, reader, partition, end):
                        for record in records:
                            self._note(record)
                except OutOfRange:
                    raise BrokerError(f"records of {partition} were deleted while they were being read") from None

    def _note(self, record: Record) -> None:
        with suppress(msgspec.DecodeError):
            if record.key == START:
                start = msgspec.json.decode(record.value or b"", type=Start)
                self._starts[start.shard], self._inputs = start, start.inputs
            elif record.key == LAYOUT:
                self.layout = msgspec.json.decode(record.value or b"", type=Layout)
                self.leaving = False
                done = set[str]().union(*self._answered.values())
                self._offsets = {id: offset for id, offset in self._offsets.items() if id not in done}
            elif record.key == LEAVING:
                self.leaving = True
            elif record.key == RESULT:
                result = msgspec.json.decode(record.value or b"", type=Result)
                self._answered[result.shard].add(result.id)
            elif record.key not in NOT_COMMANDS and (id := order_id(record)) not in self.firsts:
                self.firsts[id] = self._offsets[id] = record.offset

    def check_inputs(self, stored: Collection[str] = ()) -> None:
        """Refuse to be a second deployment under one name. Inputs may be added or left out, but not both at once.

        `stored` are the topics that the state has read, which is all that format 1 remembers.
        """
        topics, before = self._topics, self._inputs or stored
        new, dropped = set(topics.inputs) - set(before), set(before) - set(topics.inputs) - {*topics.own, topics.sent}
        if new and dropped:
            require(
                not (existing := self._client.topics(dropped)),
                f"the output {topics.output} belongs to a deployment that reads {', '.join(sorted(existing))}, and "
                f"this one reads {', '.join(sorted(new))} instead; give it its own --output or, to move that "
                "deployment to other topics, run it once with both the old and the new ones",
            )

    def begin(self, shard: int, has_state: bool) -> Start:
        before = self._starts.get(shard)
        if has_state or (before is None and shard not in self._answered):
            return Start(shard, self._topics.inputs, before.state_lost if before else None)
        log.error(
            "shard %d: its state in topic %s is lost, with its pending predictions, calibration and totals; "
            "it starts afresh from the offsets of group %s, and repeats no answer and no command",
            *(shard, self._topics.state, self._topics.group),
        )
        return Start(shard, self._topics.inputs, self._client.clock.time())

    def messages(self, start: Start) -> list[Message]:
        """For the shard's first commit."""
        if start == self._starts.get(start.shard):
            return []
        return [Message(self._topics.commands, START, msgspec.json.encode(start), (), 0)]

    def cursors(self, start: Start) -> dict[str, Cursor]:
        """Where a shard with no state begins: at the group's offsets, and past the commands that it has obeyed."""
        topics, cursors = self._topics, dict[str, Cursor]()
        found = self._client.topics([*topics.read, *topics.own.keys() & {topics.routed}])
        every = (Partition(name, number) for name, topic in found.items() for number in range(topic.partitions))
        mine = [each for each in every if is_read_by(start.shard, topics, each)]
        offsets = self._client.committed(topics.group, mine)
        read_before = {*self._starts.get(start.shard, start).inputs, topics.routed}
        if start.state_lost and (
            unknown := [each for each in mine if each not in offsets and each.topic in read_before]
        ):
            log.error("group %s has no offset for %s, so what is there now is passed over", topics.group, unknown[0])
            offsets |= self._client.ends(unknown)
        waiting = [offset for id, offset in self._offsets.items() if id not in self._answered[start.shard]]
        offsets[Partition(topics.commands, 0)] = min(waiting, default=self._end)
        for (topic, number), offset in offsets.items():
            cursors.setdefault(topic, Cursor("", {})).offsets[number] = offset
        return cursors

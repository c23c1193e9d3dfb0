"""Moving a deployment's state to another number of shards, while no process serves it.

The old shards are fenced, and serve what has already been routed to them. Their state is dealt out into new topics.
Each is then marked as left, and the last mark commits together with the new layout. Until then, it can be begun again.
Once some may be marked it must be, if only to the number that there was.
"""

import copy
import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

import msgspec

from qhat.kafka.clients.interface import Client, Writer
from qhat.kafka.clients.messages import Message, Partition
from qhat.kafka.commands import LAYOUT, LEAVING, START
from qhat.kafka.serving.hanging import await_marker, end_hanging
from qhat.kafka.serving.history import Start, stored_layout
from qhat.kafka.serving.replica import Replica
from qhat.kafka.serving.shard import Shard
from qhat.kafka.serving.worker import Process
from qhat.kafka.source.routing import shard_of
from qhat.kafka.topics import Layout, Topics
from qhat.settings.options import StoreOptions
from qhat.store.blocks import Cursor
from qhat.store.file import File
from qhat.store.journal import Journal
from qhat_core.config import require
from qhat_core.dealing import deal
from qhat_core.engine import Engine

log = logging.getLogger("qhat")


class Resharding(ExitStack):
    def __init__(self, process: Process, client: Client, shards: int, alive: Callable[[], None]) -> None:
        super().__init__()
        self._settings, self._client, self._alive = process.settings, client, alive
        self._old, self._new = process.topics, copy.copy(process.topics)
        self._new.use(Layout(shards, self._old.layout.changes + 1))

    def run(self) -> None:
        client, old, new = self._client, self._old, self._new
        config = client.config(old.commands)
        require(
            (config["retention.ms"], config["cleanup.policy"]) == ("-1", "delete"),
            f"topic {old.commands} will say where the state is, so give it retention.ms=-1 and cleanup.policy=delete",
        )
        new.prepare(client)
        writers = [self.enter_context(closing(client.writer(f"{old.group}.{number}"))) for number in range(old.shards)]
        for number, writer in enumerate(writers):
            end_hanging(client, writer, old, number)
        if stored_layout(client, old) != old.layout:
            return  # another process made the change while this one was stalled
        journals, engines = zip(*(self._drain(number, writer) for number, writer in enumerate(writers)), strict=True)
        self._write(list(engines), self._cursors(list(journals)), writers[0])
        starts = [msgspec.json.encode(Start(number, new.inputs)) for number in range(new.shards)]
        news = [(LAYOUT, msgspec.json.encode(new.layout)), *((START, each) for each in starts)]
        writers[0].commit([Message(old.commands, LEAVING, msgspec.json.encode(old.layout), (), 0)])
        for number in reversed(range(old.shards)):
            last = [Message(old.state, key, value, (), number) for key, value in journals[number].leave(new.shards)]
            writers[number].commit(
                last + [Message(old.commands, key, value, (), 0) for key, value in news if not number]
            )
        left = " and ".join(name for name in (old.state, old.routed) if name in old.own)
        log.info("the state has moved to %d shards in %s, so %s can be deleted", new.shards, new.state, left)

    def _journal(self) -> Journal:
        file = self.enter_context(File(self._settings.get(StoreOptions).state_dir))
        return Journal(file, 1 / (self._old.shards + self._new.shards))

    def _drain(self, number: int, writer: Writer) -> tuple[Journal, Engine]:
        old, journal = self._old, self._journal()
        with closing(Replica(self._client, Partition(old.state, number), journal, self._alive)) as replica:
            replica.catch_up()
        require(
            number > 0 or (journal.shards or 0) >= 0,
            f"the state in {old.state} has moved, and topic {old.commands} no longer says where; use a new --output",
        )
        with Shard(number, self._settings, old, self._client, writer, journal, replica, print) as shard:
            shard.drain(self._alive)
        return journal, shard.pipeline.engine

    def _cursors(self, journals: list[Journal]) -> dict[str, Cursor]:
        """As far as any shard has read each input, and past the commands that all have obeyed."""
        old, cursors = self._old, dict[str, Cursor]()
        for name, cursor in (each for journal in journals for each in journal.cursors.items() if each[0] != old.routed):
            merged = cursors.setdefault(name, Cursor(cursor.id, {}))
            for number, offset in cursor.offsets.items():
                if offset >= merged.offsets.get(number, 0):
                    merged.offsets[number], merged.times[number] = offset, cursor.times.get(number, 0.0)

        cursors[old.commands] = min((each.cursors[old.commands] for each in journals), key=lambda each: each.offsets[0])
        return cursors

    def _write(self, engines: list[Engine], cursors: dict[str, Cursor], writer: Writer) -> None:
        new: Topics = self._new
        partitions = [Partition(new.state, number) for number in range(new.shards)]
        for partition in partitions:
            end_hanging(self._client, writer, new, partition.number)
        ends = self._client.ends(partitions)  # past whatever an earlier attempt left
        journals = [self._journal() for _ in partitions]
        pipelines = [journal.open(self._settings.engine()) for journal in journals]
        for partition, journal in zip(partitions, journals, strict=True):
            journal.begin_at(ends[partition])
        for done in deal(engines, [each.engine for each in pipelines], lambda id: shard_of(id, new.shards)):
            for partition, journal, pipeline in zip(partitions, journals, pipelines, strict=True):
                self._alive()
                pipeline.unsaved = set(pipeline.engine.models.by_name if done else ())
                stored = journal.write(pipeline, new.shards, cursors, ends[partition], whole=True)
                writer.commit([Message(new.state, key, value, (), partition.number) for key, value in stored])
                await_marker(self._client, partial(self._end, partition), ends[partition] + len(stored))
                ends[partition] += len(stored) + 1

    def _end(self, partition: Partition) -> int:
        return self._client.ends([partition])[partition]

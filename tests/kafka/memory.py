"""Kafka in memory, behind qhat's `Client`: topics, transactions, fencing, compaction and groups.

It passes the same contract tests as the real clients. Every call first goes through `Link.call`, where a simulation
can strike.
"""

import itertools
import uuid
from bisect import bisect_left
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, field
from zlib import crc32

from qhat.kafka.clients.interface import POLL_RECORDS, SESSION_MS, BrokerError, OutOfRange, Topic
from qhat.kafka.clients.messages import Partition, Record

DEFAULTS = {"max.message.bytes": "1048588", "cleanup.policy": "delete"}


@dataclass
class Run:
    """One producer's records in a partition since its last marker there, which all share one fate."""

    first: int
    committed: bool | None = None


@dataclass
class Log:
    records: list = field(default_factory=list)  # each an offset, a time, a message and its run
    end: int = 0
    open: dict = field(default_factory=dict)  # runs, by transactional id

    def stable(self):
        return min((run.first for run in self.open.values()), default=self.end)

    def append(self, time, message, producer):
        run = self.open.setdefault(producer, Run(self.end)) if producer else Run(self.end, True)
        self.records.append((self.end, time, message, run))
        self.end += 1

    def mark(self, producer, committed):
        if producer in self.open:
            self.open.pop(producer).committed = committed
        self.end += 1

    def compact(self):
        newest = {
            message.key: offset for offset, _, message, run in self.records if run.committed and offset < self.stable()
        }
        self.records = [each for each in self.records if each[0] >= self.stable() or newest.get(each[2].key) == each[0]]


class Cluster:
    def __init__(self, clock):
        self.clock = clock
        self.topics, self.configs, self.logs = {}, {}, {}
        self.epochs, self.enlisted = {}, {}  # by transactional id: the newest writer, and the logs of its transaction
        self.offsets = {}  # by group
        self.groups = defaultdict(Group)
        self.drops_markers = False  # for the next commit, as a stopping broker can

    def log(self, partition):
        if partition not in self.logs:
            raise BrokerError(f"could not find {partition}")
        return self.logs[partition]

    def append(self, message, producer=None):
        count = self.topics[message.topic].partitions if message.topic in self.topics else 1
        number = crc32(message.key or b"") % count if message.partition is None else message.partition
        log = self.log(Partition(message.topic, number))
        if len(message.value or b"") > int(self.configs[message.topic]["max.message.bytes"]):
            raise BrokerError(f"could not write to topic {message.topic}: too large")
        log.append(self.clock.time(), message, producer)
        return log

    def end_transaction(self, producer, committed):
        logs, dropped = self.enlisted.pop(producer, {}), self.drops_markers and committed
        for log in () if dropped else logs.values():
            log.mark(producer, committed)
        self.drops_markers &= not dropped
        return not dropped

    def committed_messages(self, topic):
        logs = (log for partition, log in self.logs.items() if partition.topic == topic)
        return [message for log in logs for _, _, message, run in log.records if run.committed]


class Group:
    def __init__(self):
        self.members, self.shares = {}, {}  # links, and their partitions, by id
        self._ids = itertools.count()

    def join(self, link):
        self.members[id := f"member-{next(self._ids)}"] = link
        return id

    def rebalance(self, count):
        """Members that have fallen silent leave, and the rest keep as many of their partitions as is fair."""
        self.members = {id: link for id, link in self.members.items() if link.silence() < SESSION_MS / 1000}
        if self.shares.keys() != self.members.keys():
            fair = -(-count // max(1, len(self.members)))
            self.shares = {id: self.shares.get(id, [])[:fair] for id in self.members}
            for number in sorted(set(range(count)).difference(*self.shares.values())) if self.members else ():
                min(self.shares.values(), key=len).append(number)


class Link:
    """From one process to the cluster. This one never fails."""

    def __init__(self, cluster):
        self.cluster, self.clock = cluster, cluster.clock

    def call(self, name):
        return nullcontext()

    def silence(self):
        """Seconds since the process could last send a heartbeat."""
        return 0.0


class MemoryClient:
    def __init__(self, link):
        self._link, self._cluster, self.clock = link, link.cluster, link.clock
        with link.call("connect"):
            pass

    def topics(self, names):
        with self._link.call("topics"):
            return {name: self._cluster.topics[name] for name in names if name in self._cluster.topics}

    def create(self, name, partitions, config, replicas=None):
        with self._link.call("create"):
            if name not in (cluster := self._cluster).topics:
                cluster.topics[name], cluster.configs[name] = (
                    Topic(str(uuid.uuid4()), partitions or 1, replicas or 1),
                    DEFAULTS | config,
                )
                cluster.logs |= {Partition(name, number): Log() for number in range(partitions or 1)}

    def config(self, topic):
        with self._link.call("config"):
            self._cluster.log(Partition(topic, 0))
            return self._cluster.configs[topic]

    def starts(self, partitions):
        with self._link.call("starts"):
            return {each: self._cluster.log(each) and 0 for each in partitions}

    def ends(self, partitions, committed=True):
        with self._link.call("ends"):
            logs = {each: self._cluster.log(each) for each in partitions}
            return {each: log.stable() if committed else log.end for each, log in logs.items()}

    def committed(self, group, partitions):
        with self._link.call("committed"):
            return {each: offset for each, offset in self._cluster.offsets.get(group, {}).items() if each in partitions}

    def members(self, group):
        with self._link.call("assignment"):
            found = self._cluster.groups[group]
            alive = [id for id, link in found.members.items() if link.silence() < SESSION_MS / 1000]
            return {id: set(found.shares.get(id, ())) for id in alive}

    def member(self, group, topic):
        with self._link.call("member"):
            return MemoryMember(self._link, self._cluster.groups[group], self._cluster.topics[topic].partitions)

    def reader(self, foreign=False):
        with self._link.call("reader"):
            return MemoryReader(self._link)

    def writer(self, transactional_id):
        with self._link.call("writer"):
            return MemoryWriter(self._link, transactional_id)

    def close(self):
        pass


class MemoryMember:
    def __init__(self, link, group, partitions):
        self._link, self._group, self._partitions, self._id = link, group, partitions, ""

    def poll(self, timeout):
        self._link.clock.sleep(timeout)
        with self._link.call("heartbeat"):
            self._group.rebalance(self._partitions)
            if self._id not in self._group.members:
                self._id = self._group.join(self._link)
                return None
            return set(self._group.shares[self._id])

    def id(self):
        return self._id

    def close(self):
        if not self._link.silence():
            self._group.members.pop(self._id, None)


class MemoryReader:
    def __init__(self, link):
        self._link, self._positions, self._paused = link, {}, set()

    def assign(self, positions):
        with self._link.call("assign"):
            self._positions, self._paused = dict(positions), set()

    def poll(self, timeout):
        with self._link.call("poll"):
            if not (found := self._fetch()) and timeout:
                self._link.clock.sleep(timeout)
                found = self._fetch()
            return found

    def _fetch(self):
        found = {}
        for partition in sorted(self._positions.keys() - self._paused):
            log, position = self._link.cluster.log(partition), self._positions[partition]
            if position > log.end:
                raise OutOfRange
            first, stable = bisect_left(log.records, position, key=lambda each: each[0]), log.stable()
            some = [each for each in log.records[first : first + POLL_RECORDS] if each[0] < stable]
            self._positions[partition] = some[-1][0] + 1 if len(some) == POLL_RECORDS else max(position, stable)
            if records := [
                Record(partition, at, time, m.key, m.value, m.headers) for at, time, m, run in some if run.committed
            ]:
                found[partition] = records
        return found

    def position(self, partition):
        with self._link.call("position"):
            return self._positions[partition]

    def pause(self, partition, paused):
        (self._paused.add if paused else self._paused.discard)(partition)

    def close(self):
        pass


class MemoryWriter:
    def __init__(self, link, id):
        self._link, self._cluster, self._id = link, link.cluster, id
        if id:
            self._cluster.epochs[id] = self
            self._cluster.end_transaction(id, committed=False)

    def _write(self, messages):
        if self._id and self._cluster.epochs[self._id] is not self:
            raise BrokerError("could not commit: fenced")
        for message in messages:
            log = self._cluster.append(message, self._id)
            if self._id:
                self._cluster.enlisted.setdefault(self._id, {})[id(log)] = log

    def send(self, messages):
        with self._link.call("send"):
            self._write(messages)

    def abort(self, messages):
        with self._link.call("abort"):
            self._write(messages)
            self._cluster.end_transaction(self._id, committed=False)

    def commit(self, messages, group="", positions=None):
        with self._link.call("write"):
            self._write(messages)
        with self._link.call("commit"):
            self._write(())
            if self._cluster.end_transaction(self._id, committed=True) and positions:
                self._cluster.offsets.setdefault(group, {}).update(positions)

    def close(self):
        pass

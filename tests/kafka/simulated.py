"""Whole `qhat run` processes on the in-memory Kafka, in simulated time, under seeded faults at any call.

Usage: python -m tests.kafka.simulated FAULTS SEED
"""

import heapq
import itertools
import json
import logging
import random
import re
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import msgspec
from greenlet import getcurrent, greenlet

from qhat import SetupError
from qhat.kafka.clients.clock import Clock
from qhat.kafka.clients.interface import BrokerError
from qhat.kafka.clients.messages import Message, Partition
from qhat.kafka.commands import COMMAND, RESULT, Order
from qhat.kafka.serving.history import stored_layout
from qhat.kafka.serving.service import Service
from qhat.kafka.serving.startup import prepare
from qhat.kafka.serving.worker import Process
from qhat.kafka.source.routing import shard_of
from qhat.kafka.topics import Topics
from qhat.settings.loading import Settings
from qhat.settings.options import TopicOptions
from qhat.store import journal
from qhat.web.board import Board
from tests.kafka.audit import check_outcomes
from tests.kafka.memory import Cluster, Link, MemoryClient

SERVING = ("topics", "ends", "poll", "send", "write", "commit", "heartbeat")  # the calls of a process that is serving
CALLS = (
    *SERVING,
    "connect",
    "config",
    "starts",
    "assignment",
    "member",
    "reader",
    "writer",
    "assign",
    "position",
    "abort",
    "create",
)
FAULTS = ("error", "outage", "kill", "freeze", "stall", "stop", "lost markers")
EPISODE = 25  # faults on one cluster


class Killed(BaseException):
    pass


class Time(Clock):
    """Threads take turns, and time passes only while all of them sleep. So a seed decides everything."""

    def __init__(self):
        self.now, self._sleepers, self._order, self._main = 1.8e9, [], itertools.count(), getcurrent()

    def monotonic(self):
        return self.now

    time = monotonic

    def start(self, name, work):
        heapq.heappush(self._sleepers, (self.now, next(self._order), greenlet(lambda: work(), self._main)))

    def sleep(self, seconds):
        heapq.heappush(self._sleepers, (self.now + seconds, next(self._order), getcurrent()))
        if getcurrent() is not self._main:
            self._main.switch()
            return
        while True:
            self.now, _, thread = heapq.heappop(self._sleepers)
            if thread is self._main:
                return
            thread.switch()


class Machine(Link, Clock):
    """One process, with its own view of time and its own link to Kafka."""

    def __init__(self, storm):
        super().__init__(storm.cluster)
        self.storm, self.clock, self.board, self.stop = storm, self, Board(), threading.Event()
        self.dead, self.silent_since, self.frozen_until, self.threads = False, 0.0, 0.0, 0
        self.monotonic = self.time = storm.time.monotonic
        topics = Topics(storm.settings.get(TopicOptions), storm.shards)
        self.shards, process = (
            storm.shards,
            Process(storm.settings, topics, self.board, lambda: MemoryClient(self), self),
        )
        self.started = False
        self.start("main", lambda: self._run(process))

    def _run(self, process):
        try:
            prepare(process, self.stop)
            self.started = True
            Service(process, self.stop).run()
        except SetupError as error:
            assert re.search("could not|no longer for|max_pending", str(error))  # noqa: PT017 (its supervisor starts it again)

    def start(self, name, work):
        def run():
            try:
                work()
            except Killed:
                pass
            finally:
                self.threads -= 1

        self.threads += 1
        self.storm.time.start(name, run)

    def sleep(self, seconds):
        self.storm.time.sleep(seconds)
        while self.time() < self.frozen_until:
            self.storm.time.sleep(self.frozen_until - self.time() + self.storm.random.random() / 100)
        if self.dead:
            raise Killed

    def silence(self):
        return self.time() - self.silent_since + 1e-6 if self.dead or self.time() < self.frozen_until else 0.0

    @contextmanager
    def call(self, name):
        self.sleep(self.storm.random.random() / 500)
        self._suffer(name, "before")
        if self.time() < self.storm.down_until:
            self.sleep(0.5)
            raise BrokerError("could not reach Kafka")
        yield
        self._suffer(name, "after")

    def _suffer(self, name, when):
        fault, storm = self.storm.draw(name, when), self.storm
        if fault in ("kill", "freeze", "stall"):
            self.dead, self.silent_since = fault == "kill", self.time()
            self.frozen_until = self.time() + {"kill": 0, "freeze": 9, "stall": 2}[fault]
            self.sleep(0)
        elif fault == "stop":
            self.stop.set()
        elif fault == "lost markers":
            self.cluster.drops_markers = True
        elif fault:
            storm.down_until = self.time() + 3 * (fault == "outage")
            raise BrokerError("could not tell whether that was done")


class Storm:
    def __init__(self, seed, folder, shards=None):
        self.random, self.time = random.Random(seed), Time()
        self.cluster, self.shards = Cluster(self.time), shards or self.random.choice([1, 1, 2, 3])
        self.settings = Settings(
            {
                "predictions": "p",
                "labels": "l",
                "output": "o",
                "outcomes": "u",
                "window": 50,
                "max_settled": 30,
                "state_dir": folder,
            }
        )
        self.topics = Topics(self.settings.get(TopicOptions), self.shards)
        self.armed, self.struck, self.down_until = [], Counter(), 0.0
        self.truth, self.unlabelled, self.garbage, self.commands = {}, [], 0, 0
        self.frozen = False  # as the commands so far should leave every shard
        self.labels, self.fewest = {}, {}  # by command: the fewest shards that there can have been at its turn
        self.machines, self.wanted = [], self.random.randint(1, 3)
        client = self.client = MemoryClient(Link(self.cluster))
        client.create("p", 2, {})
        client.create("l", 3, {})
        self.topics.prepare(client)

    def draw(self, name, when):
        """The armed faults strike in turn, so that a later one can hit the recovery from an earlier one."""
        if not self.armed or self.armed[0][:2] != (name, when):
            return None
        if fault := self.armed.pop(0)[2]:
            self.struck[name, fault] += 1
        return fault

    def send(self):
        """Each label is for any earlier prediction, so many wait across a fault."""
        for _ in range(self.random.randint(1, 6)):
            self.truth[id := str(len(self.truth))] = self.random.gauss(0, 1)
            self.unlabelled.append(id)
            self.produce("p", {"id": id, "prediction": 0})
        for _ in range(self.random.randint(0, min(6, len(self.unlabelled)))):
            id = self.unlabelled.pop(self.random.randrange(len(self.unlabelled)))
            self.labels[id] = [self.random.gauss(0, 2)] * (self.random.random() < 0.2) + [self.truth[id]]
            for label in self.labels[id]:
                self.produce("l", {"id": id, "label": label}, id.encode())
        if self.random.random() < 0.1:
            self.garbage += 1
            self.produce("p", "garbage")
        if self.random.random() < 0.15 and self.is_everywhere():
            action = self.random.choice(["recalibrate", "undo", "set-alpha", "freeze", "resume", "resume"])
            self.command(action, recent=20, alpha=self.random.choice([0.1, 0.2, 0.3]))

    def command(self, action, model="default", **more):
        self.commands += 1
        order = Order(str(self.commands), action, model, **more)
        self.fewest[order.id] = min(self.shards, stored_layout(self.client, self.topics).shards)
        self.frozen = action == "freeze" or (self.frozen and action != "resume")
        self.cluster.append(Message(self.topics.commands, COMMAND, msgspec.json.encode(order)))

    def is_everywhere(self):
        """Whether the model has come to every shard, however many there are."""
        ids = {json.loads(each.value)["id"] for each in self.cluster.committed_messages("o")[:50]}
        return all(len({shard_of(id, count) for id in ids}) == count for count in (2, 3))

    def produce(self, topic, event, key=None):
        self.cluster.append(Message(topic, key or self.random.randbytes(4), json.dumps(event).encode()))

    def step(self, seconds):
        """Replace the processes that have ended, as a supervisor would."""
        self.machines = [each for each in self.machines if each.threads and not each.dead]
        self.machines += [Machine(self) for _ in range(self.wanted - len(self.machines))]
        self.fewest = {id: min(count, self.shards) for id, count in self.fewest.items()}
        self.time.sleep(seconds)

    def strike(self):
        calls = [self.random.choice(SERVING), *self.random.choices(CALLS, k=self.random.randrange(3))]
        self.armed = [(call, self.random.choice(["before", "after"]), self.random.choice(FAULTS)) for call in calls]
        if self.random.random() < 0.15:
            self.change_shards()
        elif self.random.random() < 0.1:
            self.fall_behind()
        for second in range(20):
            if self.armed or second < 2:
                self.send()
                self.step(0.7)
        self.armed = []
        self.audit()
        if self.random.random() < 0.2:
            self.topics.use(stored_layout(self.client, self.topics))
            for shard in range(self.shards):
                self.cluster.log(Partition(self.topics.state, shard)).compact()

    def stop_all(self):
        for machine in self.machines:
            machine.stop.set()
        while any(machine.threads and not machine.dead for machine in self.machines):
            self.time.sleep(0.2)

    def change_shards(self):
        """Half the time the change is killed at some call, and begun again to any number, the old one included."""
        self.send()
        self.step(self.random.random() / 5)
        self.stop_all()
        self.shards = self.random.choice([each for each in (1, 2, 3) if each != self.shards])
        if self.random.random() < 0.5:
            self.interrupt("commit", self.random.randint(1, 12))
            self.shards = self.random.choice([1, 2, 3])

    def interrupt(self, call, count):
        """Start one process, and kill it after so many such calls. Return False if it was serving by then."""
        armed, self.armed = self.armed, [(call, "after", None)] * (count - 1) + [(call, "after", "kill")]
        self.machines = [machine := Machine(self)]
        while machine.threads and not (machine.dead or machine.started):
            self.time.sleep(0.05)
        machine.silent_since, machine.dead, self.armed = self.time.now, True, armed
        return not machine.started

    def fall_behind(self):
        """While nothing runs, a model has its last traffic and is removed. The audit finds it, if that comes first."""
        self.stop_all()
        for _ in range(20):
            self.send()
            self.time.sleep(1)
            self.produce("p", {"id": f"passing {self.time.now}", "model": "passing", "prediction": 0})
        self.command("remove", "passing")
        self.time.sleep(1)

    def views(self):
        """None unless each shard is shown by exactly one process."""
        running = [each for each in self.machines if not each.silence() and each.shards == self.shards]
        views = [item for each in running for item in each.board.shards().items()]
        whole = sorted(number for number, _ in views) == list(range(self.shards))
        return [view for _, view in views] if whole and all(each.started for each in self.machines) else None

    def totals(self):
        if (views := self.views()) is None:
            return None
        found = Counter()
        for view in views:
            assert view.state_lost is None
            found.update(rejected=sum(view.totals.rejected.values()), duplicates=view.totals.duplicate_labels)
            for totals in (report.totals for report in view.reports.values()):
                found.update(predictions=totals.predictions, pending=totals.pending, repeats=totals.repeats)
                found.update(
                    labels=totals.coverage.labels, misses=totals.coverage.misses, corrected=totals.corrected_labels
                )
        return found

    def audit(self):
        """One answer per prediction, shards that have obeyed alike, and totals that agree with the answers."""
        labelled = self.truth.keys() - set(self.unlabelled)
        expected = Counter(
            predictions=len(self.truth), labels=len(labelled), pending=len(self.unlabelled), rejected=self.garbage
        )

        expected.update(corrected=sum(map(len, self.labels.values())) - len(self.labels))

        for _ in range(400):
            self.step(0.3)
            if (totals := self.totals()) and totals >= expected and self.has_obeyed():
                break
        self.audit_commands()
        answers = [json.loads(each.value) for each in self.cluster.committed_messages("o")]
        answers = [each for each in answers if each["model"] == "default"]
        assert sorted(answer["id"] for answer in answers) == sorted(self.truth)
        judged = (
            (each["interval"], self.truth[each["id"]]) for each in answers if each["id"] in labelled and each["qhat"]
        )
        assert totals == expected + Counter(misses=sum(not low <= truth <= high for (low, high), truth in judged))
        assert len(self.cluster.committed_messages(self.topics.dead_letters)) == self.garbage
        outcomes = [json.loads(each.value) for each in self.cluster.committed_messages("u")]
        check_outcomes(outcomes, self.labels)
        issued = {each["id"]: each["interval"] for each in answers}
        assert not [each for each in outcomes if [each["interval_low"], each["interval_high"]] != issued[each["id"]]]

    def results(self):
        """By command."""
        found = {str(number + 1): [] for number in range(self.commands)}
        for message in self.cluster.committed_messages(self.topics.commands):
            if message.key == RESULT:
                found[(result := json.loads(message.value))["id"]].append(result)
        return found

    def has_obeyed(self):
        """Whether every command has its results, and the shards are as those should leave them, and alike."""
        views = self.views()
        if not views or any(view.reports.keys() - {"default"} for view in views):
            return False
        if any(len(results) < self.fewest[id] for id, results in self.results().items()):
            return False
        reports = [view.reports["default"] for view in views if view.reports]
        return len({each.alpha for each in reports}) == 1 and {each.frozen for each in reports} == {self.frozen}

    def audit_commands(self):
        """No shard answers twice, and all shards obey or none does."""
        assert self.has_obeyed()
        for results in self.results().values():
            assert len({each["shard"] for each in results}) == len(results)
            assert len({each["applied"] for each in results if not each.get("absent")}) <= 1

    def close(self):
        for machine in self.machines:
            machine.dead = True
        self.time.sleep(60)


def episode(seed):
    """How often each fault struck each call. With an odd seed, all but a few rows are in the local store."""
    small = {"MEMORY": 3000, "_OFTEN": 0.5, "_TAIL": 0} if seed % 2 else {"MEMORY": journal.MEMORY}
    with tempfile.TemporaryDirectory() as folder, patch.multiple(journal, **small):
        return _episode(Storm(seed, folder), seed)


def _episode(storm, seed):
    try:
        while storm.struck.total() < EPISODE:
            storm.strike()
    except Exception as error:
        error.add_note(f"in the episode of seed {seed}, with {storm.shards} shards, after {storm.struck}")
        raise
    finally:
        storm.close()
    return storm.struck


def main(faults, seed):
    logging.disable()
    with ProcessPoolExecutor() as pool:
        struck = sum(pool.map(episode, range(int(seed), int(seed) - (-int(faults) // EPISODE))), Counter())
    print(f"Nothing lost or doubled in {struck.total():,} faults.")
    for part, title in enumerate(("By call:", "By fault:")):
        print(title, dict(Counter(key[part] for key in struck.elements())))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Faults under traffic, with a full audit after each. Usage: python -m tests.kafka.chaos FAULTS SEED"""

import itertools
import json
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from kafka import KafkaConsumer
from kafka.errors import KafkaError

from tests.kafka.audit import check_outcomes
from tests.kafka.services import Brokers, Deployment, until
from tests.streamer.test_web import samples

CLIENTS = ("kafka-python", "confluent-kafka")


class Storm(ExitStack):
    def __init__(self, app, shards, processes, seed, backlog=0, clients=(), pause=0.08):
        super().__init__()
        self.clients = itertools.cycle([["--client", each] for each in clients] or [[]])
        self.app, self.shards, self.random = app, shards, random.Random(seed)
        self.truth, self.unlabelled, self.labelled, self.answers, self.sent = {}, [], {}, {}, []
        self.outcomes, self.judged, self.unchecked = f"{app.output}.outcomes", [], {}
        self.flowing, self.sending, self.pause = True, threading.Lock(), pause
        self.producer = self.enter_context(
            app.broker.producer(reconnect_backoff_max_ms=500, request_timeout_ms=4000, metadata_max_age_ms=3000)
        )
        self.live = [self.start() for _ in range(processes)]
        self.values = random.Random(seed)
        self.send(backlog, 0)  # enough of these overflow to the local store
        self.live[0].ready()
        options = {
            "isolation_level": "read_committed",
            "auto_offset_reset": "earliest",
            "reconnect_backoff_max_ms": 500,
        }
        self.consumer = self.enter_context(
            KafkaConsumer(
                app.output,
                self.outcomes,
                bootstrap_servers=app.broker.address.split(","),
                max_poll_records=50_000,
                fetch_max_wait_ms=200,
                request_timeout_ms=4000,
                metadata_max_age_ms=3000,
                **options,
            )
        )
        traffic = threading.Thread(target=self.flow, daemon=True)
        traffic.start()
        self.callback(traffic.join)
        self.callback(setattr, self, "flowing", False)
        self.audit()

    def start(self, state_dir=None):
        state_dir = state_dir or self.app.folder / f"store-{len(self.app.processes)}"
        process = self.app.start(
            "--shards", self.shards, "--state-dir", state_dir, "--outcomes", self.outcomes, *next(self.clients)
        )
        process.state_dir = state_dir
        return process

    def send(self, predictions, labels):
        """Each label is for any earlier prediction, so many wait across a fault."""
        for _ in range(predictions):
            id = str(len(self.truth))
            self.truth[id] = self.values.gauss(0, 1)
            self.unlabelled.append(id)
            self.sent.append(self.producer.send(self.app.predictions, json.dumps({"id": id, "prediction": 0}).encode()))
        for _ in range(labels):
            id = self.unlabelled.pop(self.values.randrange(len(self.unlabelled)))
            self.labelled[id] = self.unchecked[id] = [self.values.gauss(0, 2)] * (self.values.random() < 0.1) + [
                self.truth[id]
            ]
            for label in self.labelled[id]:
                value = json.dumps({"id": id, "label": label}).encode()
                self.sent.append(self.producer.send(self.app.labels, value, id.encode()))

    def flow(self):
        while self.flowing:
            with self.sending:
                self.send(20, 18)
            time.sleep(self.random.uniform(0, 2 * self.pause))

    def scrape(self):
        return [sample for process in self.live for sample in samples(process.get("/metrics")[1])]

    def owner(self):
        return self.random.choice(
            until(lambda: [each for each in self.live if each.samples("qhat_labels_total")], "an owner")
        )

    def logs(self):
        return "\n".join(f"--- {each.path}\n{each.log[-3000:]}" for each in self.live)

    def audit(self):
        """One answer per prediction, every label learned once, and the exported misses are the true ones."""
        until(
            lambda: all(each.get("/readyz")[0] == 200 for each in self.live),
            lambda: f"recovery\n{self.logs()}",
            120,
            0.3,
        )
        with self.sending:
            self.producer.flush()
            assert all(future.succeeded() for future in self.sent)
            self.sent, corrections = [], sum(map(len, self.labelled.values())) - len(self.labelled)

            def settled():
                totals, owners = Counter(), []
                for sample in self.scrape():
                    totals[sample.name] += sample.value
                    if sample.name == "qhat_pending_labels":
                        owners.append(int(sample.labels["shard"]))
                done = totals["qhat_predictions_total"] >= len(self.truth) and totals["qhat_labels_total"] >= len(
                    self.labelled
                )
                done &= totals["qhat_corrected_labels_total"] >= corrections
                return done and sorted(owners) == list(range(self.shards)) and totals

            def read():
                for records in self.consumer.poll(100).values():
                    self.judged += [json.loads(each.value) for each in records if each.topic == self.outcomes]
                    for record in (each for each in records if each.topic != self.outcomes):
                        answer = json.loads(record.value)
                        assert answer["id"] not in self.answers, f"{answer['id']} was answered twice"
                        self.answers[answer["id"]] = answer["interval"]
                final = sum(record["label"] == self.truth[record["id"]] for record in self.judged)
                return len(self.answers) >= len(self.truth) and final >= len(self.unchecked)

            totals = until(settled, lambda: f"the totals\n{self.logs()}", 120, 0.3)
            until(read, "the answers")
            read()
            assert self.answers.keys() == self.truth.keys()
            check_outcomes(self.judged, self.unchecked)
            self.judged, self.unchecked = [], {}
            totals["qhat_misses_total"] -= totals["qhat_retracted_misses_total"]
            bounded = ((self.answers[id], self.truth[id]) for id in self.labelled if self.answers[id][0] is not None)
            expected = {
                "qhat_predictions_total": len(self.truth),
                "qhat_labels_total": len(self.labelled),
                "qhat_misses_total": sum(not low <= truth <= high for (low, high), truth in bounded),
                "qhat_corrected_labels_total": corrections,
                "qhat_pending_predictions": len(self.unlabelled),
                **dict.fromkeys(
                    ("qhat_repeated_predictions_total", "qhat_duplicate_labels_total", "qhat_pending_labels"), 0
                ),
            }
            assert {name: totals[name] for name in expected} == expected

    def strike(self, fault):
        time.sleep(self.random.uniform(0.2, 1.2))
        getattr(self, fault)()
        self.audit()
        return fault

    def kill(self):
        victim = self.owner()
        victim.stop(signal.SIGKILL)
        self.live[self.live.index(victim)] = self.start(victim.state_dir)

    def freeze(self):
        victim = self.owner()
        victim.process.send_signal(signal.SIGSTOP)
        time.sleep(self.random.uniform(8, 11))  # past the session timeout
        victim.process.send_signal(signal.SIGCONT)

    def restart_broker(self):
        self.app.broker.stop(self.random.choice([signal.SIGKILL, signal.SIGTERM]))
        self.app.broker.start()

    def answered(self):
        return {each.labels["shard"]: each.value for each in self.scrape() if each.name == "qhat_predictions_total"}

    def restart(self):
        for each in self.live:
            each.stop(signal.SIGKILL)
        self.live = [self.start(each.state_dir) for each in self.live]

    def wait_for_answers(self):
        """From every shard. Gives the seconds that it took."""
        began, before = time.monotonic(), {}

        def resumed():
            now = self.answered()
            return sum(count > before.setdefault(shard, count) for shard, count in now.items()) == self.shards

        until(resumed, lambda: f"answers\n{self.logs()}", 120, 0.4)
        return time.monotonic() - began

    def change_shards(self):
        old, self.shards = self.live, self.random.choice([each for each in (1, 2, 3) if each != self.shards])
        self.live = [self.start(each.state_dir) for each in old[:2]]
        for each in old:
            each.stop(self.random.choice([signal.SIGTERM, signal.SIGKILL]))

    def refuse_a_record(self):
        """The output topic refuses the answers, while the state topic takes the rest of their transaction."""
        victim = self.owner()
        self.app.broker.configure(self.app.output, **{"max.message.bytes": "90"})
        until(lambda: "paused: could not" in victim.get("/readyz")[1], lambda: f"a pause\n{self.logs()}")
        self.app.broker.configure(self.app.output, **{"max.message.bytes": "1000000"})

    def join(self):
        self.live.append(self.start())

    def leave(self):
        leaver = self.owner()
        self.live.remove(leaver)
        assert leaver.stop() == 0

    def choose(self):
        faults = ["kill", "freeze", "refuse_a_record", "change_shards"]
        return self.random.choice(faults + ["join"] * (len(self.live) < 2) + ["leave"] * (len(self.live) > 1))


class Weather:
    """The faults of three brokers, which strike every storm on them. A broker stays away until all answer again."""

    FAULTS = ("stop", "kill_a_leader", "kill_a_coordinator", "lose_a_disk", "freeze", "freeze_at_a_start")

    def __init__(self, brokers, storms, seed):
        self.brokers, self.storms, self.random = brokers, storms, random.Random(seed)
        self.stalls = defaultdict(list)  # by fault: seconds until Kafka did without the broker, then for each storm

    def each(self, work):
        with ThreadPoolExecutor(len(self.storms)) as pool:
            return list(pool.map(work, self.storms))

    def victim(self, fault):
        if fault == "kill_a_coordinator":
            return self.brokers.leader(self.random.choice(["__transaction_state", "__consumer_offsets"]))
        if fault in ("kill_a_leader", "lose_a_disk"):
            return self.brokers.leader(self.random.choice(self.storms).app.output)
        return self.random.choice(self.brokers.nodes)

    def strike(self, fault):
        nodes, node = self.brokers.nodes, self.victim(fault)
        with nodes[nodes.index(node) - 1].admin(request_timeout_ms=1000) as admin:

            def replaced():
                with suppress(KafkaError):
                    partitions = [each for topic in admin.describe_topics() for each in topic["partitions"]]
                    return all(nodes.index(node) not in each["isr_nodes"] for each in partitions)

            began, frozen = time.monotonic(), fault.startswith("freeze")
            node.process.send_signal(
                signal.SIGSTOP if frozen else signal.SIGTERM if fault == "stop" else signal.SIGKILL
            )
            if fault == "freeze_at_a_start":
                self.each(Storm.restart)
            until(replaced, "Kafka to do without the broker", pause=0.4)
            self.stalls[fault].append([time.monotonic() - began, *self.each(Storm.wait_for_answers)])
        if frozen:
            node.process.send_signal(signal.SIGCONT)
        else:
            node.process.wait()
            if fault == "lose_a_disk":
                shutil.rmtree(node.folder / "logs")
            node.start()
        self.brokers.ready()
        self.each(Storm.audit)


def rage(weather, rounds):
    """In a round, either a broker fails, or a process or topic of each deployment does."""
    struck = Counter()
    for count in range(1, rounds + 1):
        began = time.monotonic()
        if weather.random.random() < 0.3:
            weather.strike(fault := weather.FAULTS[sum(map(len, weather.stalls.values())) % len(weather.FAULTS)])
            faults, stalls = [f"broker: {fault}"] * len(weather.storms), np.round(weather.stalls[fault][-1], 1)
        else:
            faults, stalls = weather.each(lambda storm: storm.strike(storm.choose())), ""
        struck.update(faults)
        print(
            f"{count}: {', '.join(dict.fromkeys(faults))}, sound after {time.monotonic() - began:.0f} s",
            stalls,
            flush=True,
        )
    return struck


def main(faults, seed):
    """Each client has two deployments, which begin with one shard and with two."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        brokers, storms = Brokers(Path(folder), "log.cleaner.backoff.ms=2000"), []
        stack.callback(brokers.stop)
        for number, (client, shards) in enumerate(itertools.product(CLIENTS, (1, 2))):
            (own := Path(folder, str(number))).mkdir()
            stack.callback((app := Deployment(brokers, own, (2, 3), ["--client", client])).close)
            backlog = 70_000 * (number == 2)
            storms.append(stack.enter_context(Storm(app, shards, 1, int(seed) + number, backlog, pause=1.5)))
        struck = rage(weather := Weather(brokers, storms, int(seed)), -(-int(faults) // 2))
    print(f"Nothing lost or doubled of {sum(len(each.truth) for each in storms):,} predictions:", dict(struck))
    for fault, rows in weather.stalls.items():
        kafka, stalls = np.array(rows)[:, 0], np.array(rows)[:, 1:]
        print(f"{fault}, {len(rows)} times: Kafka went on after {kafka.min():.0f} to {kafka.max():.0f} s")
        for client, own in zip(CLIENTS, np.hsplit(stalls, 2), strict=True):
            print(f"  {client} answered {np.median(own):.1f} s later at the median, and {own.max():.1f} s at worst")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Faults under traffic, with a full audit after each. Usage: python -m tests.kafka.chaos FAULTS SEED [FLAG]..."""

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
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
from kafka import KafkaConsumer
from kafka.errors import KafkaError

from tests.kafka.audit import check_outcomes
from tests.kafka.services import Brokers, Deployment, until
from tests.streamer.test_web import samples


class Storm(ExitStack):
    def __init__(self, app, shards, processes, seed, backlog=0, clients=()):
        super().__init__()
        self.clients = itertools.cycle([["--client", each] for each in clients] or [[]])
        self.app, self.shards, self.random = app, shards, random.Random(seed)
        self.truth, self.unlabelled, self.labelled, self.answers, self.sent = {}, [], {}, {}, []
        self.outcomes, self.judged, self.unchecked = f"{app.output}.outcomes", [], {}
        self.flowing, self.sending = True, threading.Lock()
        self.producer = self.enter_context(app.broker.producer(reconnect_backoff_max_ms=500, request_timeout_ms=4000))
        self.stalls = defaultdict(list)  # by fault: seconds until Kafka did without a broker, and then until answers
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
                fetch_max_wait_ms=50,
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
                self.send(10, 9)
            time.sleep(0.04)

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
        until(lambda: all(each.get("/readyz")[0] == 200 for each in self.live), lambda: f"recovery\n{self.logs()}", 120)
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

            totals = until(settled, lambda: f"the totals\n{self.logs()}", 120)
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

    @contextmanager
    def without(self, node, fault):
        """For taking a broker away. It ends once every shard has answered without that broker."""
        nodes = self.app.broker.nodes
        with nodes[nodes.index(node) - 1].admin(request_timeout_ms=1000) as admin:

            def replaced():
                with suppress(KafkaError):
                    partitions = [each for topic in admin.describe_topics() for each in topic["partitions"]]
                    return all(nodes.index(node) not in each["isr_nodes"] for each in partitions)

            began = time.monotonic()
            yield
            until(replaced, "Kafka to do without the broker")
            again, before = time.monotonic(), self.answered()

        def resumed():
            now = self.answered()
            return all(now[shard] > before.setdefault(shard, now[shard]) for shard in now) and len(now) == self.shards

        until(resumed, lambda: f"answers\n{self.logs()}", 120)
        self.stalls[fault].append((again - began, time.monotonic() - again))
        print("{}: Kafka took {:.1f} s, and qhat {:.1f} s more".format(fault, *self.stalls[fault][-1]), flush=True)

    def answered(self):
        return {each.labels["shard"]: each.value for each in self.scrape() if each.name == "qhat_predictions_total"}

    def bounce(self, node, fault, how=signal.SIGKILL, wipe=False):
        with self.without(node, fault):
            node.process.send_signal(how)
        node.process.wait()
        if wipe:
            shutil.rmtree(node.folder / "logs")
        node.start()
        self.app.broker.ready()

    def roll_a_broker(self):
        self.bounce(self.random.choice(self.app.broker.nodes), "a broker stopped", signal.SIGTERM)

    def kill_a_leader(self):
        self.bounce(self.app.broker.leader(self.app.output), "a leader or coordinator killed")

    def kill_a_coordinator(self):
        topic = self.random.choice(["__transaction_state", "__consumer_offsets"])
        self.bounce(self.app.broker.leader(topic), "a leader or coordinator killed")

    def lose_a_disk(self):
        self.bounce(self.app.broker.leader(f"{self.app.output}.state"), "a broker's disk lost", wipe=True)

    def freeze_a_broker(self, restart=False):
        with self.without(
            node := self.random.choice(self.app.broker.nodes), "a broker frozen" + " at a start" * restart
        ):
            node.process.send_signal(signal.SIGSTOP)
            if restart:
                for each in self.live:
                    each.stop(signal.SIGKILL)
                self.live = [self.start(each.state_dir) for each in self.live]
        node.process.send_signal(signal.SIGCONT)
        self.app.broker.ready()

    def start_beside_a_frozen_broker(self):
        self.freeze_a_broker(restart=True)

    def change_shards(self):
        old, self.shards = self.live, self.random.choice([each for each in (1, 2, 3) if each != self.shards])
        self.live = [self.start(each.state_dir) for each in old]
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
        faults = ["kill", "freeze", "refuse_a_record", "change_shards", "roll_a_broker", "lose_a_disk"]
        faults += ["kill_a_leader", "kill_a_coordinator", "freeze_a_broker", "start_beside_a_frozen_broker"]
        return self.random.choice(
            faults + ["join"] * (len(self.live) <= self.shards) + ["leave"] * (len(self.live) > 1)
        )


def rage(shards, faults, seed, flags):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        broker = Brokers(Path(folder), "log.cleaner.backoff.ms=2000")
        stack.callback(broker.stop)
        app = Deployment(broker, Path(folder), (3, 5), flags)
        stack.callback(app.close)
        storm = stack.enter_context(Storm(app, shards, 2, seed, backlog=70_000 * (shards == 1)))
        struck = Counter()
        for count in range(1, faults + 1):
            fault, began = storm.choose(), time.monotonic()
            storm.strike(fault)
            struck[fault] += 1
            print(
                f"{count}: {fault}, {storm.shards} shard(s), sound after {time.monotonic() - began:.0f} s", flush=True
            )
        return struck + Counter(predictions=len(storm.truth)), dict(storm.stalls)


def main(faults, seed, *flags):
    with ProcessPoolExecutor() as pool:
        storms = [pool.submit(rage, shards, -(-int(faults) // 2), int(seed) + shards, flags) for shards in (1, 3)]
        struck, stalls = zip(*(storm.result() for storm in storms), strict=True)
    print("Nothing lost or doubled:", dict(sum(struck, Counter())))
    for fault in sorted(set().union(*stalls)):
        kafka, qhat = np.array([each for one in stalls for each in one.get(fault, ())]).T
        print(
            f"{fault}, {len(qhat)} times: Kafka went on after {kafka.min():.0f} to {kafka.max():.0f} s, "
            f"and answers {np.median(qhat):.1f} s later at the median, and {qhat.max():.1f} s at worst"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

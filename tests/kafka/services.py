"""A real broker and real qhat processes, on loopback."""

import itertools
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import KafkaError

from tests.streamer.test_web import get, samples

ROOT = Path(__file__).parents[2]
JARS = ROOT / ".cache/kafka/libs"
_PORTS = itertools.count()


def free_port():
    """From below the range of outgoing connections, which could otherwise take it before its server has started."""
    first = 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", f"gw{os.getpid()}")[2:])  # parallel runs start far apart
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 20_000 + (first + next(_PORTS)) % 12_000))
            return probe.getsockname()[1]


def until(condition, what, seconds=60, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(pause)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Broker:
    replicas = 1

    def __init__(self, folder, *settings, ports=None, environment=(), wait=True):
        self.folder, self.settings, self.environment = folder, settings, os.environ | dict(environment)
        self.port, self.controller = ports or (free_port(), free_port())
        self.address = f"127.0.0.1:{self.port}"
        self.start(wait)

    def start(self, wait=True):
        command = [
            ROOT / "deploy/kafka/start.sh",
            JARS,
            self.folder,
            str(self.port),
            str(self.controller),
            *self.settings,
        ]
        with open(self.folder / "broker.log", "a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.environment)
        if wait:
            self.ready()

    def ready(self):
        until(lambda: listening(self.port) or self.process.poll() is not None, "Kafka")
        assert self.process.poll() is None, (self.folder / "broker.log").read_text()
        with self.admin() as admin:
            until(lambda: admin.describe_cluster()["brokers"], "Kafka's metadata")

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        self.process.wait()

    def admin(self, **options):
        return KafkaAdminClient(bootstrap_servers=self.address, bootstrap_timeout_ms=60_000, **options)

    def create(self, name, partitions=1, **configs):
        with self.admin() as admin:
            layout = {"num_partitions": partitions, "replication_factor": self.replicas, "configs": configs}
            admin.create_topics({name: layout}, wait_for_metadata=True)

    def delete(self, topic):
        with self.admin() as admin:
            admin.delete_topics([topic])
            until(lambda: topic not in admin.list_topics(), "the deletion")

    def configure(self, topic, **configs):
        with self.admin() as admin:
            admin.alter_configs([ConfigResource("topic", topic, configs)])

    def producer(self, **options):
        return closing(KafkaProducer(bootstrap_servers=self.address, linger_ms=20, batch_size=200_000, **options))

    @contextmanager
    def open_transaction(self, topic):
        with self.producer(transactional_id=uuid.uuid4().hex) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            producer.send(topic, b"open", b"open", partition=0)
            producer.flush()
            yield
            producer.abort_transaction()

    def send(self, topic, events, **options):
        with self.producer() as producer:
            sent = [
                producer.send(topic, e if isinstance(e, bytes) else json.dumps(e).encode(), **options) for e in events
            ]
            producer.flush()
            assert all(future.succeeded() for future in sent)

    def records(self, topic):
        """Everything committed so far."""
        options = {"isolation_level": "read_committed", "fetch_max_wait_ms": 50}
        with KafkaConsumer(bootstrap_servers=self.address, max_poll_records=50_000, **options) as consumer:
            partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends, found = consumer.end_offsets(partitions), []
            while any(consumer.position(each) < end for each, end in ends.items()):
                found += [record for records in consumer.poll(200).values() for record in records]
            return found

    def read(self, topic):
        return [json.loads(record.value) for record in self.records(topic)]


class Brokers(Broker):
    """Three that are also the controllers. As brokers do by default, they give a new topic one replica."""

    replicas = 3

    def __init__(self, folder, *settings):
        ports, self.nodes = [(free_port(), free_port()) for _ in range(3)], []
        shared = [
            "controller.quorum.voters=" + ",".join(f"{id}@127.0.0.1:{each[1]}" for id, each in enumerate(ports)),
            *(f"{topic}.replication.factor=3" for topic in ("offsets.topic", "transaction.state.log")),
            *(f"{topic}.num.partitions=3" for topic in ("offsets.topic", "transaction.state.log")),
            "min.insync.replicas=2",
            "transaction.state.log.min.isr=2",
            "leader.imbalance.check.interval.seconds=30",
            "request.timeout.ms=10000",  # for which a coordinator waits on a frozen broker
        ]
        environment = {"HEAP": "384m", "CLUSTER": "q" * 21 + "A"}
        for id, each in enumerate(ports):
            (own := folder / f"broker-{id}").mkdir()
            self.nodes.append(
                Broker(own, f"node.id={id}", *shared, *settings, ports=each, environment=environment, wait=False)
            )
        self.address = ",".join(node.address for node in self.nodes)
        self.ready()

    def ready(self):
        """Every replica has caught up."""
        for node in self.nodes:
            node.ready()

        def whole():
            with suppress(KafkaError):
                partitions = [each for topic in admin.describe_topics() for each in topic["partitions"]]
                in_sync = all(len(each["isr_nodes"]) == len(each["replica_nodes"]) for each in partitions)
                return in_sync and len(admin.describe_cluster()["brokers"]) == 3

        with self.admin() as admin:
            until(whole, "the replicas", 120, 0.4)

    def leader(self, topic):
        with self.admin() as admin:
            return self.nodes[random.choice(admin.describe_topics([topic])[0]["partitions"])["leader_id"]]

    def stop(self, how=signal.SIGKILL):
        for node in self.nodes:
            node.stop(how)


class Process:
    """One `qhat run`."""

    def __init__(self, folder, *flags, **options):
        self.port = free_port()
        self.path = folder / f"qhat-{self.port}.log"
        command = [sys.executable, "-m", "qhat", "run", "--metrics", f"127.0.0.1:{self.port}", *map(str, flags)]
        with self.path.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, **options)

    @property
    def log(self):
        return self.path.read_text()

    def get(self, path):
        assert self.process.poll() is None, f"exit code {self.process.returncode}\n{self.log}"
        with suppress(OSError):
            return get(self.port, path)
        return 0, ""

    def ready(self):
        until(lambda: self.get("/readyz")[0] == 200, lambda: f"readiness\n{self.log}")
        return self

    def samples(self, name, **labels):
        return [s for s in samples(self.get("/metrics")[1]) if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))

    def totals(self):
        """Each metric's sum, all from one scrape."""
        found = Counter()
        for sample in samples(self.get("/metrics")[1]):
            found[sample.name] += sample.value
        return found

    def peak_memory(self):
        """In MiB."""
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024

    def reach(self, name, value, seconds=60, **labels):
        until(lambda: self.value(name, **labels) >= value, lambda: f"{name} to reach {value}\n{self.log}", seconds)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(90)


class Deployment:
    """Fresh topics, and the processes that serve them."""

    def __init__(self, broker, folder, partitions=(1, 1), flags=()):
        self.broker, self.folder, self.processes = broker, folder, []
        self.predictions, self.labels, self.output = (f"{role}-{uuid.uuid4().hex[:8]}" for role in "plo")
        for topic, count in zip((self.predictions, self.labels), partitions, strict=True):
            broker.create(topic, count, **{"retention.ms": "-1"})  # or a record with an old timestamp may be deleted
        self.flags = ["--bootstrap", broker.address, "--predictions", self.predictions, "--labels", self.labels]
        self.flags += ["--output", self.output, *flags]

    def start(self, *flags, **options):
        self.processes.append(Process(self.folder, *self.flags, *flags, **options))
        return self.processes[-1]

    def fails(self, *flags):
        """The one line with which a start is refused."""
        process = self.start(*flags)
        assert process.process.wait(90) == 2, process.log
        assert "Traceback" not in process.log
        (line,) = [line for line in process.log.splitlines() if " INFO " not in line]
        return line

    def predict(self, events, **options):
        self.broker.send(self.predictions, events, **options)

    def label(self, events, **options):
        self.broker.send(self.labels, events, **options)

    def answers(self):
        return self.broker.read(self.output)

    def dead_letters(self):
        return self.broker.read(f"{self.output}.dead-letters")

    def close(self):
        for each in self.processes:
            each.stop(signal.SIGKILL)

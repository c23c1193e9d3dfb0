"""The client interface on confluent-kafka."""

import re
import time
import uuid
from collections import deque
from collections.abc import Callable, Collection, Mapping
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupState,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec  # type: ignore[attr-defined]

from qhat.kafka.clients import security
from qhat.kafka.clients.clock import Clock
from qhat.kafka.clients.confluent.guarded import FETCH_BYTES, Guarded, stand_in
from qhat.kafka.clients.confluent.io import Reader, Writer, errors
from qhat.kafka.clients.interface import (
    BATCH_BYTES,
    HEARTBEAT_MS,
    MESSAGE_BYTES,
    QUICK,
    REQUEST_MS,
    SESSION_MS,
    BrokerError,
    Client,
    Topic,
    discard,
    known_id,
)
from qhat.kafka.clients.messages import Partition
from qhat.settings.options import BrokerOptions
from qhat_core.config import require
from qhat_core.errors import SetupError

# Settings on which exactly-once rests.
_OURS = frozenset(
    (
        "enable.auto.commit",
        "isolation.level",
        "auto.offset.reset",
        "group.id",
        "transactional.id",
        "acks",
        "enable.idempotence",
        "partitioner",
    )
)
_SOON = (
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_LEADER_FOR_PARTITION,
)
_NO_KERBEROS = "this confluent-kafka has no Kerberos; use kafka-python, or build it against the system's librdkafka"
_SAFE = {"enable.auto.commit": False, "enable.auto.offset.store": False, "isolation.level": "read_committed"}


def _security(options: BrokerOptions) -> dict[str, Any]:
    config: dict[str, Any] = {"security.protocol": options.protocol}
    if "ssl" in options.protocol:
        security.tls_context(options)  # for its clear errors
        config |= {
            "ssl.ca.location": options.ssl_ca_file,
            "ssl.certificate.location": options.ssl_cert_file,
            "ssl.key.location": options.ssl_key_file or options.ssl_cert_file,
            "ssl.key.password": security.key_password(options) or None,
        }
    if options.sasl_mechanism:
        config["sasl.mechanism"] = options.mechanism
        if options.mechanism == "OAUTHBEARER":
            tokens = security.Tokens(options)
            tokens.current()
            config["oauth_cb"] = lambda _: (tokens.current(), tokens.expiry, "qhat", options.sasl_extensions)
        elif options.mechanism == "GSSAPI":
            config["sasl.kerberos.min.time.before.relogin"] = 0  # the ticket is the system's, as with kafka-python
        else:
            config |= {"sasl.username": options.sasl_username, "sasl.password": security.password(options)}
    return {key: value for key, value in config.items() if value is not None}


class Confluent:
    clock = Clock()

    def __init__(self, options: BrokerOptions) -> None:
        for key in options.client_options:
            require(key not in _OURS, f"client_options cannot set {key}, on which exactly-once rests")
        self._users = options.client_options
        self._common = {
            "bootstrap.servers": ",".join(options.bootstrap),
            "client.id": "qhat",
            "log_level": 0,
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 1000,
            "retry.backoff.ms": 20,
            "socket.timeout.ms": REQUEST_MS,
            "socket.connection.setup.timeout.ms": int(QUICK * 1000),
            "socket.nagle.disable": True,
            "enable.metrics.push": False,
            **_security(options),
        }
        self._options = options
        self._stand_in: Client | None = None
        self._admin = security.log_in(options, self._connect)

    def _connect(self, seconds: float) -> Any:
        causes: deque[str] = deque(maxlen=20)
        admin = self._make(AdminClient, {"error_cb": lambda error: causes.append(error.str())})
        try:
            admin.describe_cluster(request_timeout=seconds).result(seconds + 1)
        except (KafkaException, TimeoutError):
            admin.poll(0.1)
            raise security.NoLogin(" ".join(causes)) from None
        return admin

    def _make(self, kind: Any, config: Mapping[str, Any]) -> Any:
        try:
            return kind({**self._common, **config, **self._users})
        except KafkaException as error:
            words = error.args[0].str()  # which can quote a value, and so a secret
            require("No provider for SASL mechanism GSSAPI" not in words, _NO_KERBEROS)
            named = (
                words if words.startswith("No such configuration property") else "one has a value that it cannot take"
            )
            raise SetupError(f"the Kafka client refuses client_options: {named}") from None

    def _ask(
        self, what: str, call: Callable[..., Mapping[Any, Any]], *arguments: Any, **options: Any
    ) -> dict[Any, Any]:
        self._admin.poll(0)  # renews a token
        deadline = time.monotonic() + QUICK
        with errors(what):
            while True:
                try:
                    futures = call(*arguments, request_timeout=QUICK, **options)
                    return {key: future.result(QUICK + 1) for key, future in futures.items()}
                except KafkaException as error:  # a new topic's leader or a coordinator may be moments away
                    if error.args[0].code() not in _SOON or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)

    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        found = {}
        for name, future in self._admin.describe_topics(
            TopicCollection(list(set(names))), request_timeout=QUICK
        ).items():
            with errors(f"describe topic {name}"):
                error = future.exception(QUICK + 1)
                if error is None or error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    topic = future.result()
                    high, low = topic.topic_id.get_most_significant_bits(), topic.topic_id.get_least_significant_bits()
                    id = known_id(uuid.UUID(int=high % 2**64 << 64 | low % 2**64))
                    replicas = min((len(each.replicas) for each in topic.partitions), default=1)
                    found[name] = Topic(id, len(topic.partitions), replicas)
        return found

    def create(self, name: str, partitions: int | None, config: Mapping[str, str], replicas: int | None = None) -> None:
        try:
            self._ask(
                f"create topic {name}",
                self._admin.create_topics,
                [NewTopic(name, partitions or -1, replicas or -1, config=dict(config))],
            )
        except BrokerError as error:
            if not error.refuses("TopicAlreadyExists"):
                raise

    def config(self, topic: str) -> dict[str, str]:
        (entries,) = self._ask(
            "read a topic's settings", self._admin.describe_configs, [ConfigResource("topic", topic)]
        ).values()
        return {key: entry.value for key, entry in entries.items()}

    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._list(OffsetSpec.earliest(), partitions)

    def ends(self, partitions: Collection[Partition], committed: bool = True) -> dict[Partition, int]:
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        return self._list(OffsetSpec.latest(), partitions, level)

    def _list(
        self, spec: Any, partitions: Collection[Partition], level: Any = IsolationLevel.READ_COMMITTED
    ) -> dict[Partition, int]:
        if not partitions:
            return {}
        asked = {TopicPartition(*each): spec for each in partitions}
        found = self._ask("list offsets", self._admin.list_offsets, asked, isolation_level=level)
        if any(info.offset < 0 for info in found.values()):  # how it reports a leader that did not answer
            raise BrokerError("could not list offsets, as a broker did not answer")
        return {Partition(each.topic, each.partition): info.offset for each, info in found.items()}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The admin client's call for this can crash the process, while the group's coordinator is moving."""
        consumer = self._make(Consumer, {**_SAFE, "group.id": group})
        try:
            with errors("read a group's offsets"):
                found = consumer.committed([TopicPartition(*each) for each in partitions], QUICK) if partitions else []
        finally:
            discard(consumer.close)
        if failed := [each.error.name() for each in found if each.error]:
            raise BrokerError(f"could not read a group's offsets: {failed[0]}")
        return {Partition(each.topic, each.partition): each.offset for each in found if each.offset >= 0}

    def members(self, group: str) -> dict[str, set[int]]:
        """This too can crash the process, so kafka-python asks, unless only `client_options` know how to log in."""
        if not any(re.search("security|sasl|ssl|bootstrap|broker.list", key) for key in self._users):
            self._stand_in = self._stand_in or stand_in(self._options)
            return self._stand_in.members(group)
        found = self._ask("describe a group", self._admin.describe_consumer_groups, [group])[group]
        stable = found.state == ConsumerGroupState.STABLE
        return {
            member.member_id: {each.partition for each in member.assignment.topic_partitions} if stable else set()
            for member in found.members
        }

    def member(self, group: str, topic: str) -> "_Member":
        timing = {
            "session.timeout.ms": SESSION_MS,
            "heartbeat.interval.ms": HEARTBEAT_MS,
            "max.poll.interval.ms": 60_000,
        }
        return _Member(
            self._make(
                Consumer, {**_SAFE, "group.id": group, "partition.assignment.strategy": "cooperative-sticky", **timing}
            ),
            topic,
        )

    def reader(self, foreign: bool = False) -> Reader | Guarded:
        config = {
            **_SAFE,
            "group.id": "qhat",  # required, but never joined
            "auto.offset.reset": "error",
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 2,
            "fetch.error.backoff.ms": 100,
            "fetch.max.bytes": FETCH_BYTES,
            "queued.max.messages.kbytes": 16 << 10,
            "queued.min.messages": 100,  # the bound above leaves out keys and headers, which can fill a message
            "receive.message.max.bytes": BATCH_BYTES,
        }
        reader = Reader(self._make(Consumer, config))
        return Guarded(self, reader, self._options) if foreign else reader

    def writer(self, transactional_id: str | None) -> Writer:
        failures: list[str] = []
        config = {
            **({"transactional.id": transactional_id, "transaction.timeout.ms": 30_000} if transactional_id else {}),
            "enable.idempotence": True,
            "message.timeout.ms": 20_000,
            "request.timeout.ms": REQUEST_MS,
            "message.max.bytes": MESSAGE_BYTES,
            "partitioner": "murmur2_random",  # as Java's client and kafka-python do
            "compression.type": "lz4",
            "batch.size": 256 * 1024,
            "linger.ms": 50,
            "queue.buffering.max.messages": 0,  # no limit: a transaction is already bounded
            "delivery.report.only.error": True,
            "on_delivery": lambda error, message: failures.append(f"{message.topic()}: {error.str()}"),
        }
        return Writer(
            self._make(Producer, config),
            bool(transactional_id),
            failures,
            lambda group: self._make(Consumer, {**_SAFE, "group.id": group}),
        )

    def close(self) -> None:
        if self._stand_in:
            self._stand_in.close()
        del self._admin


class _Member:
    def __init__(self, consumer: Any, topic: str) -> None:
        self._consumer = consumer
        self._joined, self._id = False, ""
        consumer.subscribe([topic], on_assign=self._assigned, on_lost=self._lost)

    def _assigned(self, consumer: Any, partitions: Any) -> None:
        consumer.incremental_assign(partitions)
        consumer.pause(partitions)
        self._joined = True

    def _lost(self, consumer: Any, partitions: Any) -> None:
        self._joined = False

    def poll(self, timeout: float) -> set[int] | None:
        with errors("stay in the group"):
            message = self._consumer.poll(timeout)
            if (
                message is not None
                and message.error()
                and (message.error().fatal() or "AUTHORIZATION" in message.error().name())
            ):
                raise KafkaException(message.error())
            self._id = self._consumer.memberid() or ""
            return {each.partition for each in self._consumer.assignment()} if self._joined else None

    def id(self) -> str:
        return self._id

    def close(self) -> None:
        discard(self._consumer.close, 2)

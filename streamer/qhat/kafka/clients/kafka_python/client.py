"""The client interface on kafka-python."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, ClassVar, TypeVar

import msgspec
from kafka import (
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.net.sasl.oauth import AbstractTokenProvider

from qhat.kafka.clients import security
from qhat.kafka.clients.clock import Clock
from qhat.kafka.clients.interface import (
    HEARTBEAT_MS,
    MESSAGE_BYTES,
    QUICK,
    REQUEST_MS,
    SESSION_MS,
    SLOW,
    BrokerError,
    Topic,
    discard,
    known_id,
)
from qhat.kafka.clients.kafka_python import bounded
from qhat.kafka.clients.kafka_python.io import Member, Reader, Writer, call_within
from qhat.kafka.clients.messages import Partition
from qhat.settings.loading import refuse_unknown
from qhat.settings.options import BrokerOptions
from qhat_core.config import require
from qhat_core.errors import SetupError, needs_extra

T = TypeVar("T")

# Its log repeats every retry, and at debug level it prints passwords. Failures reach the user as `BrokerError`.
logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)
bounded.install()

# Settings on which exactly-once rests.
_OURS = frozenset(
    (
        "enable_auto_commit",
        "isolation_level",
        "auto_offset_reset",
        "group_id",
        "transactional_id",
        "acks",
        "enable_idempotence",
    )
)


class _Causes(logging.Handler):
    """A failure to connect is raised as a bare timeout. Its cause is only logged."""

    seen: ClassVar[deque[str]] = deque(maxlen=50)  # the last attempt is often just cut short by the deadline

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith(("Bootstrap connection", "Bootstrap attempt")):
            self.seen.append(repr(record.args) + record.getMessage())


_causes, _log = _Causes(), logging.getLogger("kafka.net.manager")
_log.setLevel(logging.WARNING)
_log.addHandler(_causes)
_log.propagate = False


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, options: BrokerOptions) -> None:
        self._tokens, self._extensions = security.Tokens(options), options.sasl_extensions
        self._tokens.current()

    def token(self) -> str:
        return self._tokens.current()

    def extensions(self) -> dict[str, str]:
        return self._extensions


def _security(options: BrokerOptions) -> dict[str, Any]:
    config: dict[str, Any] = {"security_protocol": options.protocol.upper()}
    if "ssl" in options.protocol:
        config["ssl_context"] = context = security.tls_context(options)
        context.check_hostname = str(options.client_options.get("ssl_check_hostname")).lower() != "false"
    if options.sasl_mechanism:
        config["sasl_mechanism"] = options.mechanism
        if options.mechanism == "OAUTHBEARER":
            config["sasl_oauth_token_provider"] = _Tokens(options)
        elif options.mechanism == "GSSAPI":
            require(bool(find_spec("gssapi")), needs_extra("gssapi", "kerberos"))
        else:
            config |= {"sasl_plain_username": options.sasl_username, "sasl_plain_password": security.password(options)}
    return config


def _typed(key: str, value: Any) -> Any:
    """A value of `client_options`, in the type of the client's own default."""
    defaults = KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
    refuse_unknown([key], defaults, "client_options")
    require(key not in _OURS, f"client_options cannot set {key}, on which exactly-once rests")
    numeric = isinstance(defaults[key], int | float) or key.endswith(("_ms", "_bytes"))
    try:
        return (
            msgspec.convert(value, bool if isinstance(defaults[key], bool) else int, strict=False) if numeric else value
        )
    except msgspec.ValidationError:
        raise SetupError(f"{key} in client_options must be like its default, {defaults[key]}") from None


def _ask(what: str, call: Callable[[], T]) -> T:
    """A call that is safe to repeat. The admin client does not retry while, say, a coordinator is being chosen."""
    deadline = time.monotonic() + QUICK

    def repeat() -> T:
        while True:
            try:
                return call()
            except errors.KafkaError as error:
                if not isinstance(error, errors.RetriableError) or time.monotonic() > deadline - 1:
                    raise
                time.sleep(0.1)

    return call_within(QUICK, what, repeat)


def _close(connecting: Future[Any]) -> None:
    discard(lambda: connecting.result().close(), 0)


def _never_create_topics(cluster: Any) -> None:
    """The clients accept `allow_auto_create_topics`, but do not pass it on to where it takes effect."""
    cluster.config["allow_auto_create_topics"] = False


class KafkaPython:
    clock = Clock()

    def __init__(self, options: BrokerOptions) -> None:
        self._common: dict[str, Any] = {
            "bootstrap_servers": list(options.bootstrap),
            "client_id": "qhat",
            "bootstrap_timeout_ms": QUICK * 1000,
            "request_timeout_ms": REQUEST_MS,
            "reconnect_backoff_max_ms": 1000,
            "retry_backoff_ms": 20,
            "metadata_max_age_ms": 3000,  # it does not always ask again when a leader has gone
            **_security(options),
        }
        self._users = {key: _typed(key, value) for key, value in options.client_options.items()}
        self._admin = security.log_in(options, self._connect)
        self._offsets: dict[bool, Any] = {}  # by whether they see only what is committed
        self._lock = threading.Lock()

    def _connect(self, seconds: float) -> Any:
        """The library would spend all its time on a silent address. So all race, and later clients use the winner."""
        _causes.seen.clear()
        addresses, failure = self._common["bootstrap_servers"], None
        pool, config = ThreadPoolExecutor(len(addresses)), {"bootstrap_timeout_ms": seconds * 1000}
        race = {
            pool.submit(self._make, KafkaAdminClient, config | {"bootstrap_servers": each}): each for each in addresses
        }
        pool.shutdown(wait=False)
        for future in as_completed(race):
            if not isinstance(failure := future.exception(), errors.KafkaError):
                self._common["bootstrap_servers"] = [race.pop(future)]
                for loser in race:
                    loser.add_done_callback(_close)
                return future.result()
        raise security.NoLogin(" ".join([repr(failure), *_causes.seen.copy()]))

    def _make(self, kind: Any, config: Mapping[str, Any]) -> Any:
        users, made = (
            {key: value for key, value in self._users.items() if key in kind.DEFAULT_CONFIG},
            object.__new__(kind),
        )
        try:
            made.__init__(**{**self._common, **config, **users})
        except (errors.KafkaConfigurationError, ValueError) as error:
            raise SetupError(f"the Kafka client refuses its settings: {error}") from None
        except errors.KafkaError:
            discard(lambda: made._client.close())  # or its thread would run for ever
            raise
        return made

    def _consumer(self, **more: Any) -> Any:
        safe = {"enable_auto_commit": False, "isolation_level": "read_committed", "metrics_enabled": False}
        consumer = call_within(QUICK + 1, "connect", lambda: self._make(KafkaConsumer, safe | more))
        _never_create_topics(consumer._cluster)
        return consumer

    def topics(self, names: Collection[str]) -> dict[str, Topic]:
        found = {}
        for topic in _ask("describe topics", lambda: self._admin.describe_topics(list(names))):
            error = errors.for_code(topic["error_code"])
            if error is errors.NoError:
                replicas = min((len(each["replica_nodes"]) for each in topic["partitions"]), default=1)
                found[topic["name"]] = Topic(known_id(topic.get("topic_id")), len(topic["partitions"]), replicas)
            elif error is not errors.UnknownTopicOrPartitionError:
                raise BrokerError(f"could not describe topic {topic['name']}: {error.__name__}")
        return found

    def create(self, name: str, partitions: int | None, config: Mapping[str, str], replicas: int | None = None) -> None:
        def create() -> None:
            layout = {"num_partitions": partitions or -1, "replication_factor": replicas or -1}
            with suppress(errors.TopicAlreadyExistsError):
                self._admin.create_topics({name: layout | {"configs": dict(config)}})
            self._admin.wait_for_topics([name])

        call_within(SLOW, f"create topic {name}", create)

    def config(self, topic: str) -> dict[str, str]:
        resources = [ConfigResource("topic", topic)]
        found = _ask("read a topic's settings", lambda: self._admin.describe_configs(resources, False, "all"))
        if not (entries := found["topic"].get(topic)):
            raise BrokerError(f"could not read the settings of topic {topic}")
        return {key: entry["value"] for key, entry in entries.items()}

    def starts(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._list(self._seeing(True).beginning_offsets, partitions)

    def ends(self, partitions: Collection[Partition], committed: bool = True) -> dict[Partition, int]:
        return self._list(self._seeing(committed).end_offsets, partitions)

    def _seeing(self, committed: bool) -> Any:
        if committed not in self._offsets:
            self._offsets[committed] = self._consumer(
                isolation_level="read_committed" if committed else "read_uncommitted"
            )
        return self._offsets[committed]

    def _list(self, ask: Any, partitions: Collection[Partition]) -> dict[Partition, int]:
        if not partitions:
            return {}

        def offsets() -> Any:
            try:
                return ask([TopicPartition(*each) for each in partitions], 4000)
            except KeyError as error:  # how it fails for a partition that its metadata does not have yet
                raise errors.StaleMetadata(f"{error} is not known") from None

        with self._lock:
            found = _ask("list offsets", offsets)
        return {Partition(*each): offset for each, offset in found.items()}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        found = _ask("read a group's offsets", lambda: self._admin.list_group_offsets(group))
        return {Partition(*each): position.offset for each, position in found[group].items() if each in partitions}

    def members(self, group: str) -> dict[str, set[int]]:
        found = _ask("describe a group", lambda: self._admin.describe_groups([group]))[group]

        def dealt(member: Any) -> set[int]:
            assignment = found["group_state"] == "Stable" and member["member_assignment"]
            return {
                number for topic in (assignment or {}).get("assigned_partitions", ()) for number in topic["partitions"]
            }

        return {member["member_id"]: dealt(member) for member in found["members"]}

    def member(self, group: str, topic: str) -> Member:
        timing = {
            "session_timeout_ms": SESSION_MS,
            "heartbeat_interval_ms": HEARTBEAT_MS,
            "max_poll_interval_ms": 60_000,
        }
        timing["retry_backoff_ms"] = 100  # also the pace of an idle poll
        sticky = [CooperativeStickyAssignor]
        return Member(self._consumer(group_id=group, partition_assignment_strategy=sticky, **timing), topic)

    def reader(self, foreign: bool = False) -> Reader:
        return Reader(self._consumer(auto_offset_reset="none", fetch_max_wait_ms=100))

    def writer(self, transactional_id: str | None) -> Writer:
        config = {
            "transactional_id": transactional_id,
            "transaction_timeout_ms": 30_000,
            "delivery_timeout_ms": 20_000,
            "max_block_ms": 20_000,
            "max_request_size": MESSAGE_BYTES,
            "compression_type": "lz4",
            "batch_size": 256 * 1024,
            "linger_ms": 1000,  # a flush ends every transaction, so nothing waits this long
            "metrics_enabled": False,
        }
        producer = call_within(QUICK + 1, "connect", lambda: self._make(KafkaProducer, config))
        _never_create_topics(producer._metadata)
        return Writer(producer)

    def close(self) -> None:
        for consumer in self._offsets.values():
            discard(consumer.close)
        discard(self._admin.close)

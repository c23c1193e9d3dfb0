"""The contract of `qhat.kafka.clients.interface`, for each client and for Kafka in memory, and what the two clients
must agree on."""

import os
import time
import uuid
from contextlib import closing

import pytest
from confluent_kafka.admin import AdminClient

from qhat.kafka.clients import connect
from qhat.kafka.clients.clock import Clock
from qhat.kafka.clients.interface import BrokerError, OutOfRange, is_open
from qhat.kafka.clients.messages import Message, Partition
from qhat.settings.loading import Settings
from tests.kafka.memory import Cluster, Link, MemoryClient
from tests.kafka.services import until

NAMES = ("kafka-python", "confluent-kafka")


@pytest.fixture(params=[*NAMES, "memory"])
def kafka(request):
    if request.param == "memory":
        yield MemoryClient(Link(Cluster(Clock())))
        return
    with closing(
        connect(Settings({"bootstrap": request.getfixturevalue("broker").address, "client": request.param}))
    ) as kafka:
        yield kafka


@pytest.fixture
def topic(kafka):
    kafka.create(name := uuid.uuid4().hex, 2, {"max.message.bytes": "5000"})
    until(lambda: kafka.topics([name]), "the topic")
    return name


def read(kafka, partition, start=0):
    end, found = kafka.ends([partition])[partition], []
    with closing(kafka.reader()) as reader:
        reader.assign({partition: start})
        until(lambda: found.extend(reader.poll(0.2).get(partition, ())) or reader.position(partition) >= end, "the end")
    return found


def test_topics(kafka, topic):
    kafka.create(topic, 5, {})
    assert {name: each.partitions for name, each in kafka.topics([topic, "missing"]).items()} == {topic: 2}
    assert kafka.config(topic)["max.message.bytes"] == "5000"
    with pytest.raises(BrokerError):
        kafka.config("missing")


def test_a_commit_holds_messages_and_positions_and_a_reader_passes_its_marker(kafka, topic):
    partition = Partition(topic, 1)
    with closing(kafka.writer(topic)) as writer:
        writer.commit(
            [Message(topic, b"k", b"v", [("h", b"1")], 1), Message(topic, b"k", None, (), 1)], topic, {partition: 7}
        )
    until(
        lambda: kafka.committed(topic, [partition]) == {partition: 7} and kafka.ends([partition]) == {partition: 3},
        "the markers",
    )
    assert [(r.offset, r.key, r.value, list(r.headers)) for r in read(kafka, partition)] == [
        (0, b"k", b"v", [("h", b"1")]),
        (1, b"k", None, []),
    ]


def test_one_refused_record_fails_the_whole_transaction(kafka, topic):
    large = b"".join(uuid.uuid4().bytes for _ in range(1000))
    with closing(kafka.writer(topic)) as writer, pytest.raises(BrokerError, match="could not"):
        writer.commit(
            [Message(topic, None, b"fits", (), 0), Message(topic, None, large, (), 1)], topic, {Partition(topic, 0): 1}
        )
    with closing(kafka.writer(topic)) as writer:
        writer.commit([Message(topic, None, b"next", (), 0)])
    assert [record.value for record in until(lambda: read(kafka, Partition(topic, 0)), "the commit")] == [b"next"]
    assert kafka.committed(topic, [Partition(topic, 0)]) == {}


def test_what_is_sent_early_is_part_of_the_next_commit_and_of_no_other(kafka, topic):
    a, b, c, lost, d = ([Message(topic, None, value, (), 0)] for value in (b"a", b"b", b"c", b"lost", b"d"))
    with closing(kafka.writer(topic)) as writer:
        writer.send(a)
        writer.send(b)
        writer.commit([])
        writer.commit(c)
        writer.send(lost)
        time.sleep(0.3)  # past the time for which a client lingers
    with closing(kafka.writer(topic)) as writer:
        writer.commit(d)
    until(lambda: b"d" in [record.value for record in read(kafka, Partition(topic, 0))], "the commit")
    assert [record.value for record in read(kafka, Partition(topic, 0))] == [b"a", b"b", b"c", b"d"]


def test_an_open_transaction_is_seen_and_an_abort_leaves_only_a_marker(kafka, topic):
    partition = Partition(topic, 0)
    with closing(kafka.writer(topic)) as writer:
        writer.abort([Message(topic, b"k", None, (), 0)])
    until(lambda: kafka.ends([partition]) == {partition: 2}, "the marker")
    assert (read(kafka, partition), is_open(kafka, partition)) == ([], False)
    with closing(kafka.writer(topic)) as writer, pytest.raises(BrokerError):
        writer.commit([Message(topic, None, b"fits", (), 0), Message(topic, None, os.urandom(9000), (), 1)])
    assert is_open(kafka, partition)
    with closing(kafka.writer(topic)):
        until(lambda: not is_open(kafka, partition), "the abort")


def test_a_group_deals_out_partitions_and_takes_them_back(kafka, topic):
    first, second = kafka.member(topic, topic), kafka.member(topic, topic)
    with closing(first):
        with closing(second):
            until(lambda: [len(each.poll(0.1) or ()) for each in (first, second)] == [1, 1], "a partition each")
            until(
                lambda: kafka.members(topic).get(first.id()) == first.poll(0.1) and second.poll(0.1), "the coordinator"
            )
        until(lambda: first.poll(0.1) == {0, 1}, "both partitions")


@pytest.mark.parametrize(
    ("options", "asks"), [({"client.rack": "a"}, False), ({"security.protocol": "plaintext"}, True)]
)
def test_confluent_kafka_describes_a_group_only_if_it_alone_can_log_in(broker, monkeypatch, options, asks):
    """That call can abort the process."""
    calls, describe = [], AdminClient.describe_consumer_groups
    monkeypatch.setattr(AdminClient, "describe_consumer_groups", lambda *a, **k: calls.append(a) or describe(*a, **k))
    given = {"bootstrap": broker.address, "client": "confluent-kafka", "client_options": options}
    with closing(connect(Settings(given))) as kafka:
        kafka.create(name := uuid.uuid4().hex, 1, {})
        with closing(kafka.member(name, name)) as member:
            until(lambda: member.poll(0.1), "a partition")
            assert kafka.members(name) == {member.id(): {0}}
    assert bool(calls) == asks


def test_a_later_writer_fences_an_earlier_one(kafka, topic):
    with closing(kafka.writer(topic)) as old:
        old.commit([Message(topic, None, b"before", (), 0)])
        with closing(kafka.writer(topic)), pytest.raises(BrokerError):
            old.commit([Message(topic, None, b"after", (), 0)])
    assert [record.value for record in read(kafka, Partition(topic, 0))] == [b"before"]


def test_a_paused_partition_loses_nothing_and_a_missing_offset_is_reported(kafka, topic):
    partition, found = Partition(topic, 0), []
    with closing(kafka.writer(None)) as writer, closing(kafka.reader()) as reader:
        reader.assign({partition: 0})
        reader.pause(partition, True)
        writer.commit([Message(topic, None, b"%d" % i, (), 0) for i in range(3)])
        assert not reader.poll(0.3)
        reader.pause(partition, False)
        until(lambda: found.extend(reader.poll(0.2).get(partition, ())) or len(found) == 3, "the records")
        reader.assign({partition: 99})
        with pytest.raises(OutOfRange):
            until(lambda: reader.poll(0.2), "the refusal", 20)


def test_both_put_a_key_on_the_same_partition_and_name_a_topic_alike(broker):
    broker.create(topic := uuid.uuid4().hex, 12)
    ids = []
    for name in NAMES:
        with (
            closing(connect(Settings({"bootstrap": broker.address, "client": name}))) as kafka,
            closing(kafka.writer(None)) as writer,
        ):
            writer.commit([Message(topic, b"id-%d" % i, b"") for i in range(200)])
            ids.append(kafka.topics([topic])[topic].id)
    records = broker.records(topic)
    assert (len(records), len({(record.key, record.partition) for record in records}), ids[0]) == (400, 200, ids[1])


def test_they_share_a_group_and_each_takes_over_the_others_state(deploy):
    app = deploy(flags=["--shards", 2])
    app.predict([{"id": i, "prediction": 0} for i in range(90)])
    old = None
    for round, name in enumerate((*NAMES, NAMES[0]), 1):
        new = app.start("--client", name)
        until(lambda: new.samples("qhat_pending_predictions"), lambda: f"a shard\n{new.log}")  # noqa: B023
        assert old is None or old.stop() == 0
        app.label([{"id": i, "label": 0} for i in range(30 * round - 30, 30 * round)])
        (old := new).reach("qhat_labels_total", 30 * round)
    assert (len(app.answers()), old.value("qhat_pending_predictions")) == (90, 0)

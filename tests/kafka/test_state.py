import json
import time

import pytest
from kafka import TopicPartition

from tests.kafka.services import until

DAY = 86400_000  # in milliseconds, as Kafka counts


def timed(app, rows):
    """Send (time, topic, partition, event) rows in order of time."""
    with app.broker.producer() as producer:
        for when, topic, partition, event in sorted(rows, key=lambda row: row[0]):
            producer.send(topic, json.dumps(event).encode(), partition=partition, timestamp_ms=int(when))


@pytest.mark.parametrize("shards", [1, 3])
def test_a_backlog_of_weeks_joins_as_it_would_have_live(deploy, shards):
    app, n, start = deploy((2, 3)), 9000, time.time() * 1000 - 40 * DAY
    rows = []
    for i in range(n):
        when = start + i * 20 * DAY / n
        rows.append((when, app.predictions, i % 2, {"id": i, "prediction": 0, "padding": "x" * 1500 * (i % 2)}))
        rows.append((when + (8 if i % 10 == 0 else 6.9) * DAY, app.labels, i % 3, {"id": i, "label": 1}))
    timed(app, rows)
    qhat = app.start("--shards", shards, "--max-wait", "7d")

    def settled():
        """From one scrape, as a label moves from one of these counts to another."""
        now = qhat.totals()
        return now["qhat_labels_total"] + now["qhat_pending_labels"] + now["qhat_unmatched_labels_total"] == n and now

    totals = until(settled, "all labels", 120)
    assert (totals["qhat_labels_total"], totals["qhat_predictions_total"]) == (0.9 * n, n)


def test_neither_downtime_nor_a_wild_timestamp_expires_anything(broker, deploy):
    app, start = deploy(flags=["--max-wait", "7d"]), time.time() * 1000 - 30 * DAY
    broker.configure(app.predictions, **{"retention.ms": "-1", "message.timestamp.after.max.ms": str(10**14)})
    for id, when in enumerate([start, start + 29 * DAY, start + 1, start + 4000 * DAY]):
        app.predict([{"id": id, "prediction": 0}], timestamp_ms=int(when))
    first = app.start()
    first.reach("qhat_predictions_total", 4)
    first.stop()
    second = app.start().ready()
    app.label([{"id": id, "label": 1} for id in range(3)], timestamp_ms=int(start + DAY))
    second.reach("qhat_labels_total", 3)
    assert (second.value("qhat_expired_predictions_total"), second.value("qhat_pending_predictions")) == (0, 1)


@pytest.mark.parametrize("shards", [1, 2])
def test_silent_topics_do_not_stall_expiry(deploy, shards):
    app = deploy()
    app.predict([{"id": id, "prediction": 0} for id in range(10)])
    app.start("--max-wait", 2, "--shards", shards).reach("qhat_expired_predictions_total", 10)
    assert len(app.answers()) == 10


def test_deleted_input_is_reported_and_new_partitions_and_topics_are_read(broker, deploy, client):
    app = deploy(flags=client)
    app.start().ready().stop()
    app.predict([{"id": id, "prediction": 0} for id in range(10)])
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(app.predictions, 0): 7})
        qhat = app.start()
        qhat.reach("qhat_predictions_total", 3)
        assert qhat.value("qhat_lost_input_total") == 7
        assert f"Kafka deleted offsets 0 to 6 of {app.predictions}[0]" in qhat.log
        admin.create_partitions({app.predictions: 2})
        until(lambda: len(admin.describe_topics([app.predictions])[0]["partitions"]) == 2, "the partition")
        app.predict([{"id": "new", "prediction": 0}], partition=1)
        qhat.reach("qhat_predictions_total", 4)
    with broker.admin() as admin:  # the last one knows the topic, and would have the broker make it again
        admin.delete_topics([app.predictions])
        until(lambda: "does not exist" in qhat.get("/readyz")[1], "a pause")
    broker.create(app.predictions)
    app.predict([{"id": f"again{id}", "prediction": 0} for id in range(20)])
    qhat.reach("qhat_predictions_total", 24)
    assert "was deleted and made again" in qhat.log


def test_new_settings_keep_the_state_but_a_newer_format_is_refused(broker, deploy):
    app = deploy()
    app.predict([{"id": id, "prediction": 0} for id in range(100)])
    app.label([{"id": id, "label": id} for id in range(1, 100)])
    first = app.start()
    first.reach("qhat_labels_total", 99)
    first.stop()
    second = app.start("--alpha", 0.5, "--method", "rolling").ready()
    names = ("qhat_threshold", "qhat_labels_total", "qhat_pending_predictions")
    assert [second.value(name, shard="0") for name in names] == [50, 99, 1]
    second.stop()
    broker.send(f"{app.output}.state", [b"qhat\0\x63 and more"], key=b"999")
    before = [record.offset for record in broker.records(f"{app.output}.state")]
    assert "format 99, from a newer qhat" in app.fails()
    assert [record.offset for record in broker.records(f"{app.output}.state")] == before


def test_state_survives_compaction_which_keeps_the_topic_small(broker, deploy):
    app = deploy(flags=["--max-settled", 10, "--window", 100, "--score", "lac"])
    state = f"{app.output}.state"
    broker.create(state, **{"cleanup.policy": "compact", "segment.ms": "500", "min.cleanable.dirty.ratio": "0.01"})
    app.predict([{"id": "patient", "probs": [0.01] * 100}])
    qhat = app.start()
    for round in range(1, 13):
        ids = [f"{round}-{i}" for i in range(1000)]
        app.predict([{"id": id, "probs": [0.01] * 100} for id in ids])
        qhat.reach("qhat_predictions_total", 1000 * round + 1)
        app.label([{"id": id, "label": 0} for id in ids])
        qhat.reach("qhat_labels_total", 1000 * round)

    def compacted():
        app.label([{"id": "12-999", "label": 0}])  # a commit closes the segment
        return sum(len(record.value or b"") for record in broker.records(state)) < 2**21

    until(compacted, "compaction")
    qhat.stop()
    app.label([{"id": "patient", "label": 0}])
    app.start().reach("qhat_labels_total", 12_001)


def test_a_state_topic_that_kafka_would_trim_is_refused(broker, deploy):
    app = deploy()
    broker.create(f"{app.output}.state")
    assert "must have cleanup.policy=compact" in app.fails()


def test_an_answer_too_large_for_the_output_topic_stops_nothing(broker, deploy):
    app = deploy()
    broker.create(app.output, **{"max.message.bytes": "600000"})
    app.predict(
        [
            {"id": "wide", "model": "m", "probs": {f"{i:0400}": 1 / 2000 for i in range(2000)}},
            {"id": "next", "prediction": 0},
        ]
    )
    app.start().reach("qhat_predictions_total", 2)
    assert ([each["id"] for each in app.answers()], app.dead_letters()[0]["reason"]) == (["next"], "too_large")


def test_awkward_records_stall_nothing_and_a_topic_can_be_left_out_for_a_while(broker, deploy, client):
    class Latin1(str):
        def encode(self, *_):
            return b"Z\xe9ZZ"

    app = deploy(flags=client)
    app.predict([{"id": "undated", "prediction": 0}], timestamp_ms=0)
    app.predict([{"id": "header", "prediction": 0}], headers=[(Latin1("ZZZZ"), b"")])
    app.predict(
        [[{"id": f"{m}-{i}", "prediction": 0} for i in range(9000)] for m in range(6)]
    )  # more than one commit takes
    app.label([{"id": "undated", "label": 0}])
    qhat = app.start()
    qhat.reach("qhat_predictions_total", 54_001)
    qhat.reach("qhat_labels_total", 1)
    qhat.stop()
    app.start("--predictions", app.labels).ready().stop()
    app.predict([{"id": "last", "prediction": 0}])
    app.start().reach("qhat_predictions_total", 54_002)
    assert len(broker.records(app.output)) == 54_002
    assert [(letter["offset"], letter["message"]) for letter in app.dead_letters()] == [
        (1, "the name of a header is not UTF-8")
    ]


def test_nothing_is_served_past_a_transaction_that_hangs_in_the_state(broker, deploy):
    app = deploy()
    app.predict([{"id": "a", "prediction": 0}])
    (first := app.start()).reach("qhat_predictions_total", 1)
    first.stop()
    app.predict([{"id": "b", "prediction": 0}])
    with broker.open_transaction(f"{app.output}.state"):
        second = app.start()
        until(lambda: "open transaction of another producer" in second.get("/readyz")[1], lambda: second.log)
        assert [answer["id"] for answer in app.answers()] == ["a"]
    second.reach("qhat_predictions_total", 2)
    assert [answer["id"] for answer in app.answers()] == ["a", "b"]


def test_no_commit_follows_one_that_has_not_become_readable(broker, deploy):
    app = deploy()
    app.predict([{"id": "a", "prediction": 0}])
    (qhat := app.start()).reach("qhat_predictions_total", 1)
    time.sleep(2)  # until its last threshold is committed
    with broker.open_transaction(f"{app.output}.state"):
        app.predict([{"id": "b", "prediction": 0}])
        until(lambda: "has not made it readable" in qhat.log, lambda: qhat.log)
        app.predict([{"id": "c", "prediction": 0}])
        assert "c" not in [answer["id"] for answer in app.answers()]
    qhat.reach("qhat_predictions_total", 3)
    assert [answer["id"] for answer in app.answers()] == ["a", "b", "c"]


def test_a_restart_reads_on_from_the_local_store_unless_that_is_damaged(deploy, tmp_path):
    app, count = deploy(flags=["--state-dir", tmp_path / "store", "--client", "confluent-kafka"]), 4000
    app.predict([{"id": i, "probs": [1] + [0] * 2999} for i in range(count)])
    (first := app.start()).reach("qhat_pending_predictions", count)
    first.stop()
    for round, words in enumerate(("where the local store ends", "local store is damaged")):
        app.label([{"id": i, "label": 0} for i in range(500 * round, 500 * round + 500)])
        (qhat := app.start()).reach("qhat_labels_total", 500 * round + 500)
        assert (words in qhat.log, qhat.value("qhat_pending_predictions"), qhat.stop()) == (True, 3500 - 500 * round, 0)
        (store,) = (tmp_path / "store").iterdir()
        assert store.stat().st_mode & 0o077 == 0
        store.write_bytes(store.read_bytes()[:100_000])

"""What operators and producers get wrong, and what qhat must not make of it."""

import json
import signal
import time
import uuid
from contextlib import closing

import pytest

from qhat.kafka import topics
from qhat.kafka.clients import connect
from qhat.settings.loading import Settings
from qhat.settings.options import TopicOptions
from tests.kafka.services import until


def predictions(ids):
    return [{"id": id, "prediction": 0} for id in ids]


def answered(app):
    return sorted(int(answer["id"]) for answer in app.answers())


@pytest.mark.parametrize(
    ("shards", "name", "offsets"), [(1, "kafka-python", True), (2, "confluent-kafka", True), (2, "kafka-python", False)]
)
def test_lost_state_is_named_and_doubles_no_answer_and_no_command(broker, deploy, cli, shards, name, offsets):
    app = deploy(flags=["--shards", shards, "--client", name])
    app.predict(predictions(range(100)))
    (first := app.start()).reach("qhat_predictions_total", 100)
    assert cli("freeze", "--bootstrap", broker.address, "--output", app.output)[0] == 0
    assert not first.samples("qhat_state_lost_timestamp_seconds")
    first.stop()
    broker.delete(f"{app.output}.state")
    if not offsets:
        with broker.admin() as admin:
            admin.delete_groups([f"qhat.{app.output}"])
    second = app.start()
    until(lambda: len(second.samples("qhat_state_lost_timestamp_seconds")) == shards, lambda: second.log)
    app.predict(predictions(range(100, 150)))
    second.reach("qhat_predictions_total", 50)
    assert (answered(app), second.value("qhat_frozen"), "is lost" in second.log) == (list(range(150)), 0, True)
    assert sum(record.key == b"result" for record in broker.records(f"{app.output}.commands")) == shards


def test_a_state_topic_made_again_under_an_owner_and_a_standby(broker, deploy, client):
    app = deploy(flags=client)
    app.predict(predictions(range(100)))
    (owner := app.start()).reach("qhat_predictions_total", 100)
    standby = app.start().ready()
    owner.process.send_signal(signal.SIGSTOP)  # so that it may write on, into the new topic
    broker.delete(f"{app.output}.state")
    broker.create(f"{app.output}.state", **{"cleanup.policy": "compact"})
    app.predict(predictions(range(100, 200)))
    owner.process.send_signal(signal.SIGCONT)
    until(
        lambda: any(each.samples("qhat_state_lost_timestamp_seconds") for each in (owner, standby)),
        lambda: owner.log,
        120,
    )
    owner.stop()
    app.predict(predictions(range(200, 300)))
    until(lambda: answered(app)[-1] == 299, lambda: standby.log)
    assert answered(app) == list(range(300))


def test_a_broker_that_begins_to_give_topic_ids(deploy):
    app = deploy()
    for count, flags in enumerate((["--client-options", "api_version=2.7"], []), 1):
        app.predict(predictions([count]))
        (qhat := app.start(*flags)).reach("qhat_predictions_total", count)
        qhat.stop()
    assert answered(app) == [1, 2]


@pytest.mark.parametrize("stamp", [1, int(time.time())], ids=["the epoch", "seconds for milliseconds"])
def test_a_partition_stamped_1970_loses_no_join(deploy, stamp):
    app = deploy((2, 1))
    app.predict(predictions(range(500)), partition=0, timestamp_ms=stamp)
    app.predict(predictions(range(500, 1000)), partition=1)
    app.label([{"id": id, "label": 0} for id in range(1000)])
    (qhat := app.start()).reach("qhat_labels_total", 1000)
    assert (qhat.value("qhat_retired_models_total"), "from before 2001" in qhat.log) == (0, True)


def test_a_second_deployment_under_one_output_is_refused_but_inputs_can_change(deploy):
    app, other = deploy(), deploy()
    app.predict(predictions([0]))
    other.predict(predictions([1]))
    (first := app.start()).reach("qhat_predictions_total", 1)
    assert f"belongs to a deployment that reads {app.predictions}" in app.fails("--predictions", other.predictions)
    first.stop()
    (both := app.start("--predictions", f"{app.predictions},{other.predictions}")).reach("qhat_predictions_total", 2)
    both.stop()
    app.start("--predictions", other.predictions).reach("qhat_pending_predictions", 2)
    assert answered(app) == [0, 1]


def test_topics_made_by_hand_with_default_limits_take_the_largest_event(broker, deploy):
    app, classes = deploy(flags=["--shards", 2, "--by", "class"]), 45_000
    broker.create(f"{app.output}.routed", 4)
    broker.configure(app.predictions, **{"max.message.bytes": str(8 << 20)})
    probs = {uuid.uuid4().hex: 1 / classes for _ in range(classes)}
    with broker.producer(max_request_size=8 << 20) as producer:
        sent = producer.send(app.predictions, json.dumps({"id": 0, "model": "wide", "probs": probs}).encode())
    assert sent.succeeded()
    app.predict([{"id": 1, "probability": 0.5}])
    (first := app.start()).reach("qhat_predictions_total", 2)
    first.stop()
    app.predict([{"id": 2, "probability": 0.5}])
    app.start().reach("qhat_predictions_total", 3)
    assert answered(app) == [0, 1, 2]


def test_a_deleted_output_topic_is_named_and_pauses_the_work(broker, deploy):
    app = deploy()
    first = app.start().ready()
    until(lambda: first.samples("qhat_pending_labels"), "the shard")
    standby = app.start().ready()
    broker.delete(app.output)
    first.stop()
    app.predict(predictions([0]))
    until(lambda: app.output in standby.get("/readyz")[1], lambda: standby.log)
    broker.create(app.output)
    standby.reach("qhat_predictions_total", 1)


def test_a_new_topic_may_be_slow_to_show(broker, deploy, monkeypatch):
    app = deploy()
    with closing(connect(Settings({"bootstrap": broker.address}))) as kafka:
        real, asked = kafka.topics, []
        monkeypatch.setattr(kafka, "topics", lambda names: asked.append(1) or ({} if len(asked) == 2 else real(names)))
        topics.Topics(TopicOptions((app.predictions,), (app.labels,), app.output), 1).prepare(kafka)
        assert f"{app.output}.thresholds" in real([f"{app.output}.thresholds"])


def test_input_behind_an_open_transaction_is_shown(broker, deploy, client):
    app = deploy(flags=client)
    qhat = app.start().ready()
    with broker.open_transaction(app.predictions):
        app.predict(predictions(range(50)))
        qhat.reach("qhat_held_input", 51)
        assert (qhat.value("qhat_consumer_lag"), qhat.get("/readyz")[1][:7]) == (51, "held up")
    qhat.reach("qhat_predictions_total", 50)
    until(lambda: qhat.get("/readyz") == (200, "serving\n"), "the end of the hold")


def test_the_shards_do_not_change_if_kafka_would_forget_where_the_state_went(broker, deploy):
    app = deploy()
    broker.create(f"{app.output}.commands")
    app.start().ready().stop()
    refused = app.start("--shards", 2)
    assert (refused.process.wait(90), "give it retention.ms=-1" in refused.log) == (2, True)

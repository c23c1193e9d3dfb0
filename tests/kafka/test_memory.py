"""Valid input that is small on the wire, or large outside its value, and would not fit in memory all at once."""

import json

import confluent_kafka
import pytest

MB = 1_000_000


def send(app, count, codec, padding=0, **more):
    config = {"bootstrap.servers": app.broker.address, "compression.type": codec, "message.max.bytes": 1000 * MB}
    producer, failures = confluent_kafka.Producer(config | {"batch.num.messages": 1}), []
    event = json.dumps({"id": "ID", "prediction": 0, "padding": ""}).encode()[:-2]
    for id in range(count):
        value = event.replace(b"ID", b"%d" % id) + b"x" * padding + b'"}'
        producer.produce(app.predictions, value, on_delivery=lambda error, _: failures.append(error), **more)
        if id % 20 == 0:
            producer.flush(60)
    assert (producer.flush(60), set(failures)) == (0, {None})


@pytest.mark.parametrize(
    ("name", "count", "codec", "fields"),
    [
        ("kafka-python", 800, "zstd", {"headers": [("pad", b"x" * 900_000)]}),
        ("confluent-kafka", 800, "zstd", {"key": b"x" * 900_000}),
        ("confluent-kafka", 700, "zstd", {"padding": 900_000}),
        ("kafka-python", 150, "zstd", {"padding": 4 * MB}),
        ("confluent-kafka", 14, "zstd", {"padding": 50 * MB}),
        ("confluent-kafka", 1, "gzip", {"padding": 300 * MB}),
    ],
    ids=["headers", "keys", "compressible", "large", "batches", "one message"],
)
def test_a_poll_holds_little(broker, deploy, name, count, codec, fields):
    app = deploy(flags=["--client", name])
    # While these earlier labels are taken, the predictions are read ahead.
    app.label([{"id": f"other {i}", "label": 0} for i in range(1 if "padding" in fields else 30_000)])
    send(app, count, codec, **fields)
    app.predict([{"id": "next", "model": "last", "prediction": 0}])
    (qhat := app.start()).reach("qhat_predictions_total", 1, model="last")
    assert qhat.value("qhat_predictions_total") + qhat.value("qhat_rejected_total") == count + 1
    assert qhat.peak_memory() < 512
    broker.delete(app.predictions)

import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from tests.kafka.registry import serving
from tests.kafka.services import until
from tests.streamer.samples import KSERVE, MESSAGES, V2, binary

AVRO = {
    "type": "record",
    "name": "P",
    "fields": [{"name": "id", "type": "long"}, {"name": "probs", "type": {"type": "array", "items": "float"}}],
}
RECURSIVE = {"type": "record", "name": "R", "fields": [{"name": "next", "type": ["null", "R"]}]}
PROTO = """name: "truth.proto" package: "shop" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "Unused" }
message_type { name: "Truth"
  field { name: "id" number: 1 type: TYPE_INT64 label: LABEL_OPTIONAL }
  field { name: "label" number: 2 type: TYPE_INT64 label: LABEL_OPTIONAL }
  field { name: "at" number: 3 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" label: LABEL_OPTIONAL } }"""


@pytest.mark.parametrize("preset", MESSAGES)
def test_presets(broker, deploy, preset):
    app = deploy()
    for value, headers in MESSAGES[preset]:
        app.predict(
            [value], headers=[(key, each.encode()) for key, each in {**headers, "traceparent": "00-ab"}.items()]
        )
    app.label([{"id": "r1:0", "label": 1}])
    qhat = app.start("--preset", preset)
    qhat.reach("qhat_labels_total", 1, model="m")
    records = broker.records(app.output)
    assert [record.key for record in records] == [b"r1:0", b"r1:1"] * (len(MESSAGES[preset]) - 1)
    assert (records[0].headers, qhat.value("qhat_filtered_total"), app.dead_letters()) == (
        [("traceparent", b"00-ab")],
        1,
        [],
    )


def test_avro_protobuf_and_json_schema_and_an_outage_of_the_registry(deploy):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto()))
    truth = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Truth"))
    app = deploy()
    with serving() as registry:
        client = SchemaRegistryClient({"url": registry.url})
        conf = {"subject.name.strategy": lambda context, name: name}
        context = SerializationContext("t", MessageField.VALUE)
        avro = AvroSerializer(client, json.dumps(AVRO), conf=conf)({"id": 1, "probs": [0.25, 0.75]}, context)
        plain = JSONSerializer(json.dumps({"title": "J", "type": "object"}), client, conf=conf)(
            {"id": 2, "probs": [1, 0]}, context
        )
        deep = AvroSerializer(client, json.dumps(RECURSIVE), conf=conf)({"next": None}, context)[:5] + b"\2" * 900_000
        app.predict([avro, plain, avro[:7], b"\0\0\0\0\x63 no such schema", deep])
        protobuf = ProtobufSerializer(truth, client, conf)
        app.label(
            [protobuf(truth(id=id, label=0, at={"seconds": 10**9}), context) for id in (1, 2)]
        )  # 0 is not on the wire
        registry.failing = 503
        qhat = app.start("--registry-url", registry.url, "--label-fields", "time=at")
        until(lambda: "schema registry answers with HTTP 503" in qhat.get("/readyz")[1], lambda: f"a pause\n{qhat.log}")
        registry.failing = 404  # as a proxy might answer; only the registry's own word counts against a message
        until(lambda: "HTTP 404" in qhat.get("/readyz")[1], "another pause")
        assert app.dead_letters() == []
        registry.failing = None
        qhat.reach("qhat_class_labels_total", 2, **{"class": "0"})
    assert [(each["id"], each["set"]) for each in app.answers()] == [("1", ["1", "0"]), ("2", ["0", "1"])]
    for letter, words in zip(app.dead_letters(), ("does not fit", "does not know it", "recursive"), strict=True):
        assert words in letter["message"]


def test_a_compression_bomb_is_a_dead_letter_and_takes_little_memory(broker, deploy):
    app = deploy()
    for codec in ("zstd", "gzip", "lz4"):
        with broker.producer(compression_type=codec, max_request_size=1 << 30) as producer:
            sent = producer.send(app.predictions, bytes((150 if codec == "zstd" else 70) << 20))
        assert sent.succeeded()
    app.predict([{"id": "next", "prediction": 0}])
    qhat = app.start()
    qhat.reach("qhat_predictions_total", 1)
    assert [
        (letter["reason"], "inflates" in letter["message"], "value" in letter) for letter in app.dead_letters()
    ] == [("too_large", True, False)] * 3
    assert qhat.peak_memory() < 450


def test_check_reads_several_topics_finds_what_is_wrong_and_writes_nothing(broker, deploy, cli):
    app, other = deploy((2, 1)), deploy()
    for half, each in enumerate((app, other)):
        each.predict(
            [{"ref": f"o-{i}", "out": [0.9, 0.1] if i % 2 else [0.1, 0.9]} for i in range(half * 50, half * 50 + 50)]
        )
    app.label([{"id": f"O-{i}", "ref": f"o-{i}", "label": "yes" if i % 2 else "no"} for i in range(100)])
    with broker.admin() as admin:
        before = set(admin.list_topics()), len(admin.list_groups())

    def check(*flags):
        code, out, err = cli("check", *app.flags, "--predictions", f"{app.predictions},{other.predictions}", *flags)
        return code, " ".join((out + err).split())

    assert "no usable prediction" in check()[1]
    mapped = ["--prediction-fields", "id=ref", "--prediction-fields", "probs=out"]
    assert "0.0% of 100 labels find a prediction" in (words := check(*mapped)[1])
    assert "The ids differ by letter case" in words
    mapped += ["--label-fields", "id=ref"]
    assert "Set classes or rename_labels" in check(*mapped)[1]
    code, words = check(*mapped, "--classes", "no,yes")
    assert (code, "now called no,yes are yes,no" in words) == (1, True)
    code, words = check(*mapped, "--classes", "yes,no")
    assert (code, "probs out [0." in words, "100.0% of 100 labels" in words) == (0, True, True)
    with broker.admin() as admin:
        assert (set(admin.list_topics()), len(admin.list_groups())) == before


def test_check_says_which_id_to_map_and_which_settings_match_no_model(deploy, cli, tmp_path):
    app = deploy()
    headers = [(key, each.encode()) for key, each in binary(KSERVE).items()]
    app.predict([{**V2, "id": "order-7"}], headers=headers)
    app.label([{"id": "order-7:0", "label": 1}])
    (tmp_path / "qhat.toml").write_text("preset = 'kserve'\n[models.mm]\nalpha = 0.2")
    out = cli("check", *app.flags, "--config", tmp_path / "qhat.toml")[1]
    assert "map id to response_id" in out
    assert "model 'mm' went unused" in out
    qhat = app.start("--config", tmp_path / "qhat.toml", "--prediction-fields", "id=response_id")
    qhat.reach("qhat_labels_total", 1)
    until(lambda: "model 'mm' went unused" in qhat.log, lambda: qhat.log)

"""Avro and Protobuf messages, through the stand-in for a registry."""

import base64
import io
import json

import fastavro
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from tests.kafka.registry import serving
from tests.streamer.test_mapping import Pipe

FIELDS = {"id": "STRING", "model": "STRING", "group": "STRING", "kind": "STRING"}
FIELDS |= dict.fromkeys(("prediction", "sigma", "lower", "upper", "label"), "DOUBLE")
FILE = text_format.Parse(
    'name: "e.proto" syntax: "proto3" message_type { name: "E" '
    + " ".join(
        f'field {{ name: "{k}" number: {i} type: TYPE_{v} label: LABEL_OPTIONAL }}'
        for i, (k, v) in enumerate(FIELDS.items(), 1)
    )
    + "}",
    descriptor_pb2.FileDescriptorProto(),
)


@pytest.fixture
def registry():
    with serving() as registry:
        schema = base64.b64encode(FILE.SerializeToString()).decode()
        registry.schemas.append({"id": 1, "subject": "e", "version": 1, "schemaType": "PROTOBUF", "schema": schema})
        yield registry


def proto(**fields):
    (pool := descriptor_pool.DescriptorPool()).Add(FILE)
    return (
        b"\0\0\0\0\1\0" + message_factory.GetMessageClass(pool.FindMessageTypeByName("E"))(**fields).SerializeToString()
    )


def test_unset_fields_are_absent(registry):
    pipe = Pipe(registry_url=registry.url, alpha=0.5)
    assert pipe.send("p", proto(id="a", prediction=5))[0]["model"] == "default"
    assert pipe.send("l", proto(id="a", label=0)) == []
    assert pipe.send("p", proto(id="b", prediction=1))[0]["interval"] == [-4, 6]


def test_a_shared_topic_gives_no_label_that_nobody_sent(registry, caplog):
    pipe = Pipe(registry_url=registry.url, labels="p")
    assert (len(pipe.send("p", proto(id="a", prediction=5))), pipe.labels()) == (1, 0)
    assert "0 or unset" in caplog.text
    assert "0 or unset" in pipe.send("p", proto(id="a"))[0]["message"]
    assert (pipe.send("p", proto(id="a", label=3)), pipe.labels()) == ([], 1)


def test_a_filter_settles_that_a_label_is_zero(registry):
    sides = {"prediction_fields": {"where": "kind == 'score'"}, "label_fields": {"where": "kind == 'truth'"}}
    pipe = Pipe(registry_url=registry.url, labels="p", **sides)
    assert (len(pipe.send("p", proto(id="a", kind="score", prediction=5))), pipe.labels()) == (1, 0)
    assert (pipe.send("p", proto(id="a", kind="truth")), pipe.labels()) == ([], 1)


def test_an_avro_union_of_references_is_read(registry):
    records = [
        {
            "type": "record",
            "name": f"shop.{field}",
            "fields": [{"name": "id", "type": "long"}, {"name": field, "type": "double"}],
        }
        for field in ("prediction", "label")
    ]
    registry.schemas += [
        {"id": 7, "subject": each["name"], "version": 1, "schema": json.dumps(each)} for each in records
    ]
    references = [{"name": each["name"], "subject": each["name"], "version": 1} for each in records]
    registry.schemas.append(
        {"id": 2, "subject": "u", "schema": json.dumps([each["name"] for each in records]), "references": references}
    )
    pipe, sent = Pipe(registry_url=registry.url, labels="p"), []
    for field in ("prediction", "label"):
        fastavro.schemaless_writer(data := io.BytesIO(), records, (f"shop.{field}", {"id": 1, field: 2.0}))
        sent += pipe.send("p", b"\0\0\0\0\2" + data.getvalue())
    assert ([each["status"] for each in sent], pipe.labels()) == (["warming_up"], 1)


def field(number, data):
    """In Protobuf's wire format, if it is short."""
    return bytes([number << 3 | 2, len(data)]) + data


@pytest.mark.parametrize("raw", [False, True])
def test_a_response_of_seldon_core_2(raw):
    numbers = np.array([0.25, 0.75], "<f4").tobytes()
    tensor = (
        field(1, b"predict_proba") + field(2, b"FP32") + field(3, b"\1\2") + field(5, field(6, numbers)) * (not raw)
    )
    data = field(1, b"iris_3") + field(2, b"1") + field(5, tensor) + field(6, numbers) * raw
    pipe = Pipe(preset="seldon", predictions=(topic := "seldon.shop.model.iris.outputs"))
    (answer,) = pipe.send(topic, data, {"x-request-id": "r1"}, b"pipeline.r1")
    assert [answer[key] for key in ("id", "model", "model_version", "set")] == ["r1", "iris", "3", ["1", "0"]]
    assert pipe.send(topic, data, key=b"r2")[0]["id"] == "r2"
    assert "nor a response" in pipe.send(topic, data[:-3], key=b"r3")[0]["message"]
    assert Pipe(preset="oip").send("p", data + field(3, b"r4"))[0]["id"] == "r4"


INFERENCE = """syntax = "proto3"; package inference;
message ModelInferResponse {
  message InferOutputTensor { string name = 1; string datatype = 2; repeated int64 shape = 3; Contents contents = 5; }
  string model_name = 1; string model_version = 2; string id = 3;
  repeated InferOutputTensor outputs = 5; repeated bytes raw_output_contents = 6;
}
message Contents { repeated float fp32_contents = 6; }"""


@pytest.mark.parametrize("raw", [False, True])
def test_a_response_of_seldon_core_2_through_a_registry(registry, raw):
    registry.schemas.append({"id": 2, "subject": "r", "version": 1, "schemaType": "PROTOBUF", "schema": INFERENCE})
    numbers = np.array([0.25, 0.75], "<f4").tobytes()
    tensor = field(1, b"predict_proba") + field(2, b"FP32") + field(3, b"\1\2")
    tensor += b"" if raw else field(5, field(6, numbers))
    data = b"\0\0\0\0\2\0" + field(1, b"iris_3") + field(5, tensor) + field(6, numbers) * raw
    pipe = Pipe(preset="seldon", predictions=(topic := "seldon.shop.model.iris.outputs"), registry_url=registry.url)
    (answer,) = pipe.send(topic, data, {"x-request-id": "r1"})
    assert [answer.get(key) for key in ("id", "model", "model_version", "set")] == ["r1", "iris", "3", ["1", "0"]]


DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
SCHEMA = {"type": "struct", "fields": [{"field": "id", "type": "int32"}, {"field": "total", **DECIMAL}]}


@pytest.mark.parametrize(
    ("message", "paths"),
    [
        ({"id": 1, "total": "+y4="}, {"label": "decimal(total, `2`)"}),
        ({"id": 1, "total": {"scale": 2, "value": "+y4="}}, {"label": "decimal(total)"}),
        ({"schema": SCHEMA, "payload": {"id": 1, "total": "+y4="}}, {"id": "payload.id", "label": "payload.total"}),
    ],
)
def test_decimals_of_debezium(message, paths):
    pipe = Pipe(label_fields=paths, alpha=0.5)
    pipe.send("p", {"id": 1, "prediction": 0})
    assert pipe.send("l", message) == []
    assert pipe.send("p", {"id": 2, "prediction": 0})[0]["qhat"] == 12.34


def test_a_decimal_with_no_scale_is_never_guessed():
    pipe = Pipe(label_fields={"label": "total"})
    pipe.send("p", {"id": 1, "prediction": 0})
    assert "decimal(PATH" in pipe.send("l", {"id": 1, "total": "+y4="})[0]["message"]

import contextlib
import copy
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qhat.kafka.clients.messages import Partition, Record
from qhat.kafka.sink.outbox import Outbox
from qhat.kafka.source.decoder import Decoder
from qhat.kafka.source.routing import Router, unpack
from qhat.kafka.topics import Topics
from qhat.pipeline import Pipeline
from qhat.settings.loading import Settings
from qhat.settings.options import MappingOptions, TopicOptions
from qhat_core.catalogue import EVENT_FIELDS
from tests.core.tasks import TASKS, events
from tests.streamer.samples import KSERVE, MESSAGES, V2, binary

TOPICS = {"predictions": "p", "labels": "l", "output": "o"}


class Pipe:
    """All of `qhat run` between the reader and the writer."""

    def __init__(self, routed=False, **values):
        given = Settings(TOPICS | values)
        topics = Topics(given.get(TopicOptions), 1)
        self.decoder, self.pipeline = Decoder(given, pytest.fail), Pipeline(given.engine())
        self.outbox = Outbox(topics, given.get(MappingOptions), 1 << 20)
        self.router = Router(topics, 0, 60) if routed else None

    def send(self, topic, value, headers=None, key=None):
        """The answers, and then the dead letters."""
        data = value if isinstance(value, bytes | None) else json.dumps(value).encode()
        record = Record(Partition(topic, 0), 0, 1.0, key, data, [(k, v.encode()) for k, v in (headers or {}).items()])
        events = list(self.decoder.events([record]))
        if self.router:
            events = self.router.route(events)
            events += unpack(
                Record(record.partition, 0, 1.0, None, each.value, ()) for each in self.router.messages(None)
            )
        self.outbox.add(self.pipeline.run(events))
        self.messages = self.outbox.take()
        return [json.loads(message.value, parse_constant=pytest.fail) for message in self.messages]

    def totals(self, model="default"):
        return self.pipeline.reports()[model].totals

    def labels(self, model="default"):
        return self.totals(model).coverage.labels

    @property
    def filtered(self):
        return self.pipeline.engine.totals.filtered


@pytest.mark.parametrize("routed", [False, True])
def test_fields_come_from_paths_keys_and_headers_and_pass_through(routed):
    pipe = Pipe(
        routed,
        prediction_fields={
            "id": "_key",
            "model": '_headers."x-model"',
            "probability": "result.p",
            "time": "at",
            "where": "env == 'prod'",
        },
        label_fields={"id": "_key.ref", "label": "outcome", "time": "at"},
        rename_labels={"CB": "fraud"},
        keep_fields={"shop": "order.shop"},
        classes=["ok", "fraud"],
    )
    message = {
        "env": "prod",
        "result": {"p": 0.75},
        "order": {"shop": 7},
        "at": "2026-01-01T00:00:00Z",
        "prediction": "x",
    }
    (answer,) = pipe.send("p", message, {"X-Model": "m", "traceparent": "00-ab", "cookie": "no"}, b"t1")
    assert answer == {"id": "t1", "model": "m", "set": ["fraud", "ok"], "qhat": None, "status": "warming_up", "shop": 7}
    assert pipe.messages[0].headers == [("traceparent", b"00-ab")]
    assert (pipe.send("p", {**message, "env": "test"}, key=b"t2"), pipe.filtered) == ([], 1)
    assert pipe.send("l", {"outcome": "CB", "at": 1767225690000}, key=b'{"ref": "t1"}') == []
    totals = pipe.totals("m")
    assert (list(totals.classes), totals.delays.sum) == (["fraud"], 90)


def test_one_topic_is_split_by_filters():
    pipe = Pipe(
        labels="p",
        prediction_fields={"where": "kind == 'score'", "prediction": "value"},
        label_fields={"where": "kind == 'truth'", "label": "value"},
    )
    assert [len(pipe.send("p", {"id": 1, "kind": kind, "value": 2})) for kind in ("score", "truth", "other")] == [
        1,
        0,
        0,
    ]
    assert (pipe.labels(), pipe.filtered) == (1, 1)


def test_a_bad_row_of_a_message_spoils_no_other():
    pipe = Pipe(
        prediction_fields={"rows": "batch", "id": "join('-', [_value.request, to_string(_index)])", "probs": "scores"}
    )
    pipeline = [{"label": "NEG", "score": 0.1}, {"label": "POS", "score": 0.9}]
    first, third, letter = pipe.send(
        "p", {"request": "r", "batch": [{"scores": pipeline}, {}, {"scores": pipeline[1:]}]}
    )
    assert (first["id"], first["set"], letter["reason"], third["id"]) == ("r-0", ["POS", "NEG"], "malformed", "r-2")


def test_a_list_of_events_needs_no_setting_but_has_a_limit():
    pipe = Pipe()
    assert len(pipe.send("p", [{"id": i, "probability": 0.5} for i in range(3)])) == 3
    pipe.send("l", [{"id": 0, "label": True}, {"id": 1, "label": 0}])
    assert list(pipe.totals().classes) == ["1", "0"]
    assert pipe.send("p", [{}] * 10_001)[0]["reason"] == "too_large"


@pytest.mark.parametrize("preset", MESSAGES)
@pytest.mark.parametrize("labels", ["l", "p"])
def test_presets(preset, labels):
    *responses, request = MESSAGES[preset]
    for response in responses:
        pipe = Pipe(preset=preset, labels=labels)
        answers = pipe.send("p", *response)
        assert [(each["id"], each["model"], each["set"]) for each in answers] == [
            ("r1:0", "m", ["1", "0"]),
            ("r1:1", "m", ["0", "1"]),
        ]
        assert pipe.send(labels, {"id": "r1:1", "label": 0}) == pipe.send("p", *request) == []
        assert (pipe.labels("m"), pipe.filtered) == (1, 1)


def test_a_presets_single_value_is_a_prediction_unless_mapped():
    response = {
        **V2,
        "model_version": "2",
        "outputs": [{"name": "y", "shape": [1, 1], "datatype": "FP32", "data": [0.75]}],
    }
    assert {"id": "r1", "model_version": "2", "interval": [None, None]}.items() <= Pipe(preset="oip").send(
        "p", response
    )[0].items()
    assert Pipe(preset="oip", prediction_fields={"probability": "outputs.y"}).send("p", response)[0]["set"] == [
        "1",
        "0",
    ]


def tensor(name, data, shape=None):
    return {"name": name, "datatype": "FP32", "shape": shape or [len(data)], "data": data}


@pytest.mark.parametrize(
    ("outputs", "classes", "sets"),
    [
        ([tensor("probabilities", [0.2, 0.8])], "a,b", [["b", "a"]]),
        ([tensor("probabilities", [0.2, 0.8])], "", [["1", "0"]]),
        ([tensor("y", [0.2, 0.7, 0.1])], "a,b,c", [["b", "a", "c"]]),
        ([tensor("logits", [-1, 2])], "a,b", [["b", "a"]]),
        ([tensor("y", [0.2, 0.9])], "a,b", [["a", "b"], ["b", "a"]]),
        ([tensor("b", [0.8, 0.1]), tensor("a", [0.2, 0.9])], "a,b", [["b", "a"], ["a", "b"]]),
        ([tensor("cat", [0.2]), tensor("dog", [0.8])], "", [["dog", "cat"]]),
        ([tensor("boxes", [], [0, 4]), tensor("y", [0.2, 0.8], [1, 2])], "", [["1", "0"]]),
        ([tensor("y", [0.2, 0.8])], "", [None, None]),
    ],
)
def test_tensors_of_a_classifier(outputs, classes, sets):
    answers = Pipe(preset="oip", classes=classes).send("p", {"id": "r", "outputs": outputs})
    assert [answer["status"] and answer.get("set") for answer in answers] == sets


def test_with_classes_a_lone_value_is_a_probability_or_is_refused():
    def send(classes, predictions):
        return Pipe(preset="kserve", classes=classes).send("p", {"predictions": predictions}, binary(KSERVE))

    assert [answer["set"] for answer in send("a,b", [0.16, 1])] == [["a", "b"], ["b", "a"]]
    for letter in send("a,b,c", [1, 1]) + send("a,b", [1, 0]):
        assert "must give probabilities" in letter["message"]


def test_a_tombstone_is_passed_over():
    pipe = Pipe()
    assert (pipe.send("l", None), pipe.filtered) == ([], 1)


@pytest.mark.parametrize(
    ("value", "headers", "words"),
    [
        ({**V2, "outputs": V2["outputs"][:1]}, binary(KSERVE), "floating-point tensor"),
        (
            {"outputs": [{"name": "y", "shape": [10**9, 10**9], "datatype": "FP32", "data": [1]}]},
            binary(KSERVE),
            "needs as many values",
        ),
        ({"predictions": [[0.5, 0.5]]}, {}, "not a CloudEvent"),
        ({"error": "no"}, binary(KSERVE), "must hold outputs"),
    ],
)
def test_what_a_preset_cannot_read_is_named(value, headers, words):
    assert words in Pipe(preset="kserve").send("p", value, headers)[0]["message"]


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--prediction-fields=id=a[", "not a JMESPath"),
        ("--label-fields=lable=y", "did you mean label?"),
        ("--keep-fields=qhat=x", "answers have already"),
        ("--label-fields=y", "KEY=VALUE"),
    ],
)
def test_a_wrong_mapping_is_refused_at_the_start(cli, flag, words):
    assert words in cli("replay", __file__, flag)[2]


@pytest.mark.parametrize(
    "data", [b"[" * 4_000_000, b'{"a":' * 800_000, b"9" * 4_000_000, b" " * (5 << 20), b"\0\0\0\0\1x"], ids=len
)
def test_deep_or_long_input_is_a_dead_letter(data):
    assert Pipe().send("p", data)[0]["reason"] in ("malformed", "too_large")


scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from([10**40, 10**400, -(10**400)])
    | st.floats()
    | st.floats(0, 1)
    | st.text(max_size=3)
)
keys = st.sampled_from([*sorted(EVENT_FIELDS), "score", "text", "confidence"])
anything = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=3), max_leaves=6
)


def damaged(value, data):
    """The value with one part, at any depth, replaced or added."""
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 5)):
        value = copy.copy(value)
        place = data.draw(
            st.sampled_from(list(value)) | keys if isinstance(value, dict) else st.integers(0, len(value) - 1)
        )
        inner = None
        with contextlib.suppress(KeyError):
            inner = value[place]
        value[place] = damaged(inner, data)
        return value
    return data.draw(anything)


@settings(max_examples=400)
@given(st.sampled_from([*TASKS, *MESSAGES]), st.booleans(), st.data())
def test_no_message_crashes_the_decoder_or_the_engine(kind, routed, data):

    if kind in TASKS:
        mapped = {"prediction_fields": {"time": "score", "group": "join('', [group])"}} if routed else {}
        pipe = Pipe(routed, labels="p", **TASKS[kind].settings, **mapped)
        messages = [(event, {}) for event in events(kind, np.random.default_rng(0), 2)]
    else:
        pipe, messages = Pipe(routed, labels="p", preset=kind), MESSAGES[kind]
    for value, headers in messages:
        whole = json.dumps(value).encode()
        cut = data.draw(st.integers(0, len(whole)))
        for message in (damaged(value, data), whole[:cut] + data.draw(st.binary(max_size=4)) + whole[cut + 1 :], value):
            assert all("status" in each or "reason" in each for each in pipe.send("p", message, headers))

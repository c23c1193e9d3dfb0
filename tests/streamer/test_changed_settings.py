"""An answer is repeated, judged and recorded as it was issued, whatever has since happened to the settings."""

import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from qhat import Monitor
from qhat.settings.loading import Settings
from qhat_core.dealing import deal
from qhat_core.engine import Engine
from tests.helpers import as_event, residuals, teach
from tests.streamer.test_store import Stored

NOISE = np.random.default_rng(0).normal(0, 10, 600).tolist()
TOP_TWO = {"id": "x", "probs": {"a": 0.5, "b": 0.25}}
LISTED = {"id": "x", "probs": [0.5, 0.3, 0.2]}


def taught(rows, **settings):
    stored = Stored(**settings)
    for id, (output, label) in enumerate(rows):
        stored.feed([{"id": id, **output}, {"id": id, "label": label}])
    return stored


def record_of(stored, label):
    """Of the label's outcome, from an engine that has the stored state and keeps records."""
    stored.commit()
    stored.journal.write(stored.pipeline, 1, {}, 0, whole=True)
    engine = Engine(replace(stored.engine.config, outcomes=True), (stored.journal.waiting, stored.journal.settled))
    engine.load(stored.journal._saver.parts)
    (record,) = engine.process([as_event({"id": "x", "label": label})]).records
    return record


@pytest.mark.parametrize("restarts", [1, 2])
@pytest.mark.parametrize("score", [None, "residual"])
@pytest.mark.parametrize(
    ("before", "after", "label", "covered"),
    [
        ({"cap": 60}, {"cap": 120}, 65, False),
        ({"floor": 50}, {"floor": -120}, 48, False),
        ({}, {"cap": 60}, 65, True),
        ({"floor": 50}, {"floor": None}, 48, False),
        ({}, {"side": "upper"}, 1, False),
        ({"side": "upper", "cap": 60}, {"side": "both", "cap": 120}, 1, True),
    ],
    ids=str,
)
def test_an_interval_keeps_the_ends_that_it_was_sent_with(before, after, label, covered, score, restarts):
    stored = taught([({"prediction": 55}, 55 + each) for each in NOISE], score=score, levels=[0.95], **before)
    (answer,) = stored.feed([event := {"id": "x", "prediction": 55}])
    for _ in range(restarts):
        stored = stored.restart(**after)
    assert stored.feed([event]) == [answer]
    record = record_of(stored, label)
    assert [record["interval_low"], record["interval_high"]] == answer["interval"]
    assert record["covered"] == covered


def test_a_new_cap_holds_for_new_answers_and_costs_no_scores():
    stored = taught([({"prediction": 55}, 55 + each) for each in NOISE], cap=60)
    stored.feed([{"id": "x", "prediction": 55}])
    stored = stored.restart(cap=65)
    (answer,) = stored.feed([{"id": "y", "prediction": 55}, {"id": "x", "label": 58}])
    assert answer["interval"][1] == 65
    assert stored.reports()["default"].window == len(NOISE) + 1
    assert stored.reports()["default"].learned


def test_an_answer_keeps_its_ends_through_a_change_of_shards_and_its_label_is_learned():
    stored = taught([({"prediction": 55}, 55 + each) for each in NOISE], cap=60)
    stored.feed([{"id": "x", "prediction": 55}])
    old = stored.restart(cap=120).engine
    new = Engine(Settings({"cap": 120}).engine())
    assert list(deal([old], [new], lambda _: 0)) == [True]
    (outcome,) = new.process([as_event({"id": "x", "label": 65})]).outcomes
    assert not outcome.covered
    assert new.models.by_name["default"].calibrator.window().length == len(NOISE) + 1


def test_a_further_level_stays_as_empty_as_it_was_sent():
    rows = [({"probs": [0.9, 0.1]}, 0)] * 100
    stored = taught(rows, method="rolling", levels=[0.5])
    (answer,) = stored.feed([event := {"id": "x", "probs": [0.6, 0.4]}])
    assert answer["levels"] == {"0.5": []}
    assert stored.restart(never_empty=True).feed([event]) == [answer]


@pytest.mark.parametrize("context", [["city"], ["city", "device"], []], ids=str)
def test_a_context_value_keeps_the_name_of_its_field(context):
    stored = Stored(context=["device"])
    stored.feed([{"id": id, "prediction": 0, "device": "ios"} for id in "xy"])
    stored = stored.restart(context=context)
    stored.feed([{"id": "y", "label": 1}])
    segments = [(each.field, each.value) for each in stored.reports()["default"].segments.rows()]
    assert segments == [("device", "ios")] * ("device" in context)
    record = record_of(stored, 1)
    assert record["device"] == "ios"
    assert "city" not in record


def test_a_command_is_previewed_on_labels_from_under_another_context():
    stored = taught(residuals(NOISE)).restart(context=["city", "device"])
    stored.command("set-alpha", alpha=0.2)
    assert stored.reports()["default"].alpha == 0.2


@pytest.mark.parametrize(
    ("event", "classes"), [*product([TOP_TWO, LISTED], [[*"abcd"], [], [*"cba"]]), (LISTED, [*"ABC"])], ids=str
)
def test_a_repeat_is_no_conflict_under_other_classes(event, classes):
    stored = Stored(classes=[*"abc"])
    (answer,) = stored.feed([event])
    stored = stored.restart(classes=classes)
    (again,) = stored.feed([event])
    assert again | {"set": [name.lower() for name in again["set"]]} == answer
    assert "already predicted" in stored.feed([{"id": "x", "probs": {"z": 1.0}}])[0]
    assert "z" not in stored.model().scoring.classes.names


@pytest.mark.parametrize("inherits", [False, True])
def test_answers_share_nothing(inherits):
    monitor = teach(Monitor(), residuals(NOISE[:100] * inherits))
    first = monitor.predict_one("x", prediction=0, model_version="2")
    first.more["note"] = "mine"
    for id, each in (("y", monitor), ("x", monitor), ("z", pickle.loads(pickle.dumps(monitor)))):
        assert "note" not in each.predict_one(id, prediction=0, model_version="2").more

"""What released versions stored: every kind of score and setting on the state topic, and a pickled monitor.

Each sample holds the events that came next, and what that release made of them.
"""

import base64
import gzip
import json
import pickle

import pytest

from qhat_core.identity import Identity
from tests.streamer.stored import make
from tests.streamer.test_store import SAMPLES, Stored

KINDS, MONITOR = (
    json.loads(gzip.decompress((SAMPLES / f"format-1-{name}.json.gz").read_bytes())) for name in ("kinds", "monitor")
)


def with_plain_scores(pipeline):
    for model in pipeline.engine.models.by_name.values():
        model.learner = None


def in_time(stored, events):
    """Without the labels that come after a default label, which that release ignored, and this one takes."""
    for event in events:
        stored.advance(event.get("at", 0))
        if not ("label" in event and (row := stored.engine.join.find(str(event["id"]))) and row.closed):
            yield event


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("restarts", [0, 2])
def test_format_1_goes_on_as_its_release_did(kind, restarts):
    sample = KINDS[kind]
    records = [(b"%d" % i, base64.b64decode(each)) for i, each in enumerate(sample["records"])]
    upgraded = Stored(records, **sample["settings"]).feed(sample["events"])
    assert [each["status"] for each in upgraded] == [each["status"] for each in sample["answers"]]
    stored = Stored(records, **sample["settings"])
    for _ in range(restarts):
        stored = stored.restart()
    with_plain_scores(stored.pipeline)
    assert stored.feed(in_time(stored, sample["events"])) == sample["answers"]
    reports = stored.reports()
    assert len(reports) == len(sample["models"])
    for model, version, horizon, *expected in sample["models"]:
        now = reports[str(Identity(model, version, horizon))]
        counts = now.totals.predictions, now.totals.coverage.labels, now.totals.coverage.misses, now.totals.pending
        assert [*counts, now.window, [alarm.count for alarm in now.alarms.values()][:3]] == expected


def test_a_pickle_of_format_1_goes_on_as_its_release_did():
    monitor, events = pickle.loads(base64.b64decode(MONITOR["pickle"])), MONITOR["events"]
    with_plain_scores(monitor._pipeline)
    answers = [monitor.learn_one(**e) if "label" in e else monitor.predict_one(**e).to_dict() for e in events]
    assert answers == MONITOR["answers"]


FORMAT_2 = json.loads(gzip.decompress((SAMPLES / "format-2-kinds.json.gz").read_bytes()))


class FromTopic:
    def __init__(self, sample):
        records = [(b"%d" % i, base64.b64decode(each)) for i, each in enumerate(sample["records"])]
        self.stored = Stored(records, **sample["settings"])
        self.feed = self.stored.feed

    def report(self):
        return self.stored.reports()["default"]

    def undo(self, to):
        self.stored.command("undo", to=to)


class FromPickle:
    def __init__(self, sample):
        self.monitor = pickle.loads(base64.b64decode(sample["pickle"]))
        self.report = self.monitor.report

    def feed(self, events):
        return [answer for event in events if (answer := make.call(self.monitor, event))]

    def undo(self, to):
        self.monitor.command("undo", to=to)


@pytest.mark.parametrize("kind", FORMAT_2)
@pytest.mark.parametrize("opened", [FromTopic, FromPickle])
def test_format_2_goes_on_as_its_release_did(kind, opened):
    sample = FORMAT_2[kind]
    state = opened(sample)
    assert make.totals(state.report()) == sample["before"]
    assert state.feed([each | {"at": 0} for each in sample["repeats"]]) == sample["issued"]
    assert state.feed(sample["events"]) == sample["answers"]
    assert make.totals(state.report()) == sample["after"]


@pytest.mark.parametrize("kind", FORMAT_2)
@pytest.mark.parametrize("opened", [FromTopic, FromPickle])
def test_the_checkpoints_of_format_2_can_be_gone_back_to(kind, opened):
    sample = FORMAT_2[kind]
    state = opened(sample)
    state.undo(to=sample["events"][0]["at"] - make.PACE)
    assert state.report().threshold == sample["undone"]


def test_an_answer_of_format_2_keeps_its_ends_if_the_upgrade_changes_the_cap():
    sample = FORMAT_2["residual"]
    state = FromTopic(sample | {"settings": sample["settings"] | {"cap": -1000, "context": ["city"]}})
    assert state.feed([each | {"at": 0} for each in sample["repeats"]]) == sample["issued"]


def test_the_sample_of_format_2_has_each_learned_model_and_every_state_of_a_label():
    assert {"lac", "residual", "scaled", "cqr"} <= {
        kind for kind, each in FORMAT_2.items() if each["before"]["learned"]
    }
    assert all(each["before"]["pending"] and each["before"]["corrected"] for each in FORMAT_2.values())

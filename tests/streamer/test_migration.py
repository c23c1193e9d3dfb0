"""What released versions stored: every kind of score and setting on the state topic, and a pickled monitor.

Each sample holds the events that came next, and what that release made of them.
"""

import base64
import gzip
import json
import pickle

import pytest

from qhat_core.identity import Identity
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

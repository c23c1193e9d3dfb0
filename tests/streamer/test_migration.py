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


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("restarts", [0, 2])
def test_format_1_goes_on_as_its_release_did(kind, restarts):
    sample = KINDS[kind]
    stored = Stored(
        ((b"%d" % i, base64.b64decode(each)) for i, each in enumerate(sample["records"])), **sample["settings"]
    )
    for _ in range(restarts):
        stored = stored.restart()
    assert stored.feed(sample["events"]) == sample["answers"]
    reports = stored.reports()
    assert len(reports) == len(sample["models"])
    for model, version, horizon, *expected in sample["models"]:
        now = reports[str(Identity(model, version, horizon))]
        counts = now.totals.predictions, now.totals.coverage.labels, now.totals.coverage.misses, now.totals.pending
        assert [*counts, now.window, [alarm.count for alarm in now.alarms.values()]] == expected


def test_a_pickle_of_format_1_goes_on_as_its_release_did():
    monitor = pickle.loads(base64.b64decode(MONITOR["pickle"]))
    events = MONITOR["events"]
    assert [monitor.learn_one(**e) if "label" in e else monitor.predict_one(**e).to_dict() for e in events] == MONITOR[
        "answers"
    ]

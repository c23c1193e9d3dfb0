"""Labels that mean silence, new versions, and idle models."""

import numpy as np
import pytest

from qhat import Monitor, Rejected
from qhat_core.catalogue import METHODS
from tests.helpers import Clock, residuals, rolling, teach, tolerance
from tests.streamer.test_store import Stored


@pytest.mark.parametrize("method", METHODS)
def test_fraud_with_quick_positives_and_silent_negatives_holds_both_classes_from_the_start(method):
    random, n, clock = np.random.default_rng(0), 16_000, Clock()
    fraud = random.random(n) < 0.08
    p = np.where(fraud, random.beta(3, 3, n), random.beta(1, 12, n)).tolist()
    # The plainest frauds are reported first, so a window fed as labels come would be too optimistic.
    reported = {}
    for i in np.flatnonzero(fraud).tolist():
        reported.setdefault(i + int(1900 * (1 - p[i])), []).append(i)
    monitor = Monitor(
        method=method, by="class", classes=["ok", "fraud"], default_label="ok", max_wait=2000, clock=clock
    )
    covered = np.zeros(n, bool)
    for clock.now in range(n):
        i = clock.now
        covered[i] = ("fraud" if fraud[i] else "ok") in monitor.predict_one(i, probability=p[i]).set
        for id in reported.get(i, ()):
            monitor.learn_one(id, "fraud")
    totals = monitor.report().totals
    assert (totals.coverage.labels, totals.default_labels, totals.expired) == (n - 2001, (~fraud[: n - 2001]).sum(), 0)
    assert covered[:2000].all()
    for members in (fraud, ~fraud):
        early, late = covered[2000:5000][members[2000:5000]], covered[5000:][members[5000:]]
        assert early.mean() > 0.9 - tolerance(0.1, len(early), 100)
        assert late.mean() == pytest.approx(0.9, abs=tolerance(0.1, len(late), 1000))


def test_a_held_label_outlives_a_restart_and_a_wait_cut_short_means_nothing():
    stored = Stored(default_label="0", max_wait=10, max_pending=2)
    stored.feed([{"id": id, "prediction": 0, "at": 1} for id in "abc"] + [{"id": "b", "label": 5}])
    assert "label must be a number" in stored.feed([{"id": "c", "label": "text"}])[0]
    stored = stored.restart()
    assert stored.reports()["default"].totals.coverage.labels == 0
    stored.advance(12)
    model = stored.model()
    assert (list(model.calibrator.window().scores()), model.totals.expired, model.totals.default_labels) == (
        [5, 0],
        1,
        1,
    )


def test_a_default_label_that_does_not_suit_the_score_is_named():
    with pytest.raises(Rejected, match="default_label 'ok' is no label for residual"):
        Monitor(default_label="ok").predict_one(1, prediction=0)


def test_replay_refuses_a_deadline_without_times(cli, tmp_path):
    (tmp_path / "file").write_text("probability,label\n0.5,\n")
    assert "needs the times" in cli("replay", tmp_path / "file", "--default-label", "0")[2]


def test_a_new_version_calibrates_anew_while_the_old_ones_labels_count():
    monitor = teach(rolling(), residuals(range(1, 20), model="m", model_version=1))
    assert monitor.predict_one("old", model="m", model_version=1, prediction=0).qhat == 18
    assert monitor.predict_one("new", model="m", model_version=2, prediction=0).status == "warming_up"
    monitor.learn_one("old", 100, model="m")
    assert (monitor.report("m@1").totals.coverage.labels, monitor.report("m@2").window) == (20, 0)


def test_an_idle_model_is_retired_with_its_stored_parts_once_nothing_waits():
    stored = Stored(retire_after=100, max_wait=1000)
    stored.feed([{"id": 1, "model": model, "prediction": 0, "at": 1} for model in ("done", "waiting")])
    stored.feed([{"id": 1, "model": "done", "label": 0}])
    stored = stored.restart()
    stored.feed([{"id": 2, "model": "busy", "prediction": 0, "at": 500}])
    stored = stored.restart()
    assert (set(stored.reports()), stored.engine.totals.retired) == ({"waiting", "busy"}, 1)
    stored.feed([{"id": 1, "model": "waiting", "label": 0}])
    assert stored.reports()["waiting"].totals.coverage.labels == 1

"""Recalibrating safely: trying a command, refusing one, undoing one, and removing a model."""

import pickle

import numpy as np
import pytest

from qhat import Monitor, SetupError
from qhat_core.events import Command
from tests.helpers import Clock, residuals, rolling, teach, tolerance
from tests.simulation import classifier


def from_file(monitor, labels, model="default", **more):
    rows = [{"id": i, "prediction": 0, "label": label} for i, label in enumerate(labels)]
    return monitor._obey(Command(None, "recalibrate", model, rows=rows, **more)).changes


def test_a_dry_run_shows_the_threshold_size_and_coverage_and_changes_nothing():
    monitor = teach(rolling(clock=float), residuals(range(1, 100)))
    before = pickle.dumps(monitor)
    (change,) = monitor.command("set-alpha", alpha=0.5, dry_run=True)
    assert change == ("default", 90, 50, 99, (180, 100), (90 / 99, 50 / 99))
    for action in ("recalibrate", "freeze", "remove"):
        monitor.command(action, dry_run=True)
    from_file(monitor, range(99), "default@new", dry_run=True)
    assert pickle.loads(pickle.dumps(monitor)).report() == pickle.loads(before).report()
    assert list(monitor._pipeline.engine.models.by_name) == ["default"]


@pytest.mark.parametrize("settings", [{}, {"method": "rolling"}, {"side": "upper"}, {"by": "group"}])
def test_a_file_in_the_wrong_units_is_refused_unless_forced_and_can_be_undone(settings):
    random = np.random.default_rng(0)
    monitor = teach(Monitor(clock=float, **settings), residuals(random.normal(size=1500)))
    twin, seconds = pickle.loads(pickle.dumps(monitor)), (365 * random.normal(size=500)).tolist()
    with pytest.raises(SetupError, match=r"would have .* go from .* add --force"):
        from_file(monitor, seconds)
    from_file(monitor, seconds, force=True)
    assert monitor.predict_one("pending", prediction=0).qhat > 300
    with pytest.raises(SetupError, match="would have only 0 scores"):
        monitor.command("recalibrate", recent=3000)
    monitor = pickle.loads(pickle.dumps(monitor))
    monitor.command("freeze")
    monitor.command("undo")
    twin.command("freeze")
    assert monitor.predict_one("a", prediction=0) == twin.predict_one("a", prediction=0)
    monitor.learn_one("pending", 1)
    assert (monitor.report().totals.coverage.labels, monitor.report().frozen) == (1501, True)


def test_a_like_file_and_a_bare_recalibration_need_no_force():
    random = np.random.default_rng(0)
    monitor = teach(Monitor(), residuals(random.normal(size=1500)))
    assert from_file(monitor, random.normal(size=500).tolist())[0].window == 500
    assert monitor.command("recalibrate")[0].after is None


def test_undo_restores_alpha_and_says_when_there_is_nothing_to_go_back_to():
    monitor = teach(rolling(), residuals(range(1, 100)))
    with pytest.raises(SetupError, match="no command has changed"):
        monitor.command("undo")
    with pytest.raises(SetupError, match="no calibration from before that time"):
        monitor.command("undo", to=1.0)
    monitor.command("set-alpha", alpha=0.5)
    assert (monitor.command("undo")[0].after, monitor.report().alpha) == (90, 0.1)


@pytest.mark.parametrize("hours", [1, 20])
def test_undo_goes_back_to_before_corrupt_labels(hours):
    (probs, labels), clock = classifier(np.random.default_rng(0), 30_000), Clock()
    monitor, start = Monitor(clock=clock, max_error=0.1), 1.8e9 + (50 - hours) * 3600
    for low in range(0, 30_000, 100):  # for 50 hours
        clock.now, ids = 1.8e9 + 6 * low, range(low, low + 100)
        monitor.predict_many(ids, probs=probs[ids])
        monitor.learn_many(ids, (labels[ids] + (clock.now >= start)) % 3)
        if clock.now < start:
            usual = monitor.report()
    model = monitor._pipeline.engine.models.by_name["default"]
    assert len(model.checkpoints._timed) <= 16
    monitor = pickle.loads(pickle.dumps(monitor))
    (change,), now = monitor.command("undo", to=start), monitor.report()
    assert change.sizes[0] > 1.5 * change.sizes[1]
    assert (now.learned, now.totals.coverage.labels) == (True, 30_000)
    assert now.cut_off == pytest.approx(usual.cut_off, abs=0.1)
    answers = monitor.predict_many([f"new {i}" for i in range(1000)], probs=probs[:1000])
    hits = [str(label) in answer.set for answer, label in zip(answers, labels, strict=False)]
    assert np.mean(hits) == pytest.approx(0.9, abs=tolerance(0.1, 500))


def test_a_removed_version_is_gone_and_its_labels_never_reach_a_namesake():
    monitor = rolling()
    for version in "12":
        monitor.predict_one(version, probs={"a": 0.5, "b": 0.5}, model_version=version)
    assert [each.model for each in monitor.command("remove", "default@1")] == ["default@1"]
    monitor = pickle.loads(pickle.dumps(monitor))
    monitor.predict_one("new", prediction=1, model_version="1")
    for version in "12":
        monitor.learn_one(version, "a")
    assert [monitor.report(f"default@{version}").totals.coverage.labels for version in "12"] == [0, 1]
    assert monitor.totals.retired == 1
    assert monitor.predict_one("1", prediction=2, model_version="1").interval == [None, None]


def test_a_file_seeds_a_version_that_has_not_been_seen_and_keeps_no_old_one_alive():
    monitor = rolling(clock=(clock := Clock()), retire_after=100)
    clock.now = 1
    teach(monitor, residuals(range(20), model_version="1"))
    from_file(monitor, range(1, 20), "default@1")
    from_file(monitor, range(1, 100), "default@2")
    with pytest.raises(SetupError, match="there is no model"):
        from_file(monitor, range(1, 100), "defualt@2")
    for clock.now in (50, 150, 400):
        assert monitor.predict_one(clock.now, prediction=0, model_version="2").qhat == 90
    assert list(monitor._pipeline.engine.models.by_name) == ["default@2"]

"""Calibration sets, in Python and in files."""

import json

import numpy as np
import pytest

from qhat import Monitor, SetupError
from qhat.files.calibration import calibrate
from qhat.settings.loading import Settings
from qhat_core.catalogue import METHODS
from tests.helpers import residuals, rolling, teach, tolerance
from tests.streamer.test_store import Stored

NEW = [{"id": "x", "prediction": 0}]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_sorted_set_that_outgrows_the_window_is_sampled_evenly(method, direction):
    random = np.random.default_rng(0)
    p = random.beta(1, 3, 20_000)
    labels = (random.random(len(p)) < p).astype(int)
    rows = np.argsort(labels, kind="stable")[::direction]
    monitor = Monitor(method=method)
    monitor.calibrate(labels[rows], probability=p[rows])
    covered = np.where(labels, 1 - p, p) <= monitor.report().threshold
    assert 0.9 <= covered.mean() <= 0.902


def test_a_sorted_set_leaves_the_window_evenly():
    monitor = rolling()
    monitor.calibrate(np.arange(1000.0)[::-1], prediction=np.zeros(1000))
    teach(monitor, residuals(np.arange(0.0, 1000, 2).tolist()))
    assert monitor.report().threshold == pytest.approx(900, abs=1000 * tolerance(0.1, 500) / 4)


def test_labels_that_are_no_class_are_refused_and_change_nothing():
    monitor = Monitor()
    with pytest.raises(SetupError, match=r"'cat', 'dog'.*\['0', '1'\]"):
        monitor.calibrate(["cat", "dog"] * 20, probs=[[0.9, 0.1]] * 40)
    assert monitor.predict_one(1, probs={"cat": 0.9, "dog": 0.1}).status == "warming_up"


@pytest.mark.parametrize("flags", [[], ["--default-label", "0"]])
def test_every_row_with_its_own_label_counts_whatever_its_id(replay, tmp_path, flags):
    (tmp_path / "held").write_text("id,prediction,label\n" + "".join(f"Fold{i % 10},0,{i}\n" for i in range(1, 100)))
    new = "prediction_time,label_time,prediction,label\n1,2,0,0\n"
    assert replay(new, "--calibration", tmp_path / "held", "--method", "fixed", *flags)[1][0]["qhat"] == 90


def test_a_second_output_for_a_labelled_id_is_named(replay, tmp_path, caplog):
    events = [{"id": i % 19, "prediction": i // 19} for i in range(20)] + [{"id": i, "label": 1} for i in range(19)]
    (tmp_path / "held").write_text("\n".join(map(json.dumps, events)))
    assert replay(NEW, "--calibration", tmp_path / "held")[1][0]["qhat"] == 1
    assert "line 20: id '0' was already predicted" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "probability,label\n" + "0.75,1\n" * 19,
        '{"probability": 0.75, "label": 1}\n' * 19,
        "".join(f'{{"ref": {i}, "env": "prod", "result": {{"p": 0.75}}}}\n{{"ref": {i}, "y": 1}}\n' for i in range(19)),
    ],
    ids=["table", "log", "in the stream's shape"],
)
def test_a_file_loads_in_either_shape_under_the_streams_mapping(replay, tmp_path, content):
    (tmp_path / "held").write_text(content)
    flags = [f"--prediction-fields={each}" for each in ("id=ref", "probability=result.p", "where=env == 'prod'")]
    flags += ["--label-fields=id=ref", "--label-fields=label=y", "--calibration", tmp_path / "held"]
    assert replay([{"ref": 1, "env": "prod", "result": {"p": 0.9}}], *flags)[1][0]["qhat"] == 0.25


def test_a_restart_does_not_undo_recalibrating(tmp_path):
    (tmp_path / "held").write_text("prediction,label\n" + "0,5\n" * 19)
    settings, stored = Settings({"calibration": str(tmp_path / "held")}), Stored()
    calibrate(stored.pipeline, settings)
    assert stored.feed(NEW)[0]["qhat"] == 5
    stored.command("recalibrate")
    stored = stored.restart()
    calibrate(stored.pipeline, settings)
    assert stored.feed([{"id": "y", "prediction": 0}])[0]["status"] == "warming_up"

import logging

import numpy as np
import pytest

from qhat import Monitor
from tests.helpers import residuals, teach, tolerance
from tests.simulation import CHANGES, Run, classifier, fixed_run


def active(run):
    return {kind for kind, alarm in run.report().alarms.items() if alarm.active}


@pytest.mark.parametrize("change", CHANGES)
def test_median_delay(change):
    kind, start, quiet, changed, allowed = CHANGES[change]
    delays = []
    for seed in range(11):
        run, random = start(), np.random.default_rng(seed)
        quiet(run, random, 2500)
        delays.append(changed(run, random, 2000, until=kind))
    assert np.median(delays) <= allowed


@pytest.mark.parametrize("seed", range(4))
def test_healthy_data_raises_nothing(seed):
    run = Run()  # at two per million, these runs together would raise one alarm a quarter of the time
    run.feed("probs", *classifier(np.random.default_rng(seed), 30_000), delay=300 * seed)
    assert run.began == []


def test_a_worse_model_shows_although_coverage_holds_and_the_alarm_lasts_until_it_recovers():
    run, random = Run(), np.random.default_rng(0)
    run.residuals(random.random(4000))
    run.residuals(random.random(20_000) * 1.5)
    now = run.report()
    assert (active(run), now.alarms["score_drift"].count) == ({"score_drift"}, 1)
    assert now.totals.coverage.lately == pytest.approx(0.9, abs=tolerance(0.1, 1000))
    assert now.readings["reference_coverage"] == pytest.approx(0.6, abs=tolerance(0.4, 2000))
    assert now.readings["size_ratio"] == pytest.approx(1.5, abs=1.5 * tolerance(0.1, 500))
    assert now.drift["score_drift"] == pytest.approx(1 / 3, abs=tolerance(0.4, 1000))
    run.residuals(random.random(3000))
    assert (active(run), run.report().alarms["score_drift"].count) == (set(), 1)


def test_coverage_drop_lasts_until_coverage_returns():
    run, random = fixed_run(), np.random.default_rng(0)
    run.residuals(random.random(20_000) * 1.125)
    assert ("coverage_drop" in active(run), run.report().alarms["coverage_drop"].count) == (True, 1)
    run.residuals(random.random(4000))
    assert active(run) == set()


def test_a_change_of_class_mix_alone_is_output_drift():
    run, random = Run(), np.random.default_rng(0)
    outputs = np.array([[0.8, 0.2], [0.2, 0.8]])
    run.feed("probs", outputs[(random.random(3000) < 0.1).astype(int)])
    assert run.feed("probs", outputs[(random.random(1000) < 0.4).astype(int)], until="output_drift") < 500


@pytest.mark.parametrize(("shift", "spread"), [(1, 1), (-1, 1), (0, 2), (0, 0.3)])
def test_moved_predictions_are_output_drift_even_early_on(shift, spread):
    run, random = Run(), np.random.default_rng(0)
    run.feed("prediction", random.normal(size=600))
    assert run.feed("prediction", random.normal(shift, spread, 1000), until="output_drift") < 500


def test_the_calibration_set_is_the_reference():
    monitor, random = Monitor(), np.random.default_rng(0)
    monitor.calibrate(random.random(500), prediction=np.zeros(500))
    assert teach(monitor, residuals(2 * random.random(200))).report().alarms["score_drift"].active


def test_an_alarm_is_logged_and_listed(replay, caplog):
    rows = residuals([*np.random.default_rng(0).random(3000).tolist(), *[5] * 200])
    with caplog.at_level(logging.WARNING):
        teach(Monitor(method="fixed"), rows)
    assert "alarm coverage_drop began for model 'default' at prediction 300" in caplog.text
    summary = replay(
        [{"id": i, **output, "label": label} for i, (output, label) in enumerate(rows)], "--method", "fixed"
    )[0]
    assert [(alarm["kind"], 3000 < alarm["at"] < 3100) for alarm in summary["alarms"]] == [
        ("coverage_drop", True),
        ("score_drift", True),
    ]


def test_coverage_by_class_shows_what_the_total_hides():
    rows = [({"probs": {"flown": 0.98, "cancelled": 0.02}}, "flown" if i % 50 else "cancelled") for i in range(1, 1001)]
    classes = teach(Monitor(score="lac"), rows).report().totals.classes
    assert (classes["flown"].misses, classes["cancelled"].misses, classes["cancelled"].lately) == (0, 20, 0)


def test_classes_past_the_cap_share_one_series():
    classes = (
        teach(Monitor(max_series=5), [({"probs": [0.05] * 20}, i % 20) for i in range(100)]).report().totals.classes
    )
    assert {key: share.labels for key, share in classes.items()} == {**dict.fromkeys("01234", 5), "(other)": 75}

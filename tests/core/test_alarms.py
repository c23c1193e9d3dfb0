import logging

import numpy as np
import pytest

from qhat import Monitor
from tests.helpers import Clock, residuals, teach, tolerance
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


def test_a_worse_model_shows_although_coverage_holds_and_the_alarm_clears_when_it_recovers():
    run, random = Run(), np.random.default_rng(0)
    run.residuals(random.random(4000))
    run.residuals(random.random(350) * 1.5)
    (alarm,) = (each for each in run.report().episodes if each.kind == "score_drift")
    assert (alarm.direction, "doing worse: errors above" in alarm.message) == ("up", True)
    assert alarm.recent - alarm.usual == pytest.approx(1 / 3, abs=tolerance(0.4, 160))
    run.residuals(random.random(1000))
    assert (active(run), run.report().alarms["score_drift"].count) == (set(), 1)


def test_a_lasting_change_becomes_the_usual():
    run, random = Run(), np.random.default_rng(0)
    run.residuals(random.random(4000))
    run.residuals(random.random(3000) * 1.5)
    now = run.report()
    assert (active(run), now.alarms["score_drift"].count) == (set(), 1)
    assert now.totals.coverage.lately == pytest.approx(0.9, abs=tolerance(0.1, 1000))
    assert now.readings["reference_coverage"] == pytest.approx(0.6, abs=tolerance(0.4, 1000, 1000))


def test_a_slow_decay_is_reported():
    run, random = Run(), np.random.default_rng(0)
    run.residuals(abs(random.normal(size=80_000)) * np.linspace(1, 2, 80_000))
    assert [(each.kind, each.episode.direction) for each in run.began][:1] == [("score_drift", "up")]
    assert "slowly" in run.began[0].episode.message


def test_a_stream_that_always_swings_is_quiet_until_it_breaks():
    run, random = Run(), np.random.default_rng(0)
    scale = np.exp(0.3 * np.repeat(random.normal(size=200), 150))  # a new scale every 150 labels
    run.residuals(abs(random.normal(size=len(scale))) * scale)
    assert sum(each.at > 3000 for each in run.began) <= 1
    assert run.residuals(abs(random.normal(5, 1, 500)), until="score_drift") < 200


def test_a_stuck_model_is_called_so():
    run, random = Run(), np.random.default_rng(0)
    run.feed("prediction", np.cumsum(random.normal(size=6000)) % 50)
    run.feed("prediction", np.full(200, 25.0))
    assert "may be stuck" in run.report().episodes[0].message


def timed(monitor, clock, hours, scale, each=300):
    """Errors whose scale is a function of the hour. Gives the hours in which an alarm was up."""
    random, up = np.random.default_rng(hours[0]), []
    for hour in hours:
        for part in range(3):
            clock.now, ids = 1_767_571_200 + 3600 * hour + 1200 * part, [f"{hour}-{part}-{i}" for i in range(each // 3)]
            monitor.predict_many(ids, prediction=random.normal(size=len(ids)) / 100)
            monitor.learn_many(ids, random.normal(0, scale(hour), len(ids)))
        up += [hour] * monitor.report().alarms["score_drift"].active
    return up


def test_what_is_usual_at_one_hour_is_unusual_at_another():
    clock = Clock()
    monitor = Monitor(clock=clock, method="rolling")
    assert timed(monitor, clock, range(9 * 24), lambda hour: 2 if hour % 24 == 3 else 1) == []
    assert timed(monitor, clock, range(9 * 24, 10 * 24), lambda hour: 2 if hour % 24 in (3, 15) else 1)[:1] == [
        9 * 24 + 15
    ]
    assert monitor.report().alarms["score_drift"].count == 1


def test_the_fixed_line_is_what_the_fixed_method_covers():
    scores = np.random.default_rng(0).random(4000) * np.linspace(1, 2, 4000)
    fixed, adaptive = Run(method="fixed"), Run()
    for run in (fixed, adaptive):
        run.residuals(scores)
    assert adaptive.report().readings["reference_recent_coverage"] == fixed.report().totals.coverage.lately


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


def test_series_go_to_the_groups_that_matter_and_still_add_up():
    random, monitor = np.random.default_rng(0), Monitor(max_series=5, score="residual")
    groups = np.r_[np.arange(5), random.choice(300, 20_000, p=[0.8 / 298] * 298 + [0.02, 0.18])]
    for id, group in enumerate(groups.tolist()):
        monitor.predict_one(id, prediction=0, group=group)
        monitor.learn_one(id, random.normal() * (9 if group == 298 else 1))
    shares = monitor.report().totals.groups
    assert ({"298", "299", "(other)"} <= shares.keys(), len(shares) <= 6) == (True, True)
    assert sum(share.labels for share in shares.values()) == len(groups)

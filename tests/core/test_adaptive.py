import numpy as np
import pytest

from qhat import Monitor
from tests.helpers import Clock, residuals, teach, tolerance
from tests.simulation import local_error, thresholds

N = 120_000
TURNS = np.arange(N)
ARRIVALS = {
    "at once": TURNS,
    "100 late": TURNS + 100,
    "10,000 late": TURNS + 10_000,
    "in bursts": TURNS // 2000 * 2000 + 1999,
    "delay that changes": TURNS + np.where(TURNS // 20_000 % 2, 5000, 0),
    "an outage": np.where((TURNS > 40_000) & (TURNS < 80_000), 80_000, TURNS),
    "labels that stop": np.where(TURNS < 50_000, TURNS, N),
}


def wandering(seed, n=40_000):
    random = np.random.default_rng(seed)
    return random.exponential(size=n) * np.exp(0.7 * np.sin(np.arange(n) / 900))


@pytest.mark.parametrize("arrival", ARRIVALS)
@pytest.mark.parametrize("alpha", [0.01, 0.1, 0.3])
def test_without_drift_it_gives_the_true_quantile(arrival, alpha):
    offered = thresholds(np.random.default_rng(0).exponential(size=N), ARRIVALS[arrival], warm=10_000, alpha=alpha)
    assert np.isfinite(offered[100:]).all()
    # The exact chance of a miss, so that only the error of the thresholds is left.
    # Without labels, every answer rests on the same last window.
    sample = {"labels that stop": 10 / alpha, "an outage": 100 / alpha}.get(arrival, N)
    assert np.exp(-offered[10_000:]).mean() == pytest.approx(alpha, abs=tolerance(alpha, sample))
    assert offered[10_000:].mean() == pytest.approx(-np.log(alpha), abs=tolerance(alpha, sample) / alpha)


@pytest.mark.parametrize(("delay", "ratio"), [(0, 0.3), (100, 0.6), (1000, 1.0)])
def test_under_drift_it_beats_the_rolling_window(delay, ratio):
    scores = wandering(0)
    covered = {
        method: (scores <= thresholds(scores, np.arange(len(scores)) + delay, 1000, method=method))[1000:]
        for method in ("adaptive", "rolling")
    }
    assert local_error(covered["adaptive"], 0.1) < ratio * local_error(covered["rolling"], 0.1)
    assert abs(covered["adaptive"].mean() - 0.9) < abs(covered["rolling"].mean() - 0.9)


@pytest.mark.parametrize("scale", [2.0**-200, 2.0**200])
def test_the_scale_of_scores_does_not_matter(scale):
    scores, due = wandering(1, 8000), np.arange(8000) + 50
    np.testing.assert_allclose(thresholds(scores * scale, due) / scale, thresholds(scores, due), rtol=1e-9)


def test_one_wild_score_is_soon_forgotten():
    scores = np.random.default_rng(2).exponential(size=20_000)
    scores[5000] = 1e90
    assert thresholds(scores, np.arange(20_000))[5600:].max() < 20


def test_a_burst_sorted_by_score_does_not_pass_for_drift():
    scores = np.random.default_rng(3).exponential(size=60_000)
    order = np.concatenate([low + np.argsort(scores[low : low + 2000]) for low in range(0, 60_000, 2000)])
    monitor, offered = Monitor(), []
    for low in range(0, 60_000, 2000):
        offered += [answer.interval for answer in monitor.predict_many(range(low, low + 2000), prediction=[0] * 2000)]
        monitor.learn_many(order[low : low + 2000], scores[order[low : low + 2000]])
    below, above = np.exp(-np.array(offered[10_000:])).T
    assert (1 - below + above).mean() == pytest.approx(0.1, abs=tolerance(0.1, 8192))


def test_a_sorted_calibration_set_gives_its_conformal_threshold():
    monitor = Monitor()
    monitor.calibrate(range(1, 1000), prediction=[0] * 999)
    assert monitor.predict_one("x", prediction=0).qhat == 900


def test_constant_scores_are_covered():
    monitor = teach(Monitor(score="lac"), [({"probs": [0.3, 0.7]}, 0)] * 3000)
    assert monitor.report().totals.coverage.misses == 0


def test_scores_that_leave_by_age_stop_counting():
    clock = Clock()
    monitor = teach(Monitor(window_age=100, clock=clock), residuals([50] * 900))
    clock.now = 90
    teach(monitor, residuals([1] * 40), "later")
    clock.now = 101
    assert monitor.predict_one("x", prediction=0).qhat == 1

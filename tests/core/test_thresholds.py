import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from qhat import Monitor, Rejected, SetupError
from tests.helpers import Clock, residuals, rolling, teach, tolerance


@pytest.mark.parametrize(("n", "alpha", "qhat"), [(19, 0.1, 18), (99, 0.1, 90), (9, 0.7, 3), (149, 0.18, 123)])
def test_finite_sample_rank(n, alpha, qhat):
    assert teach(rolling(alpha=alpha), residuals(range(1, n + 1))).predict_one("x", prediction=0).qhat == qhat


def test_warming_up_ends_at_nine_labels():
    early = teach(rolling(), residuals(range(1, 9))).predict_one("x", prediction=0)
    assert early.to_dict() == {
        "id": "x",
        "model": "default",
        "interval": [None, None],
        "qhat": None,
        "status": "warming_up",
    }
    warm = teach(rolling(), residuals(range(1, 10))).predict_one("x", prediction=0)
    assert (warm.interval, warm.status) == ([-9, 9], "ok")


def test_a_warming_set_has_every_class_likeliest_first():
    assert rolling().predict_one("x", probs={"a": 0.0, "b": 0.7, "c": 0.3}).set == ["b", "c", "a"]


@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6))
@example(0.1, 0.3)
@example(1.1, 0.1)
@example(-5.3, 0.1)
def test_ties_and_interval_ends_are_covered(prediction, label):
    monitor = teach(rolling(), [({"prediction": prediction}, label)] * 12)
    low, high = monitor.predict_one("low", prediction=prediction).interval
    monitor.predict_one("high", prediction=prediction)
    monitor.predict_one("beyond", prediction=prediction)
    assert low <= label <= high
    monitor.learn_one("low", low)
    monitor.learn_one("high", high)
    assert monitor.report().totals.coverage.misses == 0
    monitor.learn_one("beyond", np.nextafter(high, np.inf))
    assert monitor.report().totals.coverage.misses == 1


def test_tied_probabilities_keep_both_classes():
    monitor = teach(rolling(), [({"probs": [0.3, 0.7]}, i % 2) for i in range(100)])
    assert monitor.predict_one("x", probs=[0.3, 0.7]).set == ["1", "0"]


def test_an_empty_set_is_counted_and_misses():
    monitor = teach(rolling(), [({"probs": [0.9, 0.05, 0.05]}, 0)] * 30)
    assert monitor.predict_one("x", probs=[0.40, 0.35, 0.25]).set == []
    monitor.learn_one("x", 0)
    totals = monitor.report().totals
    assert (totals.sizes.counts[0], totals.coverage.misses) == (1, 1)


def test_rolling_forgets_and_fixed_keeps_its_first_full_window():
    rows = residuals([*range(1, 20), *range(101, 120)])
    assert teach(rolling(window=19), rows).report().threshold == 118
    assert teach(Monitor(method="fixed", window=19), rows).report().threshold == 18


@pytest.mark.parametrize("size", [19, 1999])
def test_fixed_keeps_the_threshold_of_its_whole_calibration_set(size):
    monitor = Monitor(method="fixed")
    monitor.calibrate(np.arange(1, size + 1), prediction=np.zeros(size))
    assert teach(monitor, residuals([1e6] * 50)).report().threshold == (size + 1) * 9 // 10


def test_scores_leave_the_window_by_age():
    clock = Clock()
    monitor = teach(rolling(window_age="1h", clock=clock), residuals([100] * 20))
    clock.now = 3000
    teach(monitor, residuals([1] * 20), "later")
    assert monitor.predict_one("a", prediction=0).qhat == 100
    clock.now = 3601
    assert monitor.predict_one("b", prediction=0).qhat == 1
    clock.now = 7000
    assert monitor.predict_one("c", prediction=0).status == "warming_up"


def test_a_calibration_set_ages_from_the_first_prediction():
    monitor = rolling(window_age="1h")
    monitor.calibrate(range(1, 20), prediction=[0] * 19)
    assert monitor.predict_one("a", prediction=0).qhat == 18


def test_a_window_too_small_for_alpha_is_refused():
    with pytest.raises(SetupError, match="at least 99"):
        rolling(alpha=0.01, window=98)


@pytest.mark.parametrize("alpha", [0.02, 0.1, 0.3])
def test_coverage_on_exchangeable_data(alpha):
    n = 20_000
    monitor = teach(rolling(alpha=alpha), residuals(np.random.default_rng(1).standard_t(3, n).tolist()))
    assert monitor.report().totals.coverage.overall == pytest.approx(1 - alpha, abs=tolerance(alpha, n))


def test_published_digits_example():
    x, y = load_digits(return_X_y=True)
    x_train, x, y_train, y = train_test_split(x, y, train_size=100, random_state=0)
    x_held, x_test, y_held, y_test = train_test_split(x, y, train_size=500, random_state=0)
    model = LogisticRegression(max_iter=2000).fit(x_train, y_train)
    monitor = Monitor(alpha=0.05, method="fixed")
    monitor.calibrate(y_held, probs=model.predict_proba(x_held))
    monitor.predict_many(np.arange(len(y_test)), probs=model.predict_proba(x_test))
    monitor.learn_many(np.arange(len(y_test)), y_test)
    totals = monitor.report().totals
    assert (totals.coverage.labels, round(totals.coverage.overall, 3), round(totals.sizes.mean, 2)) == (
        1197,
        0.965,
        1.27,
    )


def test_a_point_is_not_an_empty_interval(replay):
    summary, answers, _ = replay("prediction,label\n" + "".join(f"{i},{i}\n" for i in range(20)))
    assert (answers[-1]["interval"], summary["empty"]) == ([19, 19], 0)
    assert replay("lower,upper,label\n" + "0,4,2\n" * 19 + "4,6,5\n")[0]["empty"] == 1


@pytest.mark.parametrize("delay", [0, 20])
def test_a_rare_group_is_answered_as_in_a_model_of_its_own(delay):
    random, n = np.random.default_rng(0), 600
    labels = (random.normal(size=n) * (2 + np.sin(np.arange(n) / 30))).tolist()
    shared, alone, answers = Monitor(by="group"), Monitor(score="residual"), ([], [])
    for i in range(n):
        teach(shared, residuals([1] * 29, group="common"), f"{i}-")
        for monitor, found in zip((shared, alone), answers, strict=True):
            found.append(monitor.predict_one(i, prediction=0, group="rare").qhat)
            if i >= delay:
                monitor.learn_one(i - delay, labels[i - delay])
    assert answers[0] == answers[1]


@pytest.mark.parametrize("output", [{"prediction": 1}, {"prediction": 1, "sigma": 1}, {"lower": 0, "upper": 1}])
def test_a_model_with_classes_gets_no_interval(output):
    with pytest.raises(Rejected, match="must give probabilities"):
        Monitor(classes=[0, 1, 2]).predict_one(1, **output)
    assert Monitor(classes=[0, 1], models={"eta": {"classes": []}}).predict_one(1, model="eta", **output).interval

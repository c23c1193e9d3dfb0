import pytest

from qhat import Rejected
from tests.helpers import Clock, residuals, rolling, teach


def counts(monitor, model=None):
    coverage = monitor.report(model).totals.coverage
    return coverage.labels, coverage.misses


def test_a_label_is_judged_once_against_the_issued_answer():
    monitor = teach(rolling(), residuals([1] * 19))
    assert monitor.predict_one("a", prediction=0).interval == [-1, 1]
    teach(monitor, residuals([5] * 19), "grow")
    assert monitor.report().threshold == 5
    labels, misses = counts(monitor)
    monitor.learn_one("a", 3)
    monitor.learn_one("a", 3)
    assert counts(monitor) == (labels + 1, misses + 1)
    assert monitor.totals.duplicate_labels == 1


def test_an_early_label_is_learned_only_after_its_answer():
    monitor = teach(rolling(), residuals(range(1, 9)))
    monitor.learn_one("a", 9)
    assert (monitor.totals.early_labels, monitor.report().window) == (1, 8)
    assert monitor.predict_one("a", prediction=0).status == "warming_up"
    assert (monitor.totals.early_labels, monitor.report().threshold) == (0, 9)


def test_an_early_label_that_proves_unusable_is_counted_and_the_answer_stands():
    monitor = rolling()
    monitor.learn_one("a", "cat")
    assert monitor.predict_one("a", prediction=0).id == "a"
    assert (monitor.totals.rejected, monitor.totals.early_labels) == ({"bad_label": 1}, 0)
    monitor.learn_one("a", 2)
    assert counts(monitor) == (1, 0)


def test_a_repeated_prediction_gets_the_same_answer_before_and_after_its_label():
    monitor = teach(rolling(), residuals([1] * 9))
    first = monitor.predict_one("a", prediction=0)
    teach(monitor, residuals([5] * 9), "grow")
    assert monitor.predict_one("a", prediction=0) == first
    monitor.learn_one("a", 0)
    assert monitor.predict_one("a", prediction=0) == first
    monitor.learn_one("a", 0)
    totals = monitor.report().totals
    assert (totals.predictions, totals.coverage.labels, totals.repeats, totals.pending) == (19, 19, 2, 0)


def test_a_reused_id_with_another_output_is_refused():
    monitor = rolling()
    monitor.predict_one("a", prediction=0)
    with pytest.raises(Rejected, match="already predicted id 'a'"):
        monitor.predict_one("a", prediction=50)


def test_expired_predictions_are_neither_covered_nor_missed():
    clock = Clock()
    monitor = rolling(clock=clock)
    monitor.calibrate([1] * 99, prediction=[0] * 99)
    monitor.predict_many(range(10), prediction=[0] * 10)
    assert monitor.report().totals.coverage.lately is None
    clock.now = 90 * 86400
    monitor.learn_many(range(4), [0, 0, 0, 9])
    clock.now += 1
    monitor.learn_one(5, 0)
    totals = monitor.report().totals
    assert (totals.coverage.lately, totals.expired, totals.pending, monitor.totals.early_labels) == (0.75, 6, 0, 1)
    clock.now *= 3
    monitor.predict_one("x", prediction=0)
    assert (monitor.totals.early_labels, monitor.totals.unmatched_labels) == (0, 1)


def test_past_the_count_the_oldest_expire():
    monitor = rolling(max_pending=3)
    monitor.learn_one("orphan", 1)
    monitor.predict_many(range(5), prediction=[0] * 5)
    monitor.learn_many([2, 3, 4], [0] * 3)
    assert (monitor.report().totals.expired, monitor.totals.unmatched_labels, counts(monitor)) == (2, 1, (3, 0))


@pytest.mark.parametrize("order", ["ABL", "ALB", "LAB"])
def test_champion_and_challenger_share_a_label(order):
    monitor = rolling()
    for step in order:
        monitor.learn_one("x", 1) if step == "L" else monitor.predict_one("x", model=step, prediction=0)
    assert counts(monitor, "A") == counts(monitor, "B") == (1, 0)
    assert monitor.totals.early_labels == monitor.totals.duplicate_labels == 0


def test_a_label_that_names_a_model_is_for_that_model_alone():
    monitor = rolling()
    monitor.predict_one("x", model="A", prediction=0)
    monitor.learn_one("x", 1, model="B")
    assert counts(monitor, "A") == (0, 0)
    monitor.predict_one("x", model="B", prediction=0)
    assert (counts(monitor, "A"), counts(monitor, "B")) == ((0, 0), (1, 0))


def test_each_model_has_its_own_calibration_and_settings():
    monitor = rolling(models={"B": {"alpha": 0.5}})
    teach(monitor, residuals(range(1, 20), model="A"), "a")
    teach(monitor, residuals(range(101, 120), model="B"), "b")
    assert (monitor.report("A").threshold, monitor.report("B").threshold) == (18, 110)


@pytest.mark.parametrize(("last", "rejected", "standing"), [("n/a", {"bad_label": 1}, 6), (7, {}, 7)])
def test_the_latest_usable_early_label_stands(last, rejected, standing):
    monitor = rolling(alpha=0.5)
    for label in (5, 6, last):
        monitor.learn_one("a", label)
    monitor.predict_one("a", prediction=0)
    assert (monitor.totals.rejected, monitor.totals.early_labels, monitor.report().threshold) == (rejected, 0, standing)


def test_the_labels_that_wait_under_one_id_are_bounded():
    monitor = rolling(max_pending=10)
    for horizon in range(1500):
        monitor.learn_one("a", 1, horizon=horizon)
    assert (monitor.totals.early_labels, monitor.totals.unmatched_labels) == (10, 1490)
    monitor.predict_one("a", prediction=0, horizon=1499)
    assert counts(monitor, "default+1499") == (1, 0)


def test_a_rejected_event_leaves_no_class_behind():
    monitor = rolling()
    monitor.predict_one("a", probs={"cat": 0.5, "dog": 0.5})
    with pytest.raises(Rejected, match="already predicted"):
        monitor.predict_one("a", probs={"Cat": 0.5, "fox": 0.5})
    monitor.learn_one("a", "Cat")
    assert counts(monitor) == (1, 0)
    assert monitor.predict_one("b", probs={"Cat": 0.75, "fox": 0.25}).set == ["Cat", "fox"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"model": "eta+1"}, {"model": "eta", "horizon": 1}),
        ({"model": "eta@1"}, {"model": "eta", "model_version": 1}),
        ({"model": "eta", "model_version": "1+2"}, {"model": "eta", "model_version": 1, "horizon": 2}),
        ({"model": '"eta+1"'}, {"model": "eta+1"}),
    ],
)
@pytest.mark.parametrize("swap", [1, -1])
def test_names_that_look_alike_are_models_apart(one, other, swap):
    one, other = (one, other)[::swap]
    monitor = teach(rolling(), residuals([1] * 19, **one))
    assert [monitor.predict_one("x", prediction=0, **each).qhat for each in (one, other)] == [1, None]


def test_a_model_is_reported_under_its_own_name():
    assert teach(rolling(), residuals([1] * 19, model="fraud@prod")).report("fraud@prod").threshold == 1


def test_the_wait_is_90_days_but_a_week_for_a_default_label():
    for settings, days in (({}, 90), ({"default_label": 0}, 7), ({"max_wait": "3d"}, 3)):
        monitor = rolling(clock=(clock := Clock()), **settings)
        pending = []
        for clock.now in (0, days * 86400, days * 86400 + 1):
            monitor.predict_one(clock.now, prediction=0)
            pending.append(monitor.report().totals.pending)
        assert pending == [1, 2, 2]

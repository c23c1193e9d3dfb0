import math

import numpy as np
import pytest

from qhat import Rejected
from tests.helpers import residuals, rolling, teach


def test_a_list_follows_the_order_of_classes():
    monitor = teach(rolling(classes=["c", "a", "b"]), [({"probs": [0.8, 0.1, 0.1]}, "c")] * 9)
    answer = monitor.predict_one("x", probs={"b": 0.1, "a": 0.1, "c": 0.8})
    assert (answer.qhat, answer.set) == (pytest.approx(0.2), ["c"])


def test_key_order_never_matters():
    probs = {"b": 0.4, "a": 0.4, "c": 0.2}
    flipped = dict(reversed(probs.items()))
    monitor = rolling()
    first = monitor.predict_one("x", probs=probs)
    assert first == monitor.predict_one("x", probs=flipped) == rolling().predict_one("x", probs=flipped)


def test_a_list_is_refused_when_its_order_is_unknown_or_its_length_wrong():
    monitor = rolling()
    monitor.predict_one("a", probs={"cat": 0.5, "dog": 0.5})
    with pytest.raises(Rejected, match="set classes"):
        monitor.predict_one("b", probs=[0.5, 0.5])
    with pytest.raises(Rejected, match="3 values, but the model has 2"):
        rolling(classes=["a", "b"]).predict_one("b", probs=[0.5, 0.25, 0.25])


def test_a_top_k_map_misses_the_classes_it_leaves_out():
    monitor = rolling()
    assert monitor.predict_one("a", probs={"x": 0.5, "y": 0.3}).set == ["x", "y"]
    assert monitor.predict_one("b", probs={"z": 0.5, "y": 0.3}).set == ["z", "y"]
    monitor.learn_one("a", "y")
    monitor.learn_one("b", "x")
    assert monitor.report().totals.coverage.misses == 1


@pytest.mark.parametrize(("first", "second"), [(7, "7"), ("7", 7), (7.0, "7"), (np.int64(7), 7)])
def test_ids_match_across_types(first, second):
    monitor = rolling()
    monitor.predict_one(first, prediction=0)
    monitor.learn_one(second, 1)
    assert monitor.report().totals.coverage.labels == 1


@pytest.mark.parametrize(
    ("name", "label"),
    [("7", 7), (7, "7"), ("1", 1.0), ("1", "1.0"), ("1.0", 1), ("true", True), ("True", True), ("1", True)],
)
def test_labels_match_across_types(name, label):
    monitor = teach(rolling(), [({"probs": {name: 0.75, "other": 0.25}}, label)] * 9)
    assert monitor.report().threshold == 0.25


def test_classes_that_differ_only_in_case_stay_apart():
    monitor = teach(rolling(), [({"probs": {"aa": 0.75, "AA": 0.25}}, "AA")] * 9)
    assert monitor.report().threshold == 0.75
    assert teach(monitor, [({"probs": {"aa": 0.75, "AA": 0.25}}, "Aa")], "u").report().totals.unknown_labels == 1


def test_an_unknown_label_is_a_miss_even_while_warming_up():
    totals = teach(rolling(), [({"probs": {"a": 0.5, "b": 0.5}}, "z")]).report().totals
    assert (totals.coverage.labels, totals.coverage.misses, totals.unknown_labels) == (1, 1, 1)


@pytest.mark.parametrize(
    "bad", [math.nan, math.inf, -math.inf, None, "3", True, [1], np.float32("inf"), 1e308, 10**400]
)
def test_what_is_not_a_number_changes_nothing(bad):
    monitor = teach(rolling(), residuals(range(20)))
    monitor.predict_one("open", prediction=0)
    before = monitor.report()
    with pytest.raises(Rejected, match="prediction must be"):
        monitor.predict_one("x", prediction=bad)
    with pytest.raises(Rejected, match="label must be"):
        monitor.learn_one("open", bad)
    with pytest.raises(Rejected, match="each of probs must be"):
        monitor.predict_one("y", model="other", probs=[0.5, bad])
    assert monitor.report() == before
    assert monitor.totals.rejected == {"bad_output": 2, "bad_label": 1}
    monitor.learn_one("open", 1)
    assert monitor.report().totals.pending == 0


@pytest.mark.parametrize("probs", [[0.3333] * 3, [0.33] * 3, np.float32([0.1] * 10), [1.0000001, -1e-9], [1, 0]])
def test_round_off_is_accepted(probs):
    assert len(rolling().predict_one("x", probs=probs).set) == len(probs)


@pytest.mark.parametrize(
    ("probs", "words"),
    [
        ([2.0, -1.0, 0.5], "logits"),
        ([70, 30], "percentages"),
        ([0.9, 0.9], "add up to 1.8"),
        ([0.2, 0.2], "add up to 0.4"),
        ([], "empty"),
        ("0.5", "a list or a map"),
        ([1 / 50_001] * 50_001, "50,000 classes"),
    ],
)
def test_what_is_not_probabilities_is_named(probs, words):
    with pytest.raises(Rejected, match=words):
        rolling().predict_one("x", probs=probs)


@pytest.mark.parametrize("id", [None, "", [1], math.nan, "x" * 501])
def test_bad_ids(id):
    with pytest.raises(Rejected, match=r"^id "):
        rolling().predict_one(id, prediction=1)


def test_a_rejected_first_event_does_not_decide_the_task():
    monitor = rolling()
    with pytest.raises(Rejected):
        monitor.predict_one("x", probs=[70, 30])
    assert monitor.predict_one("x", prediction=1).interval == [None, None]
    with pytest.raises(Rejected, match="no prediction"):
        monitor.predict_one("y", probs=[0.5, 0.5])


def test_models_are_limited_and_the_totals_add_up():
    monitor, refused = rolling(), 0
    for i in range(10_000):
        try:
            monitor.predict_one(i, model=f"m{i}", prediction=0)
        except Rejected:
            refused += 1
    assert (monitor.totals.predictions, refused, monitor.totals.rejected) == (1000, 9000, {"too_many_models": 9000})


def test_a_stray_map_does_not_turn_later_lists_away():
    monitor = rolling()
    monitor.predict_one("a", probs=[0.7, 0.3])
    monitor.predict_one("b", probs={"cat": 0.7, "dog": 0.3})
    assert monitor.predict_one("c", probs=[0.3, 0.7]).set == ["1", "0"]


def test_huge_logits_that_cancel_are_refused():
    with pytest.raises(Rejected, match="each of logits"):
        rolling().predict_one("a", logits=[10**400, -(10**400)])

"""Outputs that leave classes out."""

import numpy as np
import pytest

from qhat import Monitor
from qhat_core.catalogue import METHODS
from tests.helpers import teach, tolerance
from tests.simulation import classifier
from tests.streamer.test_store import Stored

N = 1500


def top(k, confidence=(3, 3)):
    probs, labels = classifier(np.random.default_rng(0), N, confidence, classes=4)
    return [
        ({"probs": {"abcd"[c]: p[c] for c in np.argsort(-p)[:k]}}, "abcd"[y])
        for p, y in zip(probs, labels, strict=True)
    ]


@pytest.mark.parametrize("score", ["lac", "aps", "raps", "multilabel"])
@pytest.mark.parametrize("method", METHODS)
def test_known_classes_can_enter_the_set(score, method):
    report = teach(Monitor(classes=list("abcd"), score=score, method=method), top(1)).report()
    assert report.totals.coverage.overall > 0.9 - tolerance(0.1, N, 1000)
    assert not report.unreachable


@pytest.mark.parametrize(
    "settings", [{}, {"score": "aps"}, {"score": "raps"}, {"score": "multilabel"}, {"by": "class"}]
)
@pytest.mark.parametrize("method", METHODS)
def test_unknown_ones_put_the_target_out_of_reach(settings, method):
    monitor = teach(Monitor(method=method, **settings), top(1))
    answer = monitor.predict_one("x", probs={"a": 0.6})
    assert (answer.status, answer.qhat, answer.set, monitor.report().unreachable) == ("unreachable", None, ["a"], True)
    assert not answer.automated


@pytest.mark.parametrize("method", METHODS)
def test_a_top_k_that_seldom_misses_is_within_reach(method):
    monitor = teach(Monitor(method=method), top(3, (8, 2)))
    assert monitor.predict_one("x", probs={"a": 0.9, "b": 0.05}).status == "ok"


def test_the_left_out_class_of_two_has_the_rest_of_the_probability():
    monitor = teach(Monitor(classes=["neg", "pos"]), [({"probs": {"neg": 0.75}}, "pos")] * 19)
    assert [monitor.predict_one(p, probs={"pos": p}).set for p in (0.7, 0.8)] == [["pos", "neg"], ["pos"]]


def test_a_repeat_is_answered_as_before_the_classes_were_known():
    stored, event = Stored(), {"id": 1, "probs": {"a": 0.7}}
    first = stored.feed([event])
    assert stored.restart(classes=["a", "b"]).feed([event]) == first

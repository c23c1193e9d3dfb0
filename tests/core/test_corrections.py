"""The latest label stands."""

import pickle

import numpy as np
import pytest

from qhat import Monitor, Rejected
from tests.helpers import Clock, residuals, rolling, teach, tolerance
from tests.simulation import classifier
from tests.streamer.test_store import Stored
from tests.streamer.test_web import samples, scrape


def counts(monitor):
    totals = monitor.report().totals
    return totals.coverage.labels, totals.coverage.misses, totals.corrected_labels, monitor.totals.duplicate_labels


def test_a_correction_mends_the_coverage_and_the_window_and_an_identical_label_is_a_duplicate():
    monitor = teach(rolling(), residuals([*range(1, 10), 50]))
    assert (counts(monitor), monitor.report().threshold) == ((10, 1, 0, 0), 50)
    monitor.learn_one("t9", 2)
    assert (counts(monitor), monitor.report().threshold, monitor.report().window) == ((10, 0, 1, 0), 9, 10)
    monitor.learn_one("t9", 2.0)
    with pytest.raises(Rejected):
        monitor.learn_one("t9", "two")
    assert (counts(monitor), monitor.report().totals.coverage.lately) == ((10, 0, 1, 1), 1)


def test_another_spelling_of_a_class_is_no_correction():
    monitor = teach(rolling(), [({"probs": {"Cat": 0.6, "1": 0.4}}, "Cat"), ({"probs": {"Cat": 0.6, "1": 0.4}}, 1)])
    monitor.learn_one("t0", "cat")
    monitor.learn_one("t1", "1.0")
    assert counts(monitor) == (2, 0, 0, 2)


def test_the_latest_early_label_stands_and_a_vaguer_label_corrects_nothing():
    monitor = teach(rolling(), residuals(range(1, 10)))
    for label in (70, 60, 1):
        monitor.learn_one("early", label)
    monitor.predict_one("early", prediction=0)
    assert (counts(monitor), monitor.totals.early_labels) == ((10, 0, 1, 1), 0)
    monitor.learn_one("early", 99, model="default")
    monitor.learn_one("early", 2)
    assert counts(monitor) == (10, 1, 2, 2)


@pytest.mark.parametrize("by", [None, "class", "group", "both"])
@pytest.mark.parametrize("method", ["rolling", "fixed"])
def test_corrected_labels_give_the_thresholds_of_the_right_ones_across_restarts(method, by):
    (probs, labels), settings = classifier(np.random.default_rng(0), 600), {"method": method, "by": by}
    predictions = [{"id": i, "probs": row, "group": i % 2} for i, row in enumerate(probs.tolist())]
    right = [{"id": i, "label": label} for i, label in enumerate(labels.tolist())]
    wrong = [each | {"label": (each["label"] + 1) % 3} if each["id"] % 4 == 0 else each for each in right]
    straight, mended = Stored(**settings), Stored(**settings)
    straight.feed(predictions + right)
    mended.feed(predictions + wrong)
    (mended := mended.restart()).feed(right[:300])
    mended.commit()
    mended.feed(right[300:])
    ours, theirs = (each.reports()["default"] for each in (mended.restart(), straight))
    assert (ours.threshold, ours.thresholds, ours.totals.corrected_labels) == (theirs.threshold, theirs.thresholds, 150)
    assert {k: each.labels for k, each in ours.totals.classes.items()} == {
        k: each.labels for k, each in theirs.totals.classes.items()
    }


@pytest.mark.parametrize("score", ["learned", "residual"])
@pytest.mark.parametrize("at_once", [False, True])
def test_adaptive_answers_shrink_again_when_a_bad_batch_is_sent_again_mended(score, at_once):
    random, monitor = np.random.default_rng(0), Monitor(score=score)
    teach(monitor, residuals(random.normal(size=3000)))
    monitor.predict_many(range(1000), prediction=np.zeros(1000))
    monitor.learn_many(range(1000), 60 * (labels := random.normal(size=1000)))
    if not at_once:
        assert monitor.predict_one("wide", prediction=0).qhat > 10
    monitor.learn_many(range(1000), labels)
    teach(monitor, residuals(random.normal(size=300)), "later")
    assert monitor.predict_one("narrow", prediction=0).qhat < 3.3
    assert monitor.report().totals.coverage.overall == pytest.approx(0.9, abs=tolerance(0.1, 1000))


def test_exported_counters_never_fall():
    monitor = teach(rolling(), [({"probs": {"a": 0.9, "b": 0.1}, "group": "g"}, "ab"[i > 20]) for i in range(23)])

    def counters():
        return {
            (each.name, str(each.labels)): each.value
            for each in samples(scrape(monitor))
            if "_total" in each.name and "qhat" in each.name
        }

    before = counters()
    monitor.learn_one("t21", "a")
    after = counters()
    assert all(after[key] >= value for key, value in before.items())
    net = {
        name: sum(value for (key, _), value in after.items() if key == f"qhat_{name}_total")
        for name in ("misses", "retracted_misses", "class_labels", "class_retracted_labels")
    }
    assert net == {"misses": 2, "retracted_misses": 1, "class_labels": 24, "class_retracted_labels": 1}


def test_with_a_default_label_reversed_and_late_chargebacks_give_the_coverage_of_the_final_labels():
    random, clock, due, final, answers = np.random.default_rng(0), Clock(), {}, {}, {}
    monitor = Monitor(clock=clock, classes=["ok", "fraud"], default_label="ok", max_wait=200, by="class")
    for i in range(6000):
        clock.now = i + 1.0
        if i < 5000:
            p = random.beta(1, 6)
            answers[i], final[i] = monitor.predict_one(i, probability=p).set, "ok"
            if random.random() < p:  # a chargeback, before or after the deadline, of which some are reversed
                final[i], when = "fraud", i + random.integers(1, 300)
                due.setdefault(when, []).append((i, "fraud"))
                if random.random() < 0.3:
                    final[i] = "ok"
                    due.setdefault(when + random.integers(1, 100), []).append((i, "ok"))
        for id, label in due.pop(i, []):
            monitor.learn_one(id, label)
        if i % 2500 == 0:
            clock = (monitor := pickle.loads(pickle.dumps(monitor)))._clock
    monitor.predict_one("last", probability=0.1)
    totals = monitor.report().totals
    assert (totals.coverage.labels, totals.coverage.misses) == (5000, sum(final[i] not in answers[i] for i in final))
    assert totals.classes["fraud"].labels == list(final.values()).count("fraud")


def test_an_id_can_be_used_again_after_its_deadline():
    monitor = Monitor(clock=(clock := Clock()), default_label="0", max_wait=10)
    for clock.now, p in (1, 0.1), (20, 0.2), (40, 0.3):
        monitor.predict_one("account", probability=p)
    assert (monitor.report().totals.predictions, monitor.report().totals.coverage.labels) == (3, 2)


def test_fewer_ids_are_remembered_when_their_outputs_are_huge():
    monitor = rolling()
    (join := monitor._pipeline.engine.join).output_bytes = 64e6
    teach(monitor, residuals(range(20)))
    assert 0 < join.settled.length <= 4


def test_past_its_deadline_an_id_can_be_labelled_and_predicted_for_another_model():
    monitor = Monitor(default_label="ok", max_wait=10, clock=(clock := Clock()))
    clock.now = 1
    monitor.predict_one("x", model="a", probs={"ok": 0.9, "bad": 0.1})
    clock.now = 12
    monitor.learn_one("x", "bad", model="b")
    assert monitor.predict_one("x", model="b", probs={"ok": 0.9, "bad": 0.1}).set == ["ok", "bad"]
    clock.now = 23
    monitor.predict_one("y", model="b", probs={"ok": 0.9, "bad": 0.1})
    assert (list(monitor.report("b").totals.classes), monitor.totals.early_labels) == (["bad"], 0)


@pytest.mark.parametrize("named", [None, "default"])
def test_labels_for_a_removed_model_are_unmatched(named):
    monitor = Monitor()
    monitor.predict_many(range(5), prediction=[0] * 5)
    monitor.command("remove")
    monitor.learn_many(range(5), [1] * 5, named)
    totals = monitor.totals
    assert (totals.unmatched_labels, totals.duplicate_labels, totals.early_labels) == (5, 0, 0)


def test_a_correction_counts_though_the_clock_was_set_back():
    records = []
    monitor = Monitor(clock=(clock := Clock()), outcomes=records.append)
    clock.now = 100
    monitor.predict_one("x", prediction=0)
    monitor.learn_one("x", 1)
    clock.now = 50
    monitor.learn_one("x", 2)
    assert [each["label"] for each in records] == [1, 2]

"""An alpha for each class, and triage with a bound."""

import pickle

import numpy as np
import pytest

from qhat import Monitor, SetupError
from qhat_core import snapshot
from qhat_core.join.rows import Context
from tests.helpers import tolerance
from tests.simulation import classifier


@pytest.mark.parametrize("method", ["adaptive", "rolling"])
@pytest.mark.parametrize("by", ["class", "both"])
def test_each_class_is_covered_at_its_own_alpha(method, by):
    random, hits = np.random.default_rng(0), {"ok": [], "fraud": []}
    monitor = Monitor(classes=list(hits), by=by, alpha=0.2, class_alpha={"fraud": 0.01}, method=method)
    for i, p in enumerate(random.beta(1, 3, 16_000).tolist()):
        label, answer = "fraud" if random.random() < p else "ok", monitor.predict_one(i, probability=p)
        monitor.learn_one(i, label)
        hits[label] += [label in answer.set] * (i > 2000)
        monitor = pickle.loads(pickle.dumps(monitor)) if i == 8000 else monitor
    for label, alpha in ("ok", 0.2), ("fraud", 0.01):
        assert np.mean(hits[label]) == pytest.approx(1 - alpha, abs=tolerance(alpha, len(hits[label])))
    assert monitor.report().alarms["coverage_drop"].count == 0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"class_alpha": "a=0.01"}, "needs --by class"),
        ({"class_alpha": "a=1", "by": "class"}, "such as fraud=0.01"),
        ({"class_alpha": "a=0.001", "by": "class", "window": 100}, "at least 999"),
        ({"max_error": 2}, "between 0 and 1"),
    ],
)
def test_wrong_settings(settings, words):
    with pytest.raises(SetupError, match=words):
        Monitor(**settings)


@pytest.mark.parametrize("labels", ["all", "audits", "audits and complaints"])
def test_triage_keeps_to_its_bound_and_automates_nearly_all_that_it_can(labels):
    count, bound = 40_000, 0.05
    (probs, truth), monitor, wrong, audits = (
        classifier(np.random.default_rng(0), count, (6, 1)),
        Monitor(max_error=bound, score="lac"),
        [],
        0,
    )
    for i, (row, label) in enumerate(zip(probs.tolist(), truth.tolist(), strict=True)):
        answer = monitor.predict_one(i, probs=row).to_dict()
        mistaken = answer["class"] != str(label)
        wrong += [mistaken] * answer["automated"]
        audits += answer["audit"]
        if labels == "all" or not answer["automated"] or answer["audit"] or (mistaken and "complaints" in labels):
            monitor.learn_one(i, label)
    assert np.mean(wrong) < bound + tolerance(bound, len(wrong) if labels == "all" else audits)
    assert audits / len(wrong) == pytest.approx(0.02, abs=tolerance(0.02, len(wrong)))
    errors = np.cumsum(np.sort(1 - probs.max(axis=1))) / np.arange(1, count + 1)
    if labels != "audits and complaints":  # which count each error twice
        assert len(wrong) > (0.8 if labels == "all" else 0.5) * (errors <= bound).sum()
    assert monitor.report().totals.audited.labels == audits


def test_triage_starts_from_a_calibration_set_repeats_itself_and_is_the_same_inline():
    (probs, labels), monitor = (
        classifier(np.random.default_rng(0), 3000, (6, 1)),
        Monitor(max_error=0.05, classes=[0, 1, 2]),
    )
    assert not monitor.predict_one("cold", probs=[1, 0, 0]).automated
    monitor.calibrate(labels, probs=probs)
    answers = monitor.predict_many(range(200), probs=probs[:200])
    assert answers == pickle.loads(pickle.dumps(monitor)).predict_many(range(200), probs=probs[:200])
    assert [each.automated for each in answers] == (probs[:200].max(axis=1) >= monitor.report().cut_off).tolist()
    inline = snapshot.restore(snapshot.take(monitor._pipeline.engine.models.by_name["default"]))
    for answer, row in zip(answers, probs, strict=False):
        output = inline.scoring.read(answer.id, {"probs": row}, inline.scoring.score)
        assert inline.foresee(answer.id, output, Context(0.0, None))[0] == answer


def test_triage_keeps_to_its_bound_while_the_model_comes_and_goes():
    random, monitor, wrong = np.random.default_rng(0), Monitor(max_error=0.1, score="lac", method="rolling"), []
    for i, confidence in enumerate(random.uniform(0.5, 1, 24_000).tolist()):
        label = int(random.random() < confidence - 0.15 * (i // 4000 % 2))
        wrong += [not label] * monitor.predict_one(i, probability=confidence).automated
        monitor.learn_one(i, label)
    assert len(wrong) > 2000
    assert np.mean(wrong) < 0.1 + tolerance(0.1, len(wrong))

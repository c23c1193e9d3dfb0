"""Each diagnosis, and the healthy stream that is most like it."""

import numpy as np
import pytest

from qhat import Monitor
from qhat_core.observers.class_order import permuted_classes
from tests.helpers import Clock, tolerance
from tests.simulation import classifier


def kinds(replay, rows, *flags):
    return {each["kind"]: each["message"] for each in replay(rows, *flags)[0]["findings"]}


def rows(**columns):
    lists = [np.asarray(each).tolist() for each in columns.values()]
    return [{"id": i, **dict(zip(columns, row, strict=True))} for i, row in enumerate(zip(*lists, strict=True))]


def test_class_order(replay):
    probs, labels = classifier(np.random.default_rng(0), 200)
    table = rows(probs=probs, label=np.array(list("abc"))[labels])
    assert kinds(replay, table, "--classes", "a,b,c") == {}
    assert "now called b,c,a are a,b,c" in kinds(replay, table, "--classes", "b,c,a")["class_order"]


@pytest.mark.parametrize(("classes", "n"), [(2, 30), (3, 1000), (100, 300), (100, 5000)])
def test_a_useless_model_is_not_called_permuted(classes, n):
    for seed in range(20):
        judged = np.random.default_rng(seed).integers(0, classes, (n, 2))
        assert permuted_classes(list(map(str, range(classes))), judged) is None


@pytest.mark.parametrize(("prefix", "max_wait", "found"), [("", "1h", True), ("", "1d", False), ("x", "1h", False)])
def test_labels_too_late_are_told_from_wrong_ids(prefix, max_wait, found):
    monitor = Monitor(clock=(clock := Clock()), max_wait=max_wait)
    for i in range(20_000):
        clock.now = 1e9 + i
        monitor.predict_one(i, prediction=1.5)
        if i >= 10_800:
            monitor.learn_one(f"{prefix}{i - 10_800}", 1.0)
    messages = [each.message for each in monitor.report().findings if each.kind == "labels_too_late"]
    assert ["up to 3 hours" in each for each in messages] == [True] * found


@pytest.mark.parametrize("score", ["learned", "lac"])
@pytest.mark.parametrize("selective", [False, True])
def test_selective_labels(score, selective):
    random, monitor, due = np.random.default_rng(0), Monitor(score=score), {}
    probs, labels = classifier(random, 8000, (5, 2))
    for i in range(8000):
        automated = monitor.predict_one(i, probs=probs[i]).automated
        if random.random() < (0.02 if automated else 1) if selective else random.random() < 0.3:
            due[i + 1500] = i
        if i in due:
            monitor.learn_one(due[i], labels[due[i]])
    found = [each.message for each in monitor.report().findings if each.kind == "selective_labels"]
    assert ["of automated answers" in each for each in found] == [True] * selective


def test_a_class_that_is_nearly_always_missed(replay):
    table = [{"id": i, "probability": 0.02, "label": int(i % 40 == 0)} for i in range(1, 3000)]
    assert "--by class" in kinds(replay, table)["class_undercovered"]
    assert kinds(replay, table, "--by", "class") == {}


def test_predicted_classes_taken_for_numbers(replay):
    random = np.random.default_rng(0)
    probs, labels = classifier(random, 300)
    assert "probs" in kinds(replay, rows(prediction=probs.argmax(axis=1), label=labels))["looks_like_classes"]
    assert kinds(replay, rows(prediction=np.full(300, 5), label=random.poisson(5, 300))) == {}
    assert kinds(replay, rows(prediction=labels + 0.1, label=labels)) == {}


@pytest.mark.parametrize(("factor", "words"), [(60, "times larger"), (0.001, "times smaller")])
def test_labels_that_change_in_scale(replay, factor, words):
    random, scale = np.random.default_rng(0), np.repeat([1, factor], [3000, 500])
    prediction = random.lognormal(3, 1, 3500)
    label = prediction * random.lognormal(0, 0.3, 3500)
    assert words in kinds(replay, rows(prediction=prediction, label=label * scale))["suspect_labels"]
    assert kinds(replay, rows(prediction=prediction * scale, label=label * scale)) == {}


def test_the_summary_says_when_where_and_what_to_do(cli, tmp_path):
    random, lines = np.random.default_rng(0), ["prediction_time,label_time,group,prediction,label"]
    for i in range(9000):
        error = random.normal() + 9 * (i % 10 == 0 and 5000 <= i < 6000)
        lines.append(f"{1767225600 + 60 * i},{1767225630 + 60 * i},{'abcdefghij'[i % 10]},{i % 7 / 9},{error}")
    (tmp_path / "in.csv").write_text("\n".join(lines))
    assert "segment_drop, model 'default', from 2026-01-04 " in (out := cli("replay", tmp_path / "in.csv")[1])
    assert "For group 'a', the model is doing much worse" in out


def test_the_error_is_estimated_before_any_label_shows_it():
    random, monitor = np.random.default_rng(0), Monitor()
    probs, labels = classifier(random, 4000, (4, 2))
    for i in range(4000):
        monitor.predict_one(i, probs=probs[i])
        monitor.learn_one(i, labels[i])
    probs, labels = classifier(random, 1000, (12, 2))
    monitor.predict_many(range(4000, 5000), probs=probs)
    readings = monitor.report().readings
    assert readings["estimated_accuracy"] == pytest.approx(12 / 14, abs=tolerance(0.15, 2000, 2000))
    assert readings["accuracy"] == pytest.approx(0.68, abs=tolerance(0.32, 1000))


def test_the_mean_error_is_estimated_from_the_mix_of_groups():
    random, monitor = np.random.default_rng(0), Monitor()
    for i in range(6000):
        monitor.predict_one(i, prediction=0, group=i % 2)
        monitor.learn_one(i, random.normal() * (1 + 3 * (i % 2)))
    monitor.predict_many(range(6000, 7000), prediction=np.zeros(1000), group=np.ones(1000))
    assert monitor.report().readings["estimated_mean_error"] == pytest.approx(4 * (2 / np.pi) ** 0.5, rel=0.15)

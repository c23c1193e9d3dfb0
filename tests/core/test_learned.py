"""The learned score: what it learns, what it never sees, and what it costs where there is nothing to learn."""

import pickle

import numpy as np
import pytest

from qhat import Monitor, SetupError
from qhat_core.state.parts import Saver
from tests.core.tasks import events
from tests.helpers import Clock, residuals, teach, tolerance
from tests.streamer.test_store import Stored


def play(monitor, labels, delay=0, clock=None, times=None, **columns):
    answers, labels = [], np.asarray(labels).tolist()
    columns = {key: np.asarray(values).tolist() for key, values in columns.items()}
    for i in range(len(labels)):
        if clock:
            clock.now = times[i]
        answers.append(monitor.predict_one(i, **{key: values[i] for key, values in columns.items()}))
        if i >= delay:
            monitor.learn_one(i - delay, labels[i - delay])
    return answers


def held(answers, labels):
    if answers[0].field == "set":
        return np.array([str(label) in answer.set for answer, label in zip(answers, labels, strict=True)])
    ends = np.array([answer.interval for answer in answers], float)
    return ~(labels < ends[:, 0]) & ~(labels > ends[:, 1])


def size(answers):
    return np.mean([len(each.set) if each.field == "set" else each.interval[1] - each.interval[0] for each in answers])


def draw(random, probs):
    return (random.random((len(probs), 1)) > probs.cumsum(axis=1)[:, :-1]).sum(axis=1)


@pytest.mark.parametrize("cause", ["prediction", "hour", "weekday", "group", "device"])
def test_each_slice_is_covered_whatever_its_errors_depend_on(cause):
    random, n, clock = np.random.default_rng(0), 16_000, Clock()
    times, columns = 1.7e9 + 600.0 * np.arange(n), {key: random.integers(2, size=n) for key in ("group", "device")}
    columns["prediction"] = random.normal(size=n)
    every = columns | {"prediction": columns["prediction"] > 0, "hour": times % 86400 < 43200}
    noisy = (every | {"weekday": times // 86400 % 7 < 3})[cause].astype(bool)
    labels = columns["prediction"] + random.normal(size=n) * np.where(noisy, 4, 1) + 3 * noisy
    answers = play(Monitor(context="device", clock=clock), labels, 100, clock, times, **columns)[n // 2 :]
    covered, noisy = held(answers, labels[n // 2 :]), noisy[n // 2 :]
    for part in (noisy, ~noisy):
        assert covered[part].mean() == pytest.approx(0.9, abs=tolerance(0.1, part.sum(), 1000))
    assert size(answers) < 0.8 * 2 * np.quantile(abs(labels - columns["prediction"]), 0.9)
    assert answers[-1].qhat == pytest.approx(size(answers[-1:]) / 2)


def test_an_overconfident_classifier_is_recalibrated_and_its_answer_says_how():
    random, n = np.random.default_rng(1), 8000
    true = random.dirichlet([1, 1, 1], n)
    given = true**3 * [1, 1, 5]
    answers = play(Monitor(), draw(random, true), probs=given / given.sum(axis=1, keepdims=True))[n // 2 :]
    found = np.array([list(answer.to_dict()["probs"].values()) for answer in answers])
    assert abs(found - true[n // 2 :]).mean() < 0.04
    assert all(set(a.set) == {c for c, p in a.more["probs"].items() if 1 - p <= a.qhat} for a in answers)


@pytest.mark.parametrize("plain", ["residual", "scaled", "lac"])
def test_it_starts_as_the_plain_score_and_costs_little_with_nothing_to_learn(plain):
    random, n = np.random.default_rng(2), 20_000
    if plain == "lac":
        columns = {"probs": random.dirichlet([0.5] * 5, n)}
        labels = draw(random, columns["probs"])
    else:
        sigma = random.uniform(1, 5, n) if plain == "scaled" else 1
        columns = {"prediction": random.normal(size=n)} | ({"sigma": sigma} if plain == "scaled" else {})
        labels = random.normal(columns["prediction"], sigma)
    ours, theirs = (play(Monitor(score=score), labels, 10, **columns) for score in (None, plain))
    assert ours[:320] == theirs[:320]
    assert size(ours[2000:]) <= 1.02 * size(theirs[2000:])
    assert held(ours, labels).mean() == pytest.approx(0.9, abs=tolerance(0.1, n))


def test_no_answer_depends_on_a_label_that_had_not_arrived():
    random, n, delay = np.random.default_rng(3), 2000, 300
    points, labels = random.normal(size=n), random.normal(size=n)
    other = np.where(np.arange(n) < 1000, labels, 50 + labels)
    first, second = (play(Monitor(clock=Clock()), each, delay, prediction=points) for each in (labels, other))
    assert first[: 1001 + delay] == second[: 1001 + delay]
    assert first[1001 + delay :] != second[1001 + delay :]


@pytest.mark.parametrize("task", ["lac", "residual", "cqr"])
def test_restarts_change_no_answer_even_in_the_middle_of_a_batch_of_labels(task):
    log = list(events(task, np.random.default_rng(4), 2400))
    log = [each for low in range(0, len(log), 400) for each in sorted(log[low : low + 400], key=lambda e: "label" in e)]
    settings = {"levels": "0.5,0.99"}
    straight, restarted, answers = Stored(**settings), Stored(**settings), []
    for low in range(0, len(log), 333):
        answers += restarted.feed(log[low : low + 333])
        restarted = restarted.restart()
    assert answers == straight.feed(log)
    assert restarted.reports() == straight.reports()
    assert restarted.reports()["default"].learned
    assert restarted.feed([each for each in log if "label" not in each]) == answers


@pytest.mark.parametrize("order", ["rows", "labels"])
def test_a_sorted_nightly_batch_is_covered(order):
    random, n, monitor = np.random.default_rng(5), 10_000, Monitor()
    for night in range(4):
        p = np.sort(random.beta(1, 3, n)) if order == "rows" else random.beta(1, 3, n)
        ids, labels = np.arange(n) + night * n, (random.random(n) < p).astype(int)
        covered = held(monitor.predict_many(ids, probability=p), labels)
        arrival = np.argsort(labels, kind="stable") if order == "labels" else np.arange(n)
        monitor = pickle.loads(pickle.dumps(monitor))
        monitor.learn_many(ids[arrival], labels[arrival])
        assert not night or covered.mean() == pytest.approx(0.9, abs=tolerance(0.1, n, 2000))


@pytest.mark.parametrize("audit", [0, 0.05])
def test_when_only_reviewed_cases_get_labels_all_are_covered_and_the_estimate_knows(audit):
    random, n, monitor, answers = np.random.default_rng(6), 15_000, Monitor(), []
    p = random.random(n + 2000)
    labels = (random.random(len(p)) < p).astype(int)
    monitor.calibrate(labels[n:], probability=p[n:])
    for i in range(n):
        answers.append(monitor.predict_one(i, probability=p[i]))
        if random.random() < audit or not answers[-1].automated:
            monitor.learn_one(i, labels[i])
    report, close = monitor.report(), pytest.approx(0.9, abs=tolerance(0.1, n, 2000))
    assert (held(answers, labels[:n]).mean(), report.readings["estimated_coverage"]) == (close, close)
    assert report.totals.coverage.overall > 0.95


def test_slow_labels_of_a_young_stream_pass_neither_for_drift_nor_for_a_lesson():
    random, n, monitor, answers = np.random.default_rng(7), 20_000, Monitor(), []
    took, start = 30 * random.lognormal(0, 0.3, n), np.arange(n) / 30
    for event in np.argsort(np.r_[start, start + took], kind="stable").tolist():
        if event < n:
            answers.append(monitor.predict_one(event, prediction=30))
            drifts = monitor.report().alarms["score_drift"].count if event == n - 1 else None
        else:
            monitor.learn_one(event - n, took[event - n])
    assert held(answers[4000:], took[4000:]).mean() == pytest.approx(0.9, abs=tolerance(0.1, n - 4000, 4000))
    assert drifts == 0


@pytest.mark.parametrize("factor", [1 / 60, 60])
def test_an_abrupt_change_of_scale_is_followed(factor):
    labels = np.random.default_rng(8).normal(size=6000) * np.repeat([1, factor], 3000)
    answers = play(Monitor(), labels, prediction=np.zeros(6000))[3300:]
    assert held(answers, labels[3300:]).mean() == pytest.approx(0.9, abs=tolerance(0.1, 2700))
    assert size(answers) < 1.3 * 2 * 1.645 * factor


@pytest.mark.parametrize("labels", [[0.0], [5.0], [0.0] * 30 + [1e100], [1e-300, -1e100, 1e100]])
def test_degenerate_labels_give_finite_answers_that_hold(labels):
    labels = np.resize(labels, 2000)
    answers = play(Monitor(), labels, prediction=np.zeros(2000))[500:]
    assert np.isfinite([answer.interval for answer in answers]).all()
    assert held(answers, labels[500:]).mean() > 0.9 - tolerance(0.1, 1500)


def test_a_sure_prediction_of_a_rare_class_is_kept():
    random, monitor = np.random.default_rng(9), Monitor()
    p = 1 / (1 + np.exp(-random.normal(-8, 2, 3000)))
    play(monitor, (random.random(3000) < p).astype(int), probability=p)
    assert monitor.predict_one("sure", probability=0.99).set == ["1"]


def test_the_stored_state_stops_growing_however_many_values_the_context_has():
    monitor, sizes = Monitor(context="user"), []
    for ids in np.arange(90_000).reshape(3, -1):
        monitor.predict_many(ids, prediction=ids % 97, user=ids)
        monitor.learn_many(ids, ids % 89)
        engine = monitor._pipeline.engine
        sizes.append(sum(map(len, engine.save(Saver({}), engine.models.by_name).values())))
    assert sizes[2] < 1.15 * sizes[1] < 6e6  # the table of segments fills, and is halved


def test_a_label_that_has_never_been_negative_gets_no_interval_below_zero():
    monitor = teach(Monitor(), residuals(range(40)))
    assert monitor.predict_one("a", prediction=1).interval[0] == 0
    monitor.learn_one("a", -1)
    assert monitor.predict_one("b", prediction=1).interval[0] < 0
    assert teach(Monitor(score="residual"), residuals(range(40))).predict_one("c", prediction=1).interval[0] < 0


@pytest.mark.parametrize("method", ["adaptive", "rolling"])
def test_floor_and_cap_bound_every_interval_and_a_label_beyond_them_is_a_miss(method):
    monitor = Monitor(method=method, floor=-1, cap=5)
    assert monitor.predict_one("a", prediction=0).interval == [-1, 5]
    assert teach(monitor, residuals([3] * 20)).predict_one("b", prediction=4).interval == [1, 5]
    monitor.learn_one("b", 6)
    assert monitor.report().totals.coverage.misses == 1


@pytest.mark.parametrize("settings", [{}, {"method": "rolling"}, {"by": "group"}])
def test_further_levels_are_nested_and_each_holds(settings):
    labels, monitor = np.random.default_rng(10).normal(size=6000), Monitor(levels=[0.5, 0.99], **settings)
    answers = play(monitor, labels, prediction=np.zeros(6000))
    for each in answers[500:]:
        inner, outer = each.to_dict()["levels"].values()
        assert outer[0] <= each.interval[0] <= inner[0] <= inner[1] <= each.interval[1] <= outer[1]
    for level, share in monitor.report().totals.levels.items():
        alpha = 1 - float(level)
        assert share.misses / 6000 == pytest.approx(alpha, abs=tolerance(alpha, 6000))


def test_the_interval_score_is_the_width_and_twenty_times_the_distance_outside():
    monitor = Monitor(method="fixed")
    monitor.calibrate([1] * 20, prediction=[0] * 20)
    assert teach(monitor, residuals([0, 3])).report().readings["interval_score"] == (2 + 2 + 20 * 2) / 2


@pytest.mark.parametrize("by", [None, "group"])
def test_a_new_version_starts_from_its_predecessor_and_moves_to_its_own(by):
    monitor = teach(Monitor(by=by), residuals([-10] * 100, model_version="1", group="g"))
    first = monitor.predict_one("first", prediction=0, model_version="2", group="g")
    assert (first.interval, first.status, first.to_dict()["inherited_from"]) == ([-10, 10], "ok", "default@1")
    monitor = teach(pickle.loads(pickle.dumps(monitor)), residuals([-1] * 321, model_version="2", group="g"), "v2")
    own = monitor.predict_one("own", prediction=0, model_version="2", group="g")
    assert (own.interval[0], "inherited_from" in own.to_dict()) == (pytest.approx(-1, abs=0.1), False)
    assert monitor.predict_one("first", prediction=0, model_version="2", group="g") == first
    plain = teach(Monitor(method="rolling"), residuals([1] * 100, model_version="1"))
    assert plain.predict_one("x", prediction=0, model_version="2").status == "warming_up"


def test_by_class_rare_classes_borrow_from_each_other():
    random, classes = np.random.default_rng(11), 200
    labels = np.arange(6 * classes) % classes
    logits = random.normal(size=(len(labels), classes)) + 4 * np.eye(classes)[labels]
    monitor = Monitor(by="class")
    monitor.calibrate(labels[classes:], logits=logits[classes:])
    answers = monitor.predict_many(range(classes), logits=logits[:classes])
    assert size(answers) < 5
    assert held(answers, labels[:classes]).mean() > 0.9 - tolerance(0.1, classes, 1000)


@pytest.mark.parametrize(
    ("settings", "word"),
    [
        ({"score": "learned", "method": "rolling"}, "adaptive"),
        ({"score": "learned", "p_values": True}, "p_values"),
        ({"levels": "90"}, "coverage"),
        ({"levels": "0.5", "by": "class"}, "by class"),
        ({"context": "label"}, "label"),
        ({"context": list("abcdefghi")}, "8"),
        ({"floor": 1, "cap": 1}, "less than"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, word):
    with pytest.raises(SetupError, match=word):
        Monitor(**settings)

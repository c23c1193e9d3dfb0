"""What every score must do."""

import math

import numpy as np
import pytest

from qhat import Monitor, Rejected
from qhat_core.catalogue import METHODS, SCORES
from tests.core.tasks import TASKS, events
from tests.helpers import teach, tolerance
from tests.streamer.test_store import Stored

every_task = pytest.mark.parametrize("name", TASKS)


def score_of(name):
    stored = Stored(**TASKS[name].settings)
    stored.feed(events(name, np.random.default_rng(0), 1))
    return stored.model().scoring.score


def test_every_score_has_a_task():
    assert {score_of(name).name for name in TASKS} == set(SCORES)


@every_task
def test_a_label_is_in_the_region_exactly_when_its_score_is_at_most_qhat_and_regions_grow(name):
    task, score, random = TASKS[name], score_of(name), np.random.default_rng(1)
    rows = [
        (fields, label, score.read(str(i), fields))
        for i, (fields, label) in enumerate(task.draw(random) for _ in range(40))
    ]
    scores = [score.score(output, score.truth(output, label)) for _, label, output in rows]
    for (fields, label, output), own in zip(rows, scores, strict=True):
        sizes = []
        for qhat in [*sorted(scores), math.inf]:
            region = score.region(output, qhat)
            inside = task.holds(region, fields, label)
            assert (
                inside
                == (own <= min(qhat, score.ceiling))
                == score.covers(output, score.truth(output, label), own, qhat)
            )
            sizes.append(score.size(output, region))
        assert sizes == sorted(sizes)


@every_task
@pytest.mark.parametrize("method", METHODS)
def test_coverage_on_exchangeable_data_and_no_alarm(name, method):
    task, random, n, misses = TASKS[name], np.random.default_rng(2), 3000, 0
    monitor = Monitor(method=method, **task.settings)
    for i in range(n):
        fields, label = task.draw(random)
        misses += not task.holds(monitor.predict_one(i, **fields).region, fields, label)
        monitor.learn_one(i, label)
    report = monitor.report()
    assert report.totals.coverage.misses == misses
    assert misses / n == pytest.approx(0.1, abs=tolerance(0.1, n, 1000) if method == "fixed" else tolerance(0.1, n))
    assert not any(alarm.count for alarm in report.alarms.values())


@every_task
def test_a_model_gone_wrong_raises_the_alarms(name):
    task, random, score = TASKS[name], np.random.default_rng(3), score_of(name)
    rows = [task.draw(random) for _ in range(1500)]
    monitor = teach(Monitor(method="fixed", **task.settings), rows[:600])
    outputs = [score.read("0", fields) for fields, _ in rows]
    order = np.argsort(
        [score.score(output, score.truth(output, label)) for output, (_, label) in zip(outputs, rows, strict=True)]
    )
    alarms = teach(monitor, [rows[i] for i in random.permutation(order[-150:])], "worst").report().alarms
    assert (alarms["score_drift"].count, alarms["coverage_drop"].count) == (1, 1)


@every_task
def test_bad_input_is_refused_by_name_and_changes_nothing(name):
    task, random = TASKS[name], np.random.default_rng(4)
    monitor = teach(Monitor(**task.settings), [task.draw(random) for _ in range(20)])
    monitor.predict_one("open", **task.draw(random)[0])
    before = monitor.report()
    for fields, word in task.bad_outputs:
        with pytest.raises(Rejected, match=word):
            monitor.predict_one("bad", **fields)
    for label in [*task.bad_labels, None, math.nan, [[1]], "x" * 70_000]:
        with pytest.raises(Rejected, match="label"):
            monitor.learn_one("open", label)
    assert monitor.report() == before


CLASS_OPTIONS = [
    {"by": "class"},
    {"by": "both"},
    {"never_empty": True, "p_values": True},
    {"fit_temperature": True, "by": "class", "score": "aps"},
]


@pytest.mark.parametrize(
    ("name", "more"),
    [*((name, {"by": "group"}) for name in TASKS), *(("lac", more) for more in CLASS_OPTIONS)],
    ids=str,
)
def test_state_round_trips_and_replay_agrees(name, more, replay):
    log = list(events(name, np.random.default_rng(5), 700, delay=30))
    log += log[::97]  # repeats
    settings = TASKS[name].settings | more
    straight, restarted, answers = Stored(**settings), Stored(**settings), []
    for low in range(0, len(log), 333):
        answers += restarted.feed(log[low : low + 333])
        restarted = restarted.restart()
    assert answers == straight.feed(log)
    assert all(answer == answers[int(answer["id"])] for answer in answers)
    assert restarted.reports() == straight.reports()
    flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in settings.items()]
    assert replay(log, *flags)[1] == answers

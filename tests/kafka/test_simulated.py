"""A share of the seeded faults on the in-memory Kafka. `make simulate` runs 10,000."""

from itertools import count

import pytest

from qhat.kafka.clients.messages import Message
from qhat.kafka.serving import shard, worker
from qhat.kafka.serving.history import stored_layout
from qhat.kafka.topics import Layout
from qhat.settings.loading import Settings
from qhat_core import dealing
from tests.kafka import simulated


# The last three: a window that stragglers filled; a failed assignment; a fenced owner that saw an abort.
@pytest.mark.parametrize("seed", [*range(16), 72, 157, 164])
def test_nothing_is_lost_or_doubled(seed):
    assert simulated.episode(seed).total() >= simulated.EPISODE


def test_a_seed_decides_the_faults():
    assert simulated.episode(1) == simulated.episode(1)


@pytest.mark.parametrize(("module", "precaution"), [(shard, "await_marker"), (worker, "end_hanging")])
def test_the_audit_fails_without_a_precaution(monkeypatch, module, precaution):
    monkeypatch.setattr(module, precaution, lambda *_: None)
    with pytest.raises(AssertionError):
        [simulated.episode(seed) for seed in range(16)]


def storm_with_state(folder, shards):
    storm = simulated.Storm(0, folder, shards)
    for _ in range(30):
        storm.send()
    storm.audit()
    storm.send()
    storm.command("set-alpha", alpha=0.3)
    storm.stop_all()
    return storm


@pytest.mark.parametrize("call", ["write", "commit"])
@pytest.mark.parametrize(("old", "new", "then"), [(1, 3, 3), (3, 2, 2), (3, 2, 3), (2, 3, 1)])
def test_a_change_of_shards_that_is_killed_at_any_step_is_begun_again(tmp_path, monkeypatch, call, old, new, then):
    monkeypatch.setattr(dealing, "_STEP", 30)  # rows, so that the state moves in several transactions
    for step in count(1):
        storm = storm_with_state(str(tmp_path / str(step)), old)
        storm.shards = new
        interrupted = storm.interrupt(call, step)
        storm.shards = then
        storm.audit()
        assert {view.reports["default"].alpha for view in storm.views()} == {0.3}
        storm.close()
        if not interrupted:
            break
    assert step > 2 * new


@pytest.mark.parametrize("call", ["config", "writer", "write", "commit"])
def test_a_process_that_wakes_to_find_its_change_of_shards_made_serves_on(tmp_path, call):
    storm = storm_with_state(str(tmp_path), 2)
    storm.shards, storm.wanted, storm.armed = 3, 1, [(call, "before", "freeze")]
    while storm.armed:
        storm.step(0.05)
    storm.wanted = 2
    storm.step(12)
    storm.audit()
    assert storm.struck == {(call, "freeze"): 1}
    assert stored_layout(storm.client, storm.topics) == Layout(shards=3, changes=1)
    storm.close()


def test_a_change_that_was_refused_for_max_pending_is_begun_again(tmp_path, monkeypatch):
    monkeypatch.setattr(dealing, "_STEP", 2)
    storm = storm_with_state(str(tmp_path), 3)
    usual, storm.shards = storm.settings, 1
    storm.settings = Settings({**usual.values, "max_pending": len(storm.unlabelled) - 1})
    assert storm.interrupt("never", 1)
    storm.settings = usual
    storm.audit()
    assert len(storm.views()) == 1
    storm.close()


def backlog(storm, *steps):
    """With nothing running: each step is a command, or a number of labelled predictions of the model `passing`."""
    storm.stop_all()
    for step in steps:
        storm.time.sleep(30)
        if isinstance(step, str):
            storm.command(step, "passing")
        for id in (f"{storm.time.now} {each}" for each in range(0 if isinstance(step, str) else step)):
            storm.produce("p", {"id": id, "model": "passing", "prediction": 0})
            storm.produce("l", {"id": id, "label": 1}, id.encode())
    storm.time.sleep(30)


def passing(storm, predictions):
    """Each shard's report, once all input is served."""
    for _ in range(60):
        storm.step(0.3)
    assert sum(view.totals.predictions for view in storm.views()) == predictions
    return [view.reports["passing"] for view in storm.views() if "passing" in view.reports]


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("before", [(), (30, "remove")])
def test_nothing_after_a_freeze_is_learned_by_a_model_that_the_backlog_begins(tmp_path, shards, before):
    storm = simulated.Storm(0, str(tmp_path), shards)
    backlog(storm, *before[:1])
    passing(storm, sum(before[:1]))
    backlog(storm, *before[1:], 40, "freeze", 50)
    reports = passing(storm, 90 + sum(before[:1]))
    assert ([each.frozen for each in reports], sum(each.window for each in reports)) == ([True] * shards, 40)
    assert [each["applied"] for each in storm.results()[str(storm.commands)]] == [True] * shards
    storm.close()


def test_later_input_stays_behind_a_command_through_a_change_of_shards_at_any_step(tmp_path):
    for step in range(1, 14):
        storm = simulated.Storm(0, str(tmp_path / str(step)), 2)
        backlog(storm, 30)
        passing(storm, 30)
        backlog(storm, "remove", 80)
        storm.wanted, storm.armed = 1, [("commit", "after", None)] * step + [("commit", "after", "kill")]
        storm.step(0)
        for _ in range(100):
            storm.time.sleep(0.05 * bool(storm.armed))
        storm.armed = []
        storm.stop_all()
        storm.shards = 3
        storm.step(10)
        assert sum(each.totals.predictions for each in passing(storm, 110)) == 80
        storm.close()


def test_a_command_keeps_its_place_before_a_record_from_a_slow_clock(tmp_path):
    storm = simulated.Storm(0, str(tmp_path), 1)
    backlog(storm, 30, "remove")
    storm.time.now -= 300
    storm.cluster.append(Message(storm.topics.commands, b"junk", b"junk"))
    storm.time.now += 300
    assert passing(storm, 30) == []
    storm.close()


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("restart", [False, True])
def test_a_command_that_is_written_twice_is_obeyed_once(tmp_path, shards, restart):
    storm = simulated.Storm(0, str(tmp_path), shards)
    backlog(storm, 30, "remove")
    if restart:
        passing(storm, 30)
    storm.commands -= 1
    backlog(storm, 40, "remove")
    assert sum(each.totals.predictions for each in passing(storm, 70)) == 40
    assert len(storm.results()["1"]) == shards
    storm.close()

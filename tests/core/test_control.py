import numpy as np
import pytest

from qhat import SetupError
from qhat_core.catalogue import METHODS
from tests.streamer.test_store import Stored

every_method = pytest.mark.parametrize("method", METHODS)


class Running:
    """An engine that restarts after every command, so that each is shown to be stored."""

    def __init__(self, **settings):
        self.stored, self.count = Stored(**settings), 0

    def teach(self, labels, **fields):
        for label in labels:
            self.count += 1
            self.stored.feed([{"id": self.count, "prediction": 0, **fields}, {"id": self.count, "label": label}])
        return self

    def command(self, action, **more):
        self.stored.commit()
        self.stored.command(action, **more)
        self.stored = self.stored.restart()
        return self

    def qhat(self, **fields):
        self.count += 1
        return self.stored.feed([{"id": self.count, "prediction": 0, **fields}])[0]["qhat"]


@every_method
def test_recalibrating_from_recent_labels_or_from_now(method):
    running = Running(method=method, window=200).teach([1] * 400 + [*range(101, 120)])
    assert running.command("recalibrate", recent=19, force=True).qhat() == 118
    assert running.command("recalibrate").qhat() is None
    assert running.teach(range(1, 20)).qhat() == 18


@every_method
def test_each_group_keeps_its_share_of_the_recent_labels(method):
    running = (
        Running(method=method, by="group")
        .teach([1] * 30, group="old")
        .teach([1] * 30, group="new")
        .teach([7] * 19, group="new")
    )
    running.command("recalibrate", recent=19)
    assert (running.qhat(group="new"), running.qhat(group="old")) == (7, None)


def test_recalibrating_clears_the_alarms_and_renews_the_reference():
    random = np.random.default_rng(0)
    running = Running(method="fixed").teach(random.random(1100).tolist()).teach((5 * random.random(600)).tolist())
    assert running.stored.reports()["default"].alarms["score_drift"].active
    running.command("recalibrate", recent=600, force=True).teach((5 * random.random(1000)).tolist())
    assert {
        (alarm.active, alarm.count)
        for kind, alarm in running.stored.reports()["default"].alarms.items()
        if kind in ("coverage_drop", "score_drift")
    } == {(False, 1)}


@every_method
def test_a_new_alpha_keeps_the_scores_until_the_setting_changes(method):
    running = Running(method=method, window=19).teach(range(1, 20))
    assert running.command("set-alpha", alpha=0.5).qhat() == 10
    with pytest.raises(SetupError, match="a window of 19 can never"):
        running.command("set-alpha", alpha=0.01)
    assert running.qhat() == 10
    running.stored = running.stored.restart(alpha=0.2)
    assert running.qhat() == 16


@every_method
def test_frozen_labels_are_counted_but_not_learned(method):
    running = Running(method=method).teach(np.random.default_rng(0).random(300).tolist())
    before = running.command("freeze").qhat()
    assert running.teach([1000] * 300).qhat() == before
    assert running.stored.reports()["default"].totals.coverage.misses >= 300
    assert running.command("resume").teach([1000] * 100).qhat() == 1000

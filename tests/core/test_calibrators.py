"""What every calibrator must do, alone and wrapped, and what it is given."""

import math

import numpy as np
import pytest

from qhat import Monitor
from qhat_core.calibrators.base import Query, Seed
from qhat_core.calibrators.window import Level
from qhat_core.catalogue import METHODS
from qhat_core.config import EngineConfig, ModelConfig
from qhat_core.engine import Engine
from qhat_core.join.rows import Context
from qhat_core.model import new_calibrator
from tests.core.tasks import events
from tests.helpers import as_event


@pytest.mark.parametrize("by", [None, "class", "group", "both"])
@pytest.mark.parametrize("method", METHODS)
def test_any_level_can_be_asked_for(method, by):
    calibrator = new_calibrator(ModelConfig(method=method), by)
    calibrator.seed([Seed(float(score), "g", "c") for score in range(1, 100)])
    asked = [calibrator.threshold(Query(Context(0.0, "g"), Level(alpha), 0, "c")) for alpha in (0.5, 0.1, 0.01, 0.001)]
    assert asked == [50, 90, 99, math.inf]


def test_by_both_each_class_of_each_group_has_its_own_threshold():
    monitor, sureness = Monitor(method="rolling", by="both"), {"ua": 0.875, "ub": 0.75, "va": 0.625, "vb": 0.5}
    for (group, label), p in sureness.items():
        monitor.calibrate([label] * 20, probs=[{"a": 1 - p, "b": 1 - p} | {label: p}] * 20, group=[group] * 20)
    found = monitor.report().thresholds
    assert {key: found["/".join(key)] for key in sureness} == {key: 1 - p for key, p in sureness.items()}
    assert [monitor.predict_one(g, probs={"a": 0.7, "b": 0.3}, group=g).set for g in "uv"] == [[], ["a"]]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_each_judged_answer_has_one_outcome_however_events_are_batched(size):
    log, engine = list(events("residual", np.random.default_rng(0), 300, delay=20)), Engine(EngineConfig())
    batches = [engine.process([as_event(each) for each in log[low : low + size]]) for low in range(0, len(log), size)]
    answers = {answer.id: answer.interval for effects in batches for answer in effects.answers}
    outcomes = [outcome for effects in batches for outcome in effects.outcomes]
    assert [(each.id, each.label) for each in outcomes] == [(e["id"], e["label"]) for e in log if "label" in e]
    for each in outcomes:
        low, high = answers[each.id]
        assert each.covered == (low is None or low <= each.label <= high)
        assert each.issued.context.group == "uv"[int(each.id) % 2]

"""A takeover runs the latest events again on the stored state, so loading must give back every answer exactly."""

import pickle

import numpy as np
import pytest

from qhat import Monitor
from tests.helpers import Clock

SETTINGS = [
    {"window": 50},
    {"window": 200},
    {"window": 200, "by": "group"},
    {"window_age": 150},
    {"window": 200, "levels": [0.5], "context": ["device"]},
    {},
]


def calls(random, classes, count):
    """Labels come in any order and some are corrected. A calibration set comes midway, and so does a command."""

    def output():
        return {"probs": random.dirichlet([1, 1, 1]).tolist()} if classes else {"prediction": random.normal()}

    def label():
        return int(random.integers(3)) if classes else random.normal()

    waiting = []
    for id in range(count):
        yield "predict_one", (id,), output() | {"group": f"g{random.integers(2)}", "device": f"d{id % 3}"}
        waiting.append(id)
        for _ in range(random.integers(4) if len(waiting) > 40 else 0):
            yield "learn_one", (late := waiting.pop(random.integers(len(waiting))), label()), {}
            if random.random() < 0.1:
                yield "learn_one", (late, label()), {}
        if id == count // 3:
            (field,), rows = output(), [output() for _ in range(30)]
            yield "calibrate", ([label() for _ in rows],), {field: [row[field] for row in rows]}
        if id == count // 4:
            yield "command", ("recalibrate",), {"recent": 45, "force": True}


@pytest.mark.parametrize(("classes", "score"), [(False, {}), (True, {}), (False, {"score": "residual"})], ids=str)
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_restarts_change_no_answer_when_labels_come_in_any_order(settings, classes, score):
    random = np.random.default_rng(0)
    steady, restarted = (Monitor(clock=Clock(), **settings, **score) for _ in range(2))
    for step, (name, arguments, fields) in enumerate(calls(random, classes, 900), 1):
        steady._clock.now = restarted._clock.now = 1.8e9 + step / 2
        assert getattr(restarted, name)(*arguments, **fields) == getattr(steady, name)(*arguments, **fields)
        if random.random() < 0.02:
            restarted = pickle.loads(pickle.dumps(restarted))

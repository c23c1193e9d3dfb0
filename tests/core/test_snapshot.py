import numpy as np
import pytest

from qhat import Monitor
from qhat_core import snapshot
from qhat_core.join.rows import Context
from tests.core.tasks import TASKS
from tests.helpers import teach

CASES = [(name, {}) for name in TASKS] + [
    ("lac", {"by": "both"}),
    ("lac", {"never_empty": True, "levels": "0.5"}),
    ("lac", {"fit_temperature": True}),
    ("residual", {"by": "group", "levels": "0.5,0.99", "floor": 3}),
]


@pytest.mark.parametrize(("name", "more"), CASES, ids=str)
def test_a_snapshot_gives_the_answer_that_its_model_would(name, more):
    task, random = TASKS[name], np.random.default_rng(0)
    rows = [(fields | {"group": "g"}, label) for fields, label in (task.draw(random) for _ in range(700))]
    monitor = teach(Monitor(clock=lambda: 1.7e9, **task.settings, **more), rows[:-1])
    copy, fields = snapshot.restore(snapshot.take(monitor._pipeline.engine.models.by_name["default"])), rows[-1][0]
    if copy.learner:
        copy.learner.silence += 1
    answer = copy.issue("x", copy.scoring.score.read("x", fields), Context(1.7e9, "g"), 1.7e9)[0]
    assert answer == monitor.predict_one("x", **fields)
    assert answer.status == "ok"

import math

from qhat import Monitor
from qhat.store.index import code
from qhat_core.events import Labelling, Prediction


def as_event(fields):
    """Its time is the field `at`."""
    return (Labelling if "label" in fields else Prediction)(fields.get("at", 0), None, None, fields)


def rolling(**settings):
    return Monitor(**{"method": "rolling", **settings})


def teach(monitor, rows, prefix="t"):
    """Predict and label each (output fields, label) in turn."""
    for i, (output, label) in enumerate(rows):
        monitor.predict_one(f"{prefix}{i}", **output)
        monitor.learn_one(f"{prefix}{i}", label)
    return monitor


def residuals(values, **more):
    return [({"prediction": 0, **more}, value) for value in values]


def tolerance(alpha, *sizes):
    """Four standard errors of a coverage that rests on independent samples of these sizes."""
    return 4 * math.sqrt(alpha * (1 - alpha) * sum(1 / n for n in sizes))


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


def twins():
    """Two ids whose hashes agree in the bits that the indexes keep."""
    seen, count = {}, 0
    while (first := seen.setdefault(code(second := f"{count * 2654435761:x}"), second)) == second:
        count += 1
    return first, second

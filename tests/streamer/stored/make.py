"""Write a sample of the present format, with what this release then does with some further events.

The sample has a model of each kind, learned where it can be, pending and corrected labels, checkpoints, and commits
that are still briefs. It is both a state topic and a pickled monitor.
"""

import base64
import gzip
import json
import pickle

import numpy as np

from qhat import Monitor
from qhat.store import blocks
from qhat_core.state.parts import VERSION
from tests.core.tasks import TASKS, events
from tests.helpers import Clock
from tests.streamer.test_store import SAMPLES, Stored

MORE = {
    "lac": {"context": ["device"], "levels": [0.5], "max_error": 0.2},
    "residual": {"context": ["device"], "levels": [0.5], "cap": 1000},
}
OTHERS = {
    "by class": ("lac", {"by": "class", "p_values": True}),
    "by group": ("residual", {"by": "group"}),
    "fixed": ("residual", {"method": "fixed", "window": 200}),
    "rolling": ("lac", {"method": "rolling", "window": 200, "fit_temperature": True}),
    "silence": ("lac", {"default_label": "0", "max_wait": 9000}),
}
START, PACE = 1.8e9, 60.0  # seconds


def kinds():
    for name, task in TASKS.items():
        plain = task.settings if name not in ("lac", "residual", "scaled", "cqr") else {}
        yield name, name, plain | MORE.get(name, {})
    yield from ((name, task, settings) for name, (task, settings) in OTHERS.items())


def stream(task, count):
    """Labels come 40 predictions late. One in ten never comes, and one in twenty is wrong at first."""
    drawn = json.loads(
        json.dumps(list(events(task, np.random.default_rng(0), count, delay=40)), default=np.ndarray.tolist)
    )
    found, last = [], None
    for event in drawn:
        number = int(event["id"])
        if "label" not in event:
            found.append(event | {"group": f"g{number % 3}", "context device": f"d{number % 2}"})
        elif number % 10:
            found += [event | {"label": last}] * (number % 20 == 7) + [event]
            last = event["label"]
    return [event | {"at": START + PACE * step} for step, event in enumerate(found)]


def totals(report):
    counts, coverage = report.totals, report.totals.coverage
    return {
        "predictions": counts.predictions,
        "labels": coverage.labels,
        "misses": coverage.misses,
        "pending": counts.pending,
        "corrected": counts.corrected_labels,
        "window": report.window,
        "threshold": report.threshold,
        "learned": report.learned,
    }


def call(monitor, event):
    """Give an event to a monitor whose clock is the tests'."""
    fields = {key.removeprefix("context "): value for key, value in event.items()}
    monitor._clock.now = fields.pop("at")
    return monitor.learn_one(**fields) if "label" in fields else monitor.predict_one(**fields).to_dict()


def sample(task, settings):
    settings = {"max_settled": 150, **settings}
    every = stream(task, 1100)
    past, later = every[:-500], every[-500:]
    stored, monitor, issued = Stored(**settings), Monitor(clock=Clock(), **settings), []
    for low, high in [(0, 100), (100, -60), (-60, -40), (-40, -20), (-20, None)]:
        issued += stored.feed(past[low:high])
        if high == 100:
            stored.command("set-alpha", alpha=0.2)
        stored.commit()
        if high == -60:
            stored = Stored(stored.topic, **settings)  # whose first commit is a block
            stored.commit()
    assert isinstance(blocks.read_block(blocks.read_piece([*stored.topic.values()][-1]).data), blocks.Brief)
    for step, event in enumerate(past, 1):
        call(monitor, event)
        if step == 100:
            monitor.command("set-alpha", alpha=0.2)
    records = [base64.b64encode(value).decode() for value in stored.topic.values()]
    pickled, before = base64.b64encode(pickle.dumps(monitor)).decode(), totals(stored.reports()["default"])
    (undone,) = monitor.command("undo", to=past[-1]["at"], dry_run=True)
    return {
        "settings": settings,
        "records": records,
        "pickle": pickled,
        "repeats": [event for event in past if "label" not in event][-60:],
        "issued": issued[-60:],
        "before": before,
        "undone": undone.after,
        "events": later,
        "answers": stored.feed(later),
        "after": totals(stored.reports()["default"]),
    }


def main():
    path = SAMPLES / f"format-{VERSION}-kinds.json.gz"
    if path.exists():
        raise SystemExit(f"{path.name} exists. A change to the format needs a new version.")
    samples = {name: sample(task, settings) for name, task, settings in kinds()}
    path.write_bytes(gzip.compress(json.dumps(samples).encode(), mtime=0))


if __name__ == "__main__":
    main()

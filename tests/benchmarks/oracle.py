"""Whether `rolling` and `fixed` still answer and count as a released qhat does.

Both take random events for every score, through `Monitor`, and then replay any files that are named.
"""

import json
import logging
import subprocess
import sys
import tempfile
from itertools import product, zip_longest
from pathlib import Path

import numpy as np

from qhat import Monitor, Rejected
from tests.benchmarks import peers
from tests.benchmarks.output import verdict
from tests.core.tasks import TASKS

METHODS = ("rolling", "fixed")
JOINS = ({}, {"max_wait": 400, "max_pending": 90, "max_settled": 60}, {"by": "group", "window_age": 900})
STEPS = 6000
COUNTS = ("predictions", "pending", "expired", "repeats", "corrected_labels", "unknown_labels")


def calls(task, random):
    """Ids come from a moving range, so labels are early, late, repeated and corrected, and predictions conflict."""
    drawn = {}
    for step in range(STEPS):
        id, model = step // 4 + int(random.integers(40)), str(random.choice(["a", "a", "b"]))
        output, label = task.draw(random) if random.random() < 0.1 else drawn.setdefault(id, task.draw(random))
        kind = random.random()
        if kind < 0.02:
            output = task.bad_outputs[random.integers(len(task.bad_outputs))][0]
        elif kind > 0.98:
            label = task.bad_labels[random.integers(len(task.bad_labels))]
        if kind < 0.5:
            yield "predict_one", {"id": id, "model": model, "group": "uv"[id % 2], **output}
        else:
            yield "learn_one", {"id": id, "label": label, "model": model if random.random() < 0.2 else None}


def results(task, settings, seed):
    """What each call gave, each outcome, and at last the totals."""
    found, now = [], [1.8e9]
    monitor = Monitor(clock=lambda: now[0], outcomes=found.append, window=200, **task.settings, **settings)
    for name, fields in calls(task, np.random.default_rng(seed)):
        now[0] += 1
        try:
            answer = getattr(monitor, name)(**fields)
            found.append(answer and answer.to_dict())
        except Rejected as error:
            found.append(error.reason.value)
    for totals in (monitor.report(model).totals for model in "ab"):
        found.append([totals.coverage.labels, totals.coverage.misses, *(getattr(totals, name) for name in COUNTS)])
    return [*found, repr(monitor.totals)]


def emit():
    logging.disable()
    for seed, (name, method, join) in enumerate(product(TASKS, METHODS, JOINS)):
        print(json.dumps([f"{name}, {method}, {join}", results(TASKS[name], {"method": method, **join}, seed)]))


def output(python, *arguments):
    """The release runs apart from this checkout's packages, which PYTHONPATH may name."""
    flags = [] if python == sys.executable else ["-E"]
    return subprocess.run([python, *flags, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def replayed(python, file, method):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "answers.jsonl")
        output(python, "-m", "qhat", "replay", file, "--method", method, "--delay", 100, "--out", out)
        return out.read_text().splitlines()


def differs(name, ours, theirs):
    """Print the first difference, if there is one."""
    first = next(((one, other) for one, other in zip_longest(ours, theirs) if one != other), None)
    print(f"{name}: {len(ours):,} alike" if first is None else f"{name}: {first[0]}, where the release gave {first[1]}")
    return first is not None


def compared(files):
    pythons = sys.executable, peers.command("oracle", "any")[0]
    runs = (map(json.loads, output(each, "-m", "tests.benchmarks.oracle", "--emit").splitlines()) for each in pythons)
    for (name, ours), (_, theirs) in zip(*runs, strict=True):
        yield name, ours, theirs
    for file, method in product(files, METHODS):
        yield f"{Path(file).name}, {method}", *(replayed(each, file, method) for each in pythons)


if __name__ == "__main__":
    if sys.argv[1:] == ["--emit"]:
        emit()
    else:
        verdict([name for name, ours, theirs in compared(sys.argv[1:]) if differs(name, ours, theirs)])

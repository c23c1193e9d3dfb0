"""Compiled and interpreted, qhat gives the same answers and stores the same bytes."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from qhat_core import engine
from qhat_core.catalogue import METHODS
from tests.conftest import compiled
from tests.core.tasks import TASKS, events
from tests.simulation import classifier
from tests.streamer.test_store import Stored, traffic

ROOT = Path(__file__).parent.parent


def many_classes(classes):
    probs, labels = classifier(np.random.default_rng(0), 400, classes=classes)
    return [
        e for i in range(400) for e in ({"id": i, "probs": probs[i].round(3).tolist()}, {"id": i, "label": labels[i]})
    ]


def cases():
    for name, task in TASKS.items():
        yield name, task.settings, list(events(name, np.random.default_rng(0), 700, delay=9))
    for method in METHODS:
        yield method, {"method": method, "max_wait": 900, "max_settled": 300, "window_age": 2000}, traffic(4000)
    for classes in (17, 150):
        yield f"{classes} classes", {}, many_classes(classes)


def results(path):
    run = subprocess.run(
        [sys.executable, "-m", __name__],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    return run.stdout.splitlines()


def test_both_builds_agree():
    quick, plain = results(str(compiled())), results(f"{ROOT}/core{os.pathsep}{ROOT}/streamer")
    assert (quick[0], plain[0]) == (".so", ".py")
    assert quick[1:] == plain[1:]
    assert len(quick) > len(TASKS)


if __name__ == "__main__":
    print(Path(engine.__file__).suffix)
    for name, settings, stream in cases():
        stored = Stored(**settings)
        answers = stored.feed(stream)
        stored.commit()
        print(name, *(hashlib.sha256(repr(each).encode()).hexdigest() for each in (answers, stored.topic)))

"""Real drifting streams, from a folder of tables in the form that `qhat replay` reads."""

from pathlib import Path

import numpy as np

from qhat.files import Source
from qhat.settings.loading import Settings


class Stream:
    def __init__(self, path):
        self.name = path.name.split(".")[0]
        with Source(str(path), Settings({})) as source:
            self.events = [pair.prediction | pair.label for _, pair in source.rows()]
        self.probs = (
            np.array([list(event["probs"].values()) for event in self.events]) if "probs" in self.events[0] else None
        )
        if self.probs is None:
            self.scores = np.array([abs(event["label"] - event["prediction"]) for event in self.events])
        else:
            self.scores = np.array([1 - event["probs"][event["label"]] for event in self.events])

    def sizes(self, thresholds):
        return 2 * thresholds if self.probs is None else (1 - self.probs <= thresholds[:, None]).sum(axis=1)

    def reverse(self):
        self.events, self.scores = self.events[::-1], self.scores[::-1]
        self.probs = None if self.probs is None else self.probs[::-1]


def load(folder):
    streams = [Stream(path) for path in sorted(Path(folder).glob("*.csv.gz"))]
    if not streams:
        raise SystemExit(f"no *.csv.gz streams in {folder}")
    return streams

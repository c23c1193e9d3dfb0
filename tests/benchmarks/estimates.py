"""The estimated accuracy or mean error of each 1,000 predictions, beside NannyML's CBPE and DLE.

Usage: python -m tests.benchmarks.estimates STREAMS
NannyML's reference is every label that has come by the end of the first third, which is also where scoring starts.
"""

import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from qhat import Monitor
from tests.benchmarks import peers
from tests.benchmarks.output import table, verdict
from tests.helpers import Clock

CHUNK = 1000


def compare(path):
    frame = pd.read_csv(path)
    classes = [name[2:] for name in frame if name.startswith("p_")]
    outputs = frame[[f"p_{name}" for name in classes] or "prediction"].to_numpy()
    labels = frame["label"].map(classes.index).to_numpy() if classes else frame["label"].to_numpy()
    times, groups = frame["prediction_time"].to_numpy(), pd.factorize(frame.get("group", 0 * frame.index))[0]
    order = np.argsort(frame["label_time"].to_numpy(), kind="stable")
    arrived = np.searchsorted(frame["label_time"].to_numpy()[order], times)
    first = max(len(frame) // 3, np.searchsorted(arrived, CHUNK)) // CHUNK * CHUNK + CHUNK
    analysis = np.arange(first, len(frame) // CHUNK * CHUNK)

    monitor, ours, taken = Monitor(clock=(clock := Clock()), max_wait="1000d"), [], 0
    for i, clock.now in enumerate(times[: analysis[-1] + 1].tolist()):
        for j in order[taken : arrived[i]].tolist():
            monitor.learn_one(j, labels[j])
        monitor.predict_one(i, group=groups[i], **{"probs" if classes else "prediction": outputs[i]})
        taken = arrived[i]
        if (
            i > first and i % CHUNK == CHUNK - 1
        ):  # a mean covers whole hundreds of the predictions that have an estimate
            ours.append(monitor.report().readings["estimated_accuracy" if classes else "estimated_mean_error"])

    given, result = peers.CACHE / "estimated.npz", peers.CACHE / "estimates.npy"
    command = peers.command("nannyml", "estimators.py", given, result)
    parts = {"reference": np.sort(order[: arrived[first]]), "analysis": analysis, "size": CHUNK}
    np.savez(given, outputs=outputs, labels=labels, groups=groups, times=times, **parts)
    subprocess.run(command, check=True, capture_output=True, env={"NML_DISABLE_USAGE_LOGGING": "1"})
    true = (
        (outputs.argmax(axis=1) == labels if classes else abs(labels - outputs))[analysis]
        .reshape(-1, CHUNK)
        .mean(axis=1)
    )
    errors = [
        np.abs(estimates - true).mean() / (1 if classes else true.mean()) for estimates in (ours, np.load(result))
    ]
    return path.name.split(".")[0], "accuracy, CBPE" if classes else "mean error, DLE", *errors


def main(folder):
    logging.disable()
    rows = [compare(path) for path in sorted(Path(folder).glob("*.csv.gz"))]
    table(
        ("stream", "estimate and peer", "qhat", "NannyML"),
        [(*row[:2], f"{row[2]:.1%}", f"{row[3]:.1%}") for row in rows],
    )
    verdict([row[0] for row in rows if row[2] >= row[3]])


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Intervals on real streams with real clocks: coverage in every slice, size and interval score, beside peers.

Usage: python -m tests.benchmarks.slices STREAMS [PLOT]
Each table has prediction_time and label_time in seconds, prediction, label, and perhaps group.
"""

import csv
import gzip
import logging
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from qhat import Monitor
from tests.benchmarks import peers
from tests.benchmarks.output import table
from tests.helpers import Clock


class Timed:
    def __init__(self, name, rows):
        self.name, self.groups = name, np.unique([row.get("group", "") for row in rows], return_inverse=True)[1]
        keys = "prediction_time", "label_time", "prediction", "label"
        self.times, known, self.points, self.labels = np.array([[row[key] for key in keys] for row in rows], float).T
        self.order = np.argsort(known, kind="stable")
        self.arrived = np.searchsorted(known[self.order], self.times)  # labels before each prediction
        self.scored = slice(max(len(rows) // 5, np.searchsorted(self.arrived, 1000)), None)


def qhat(stream, **settings):
    clock, ends, taken = Clock(), [], 0
    monitor = Monitor(clock=clock, max_wait="1000d", **settings)
    for i, clock.now in enumerate(stream.times.tolist()):
        for j in stream.order[taken : stream.arrived[i]].tolist():
            monitor.learn_one(j, stream.labels[j])
        taken = stream.arrived[i]
        answer = monitor.predict_one(i, prediction=stream.points[i], group=stream.groups[i])
        ends.append(answer.interval or [stream.points[i]] * 2)
    return np.array(ends, float)


def crepes(stream):
    given, result = peers.CACHE / "timed.npz", peers.CACHE / "ends.npy"
    command = peers.command("batch", "binned.py", given, result)
    np.savez(given, points=stream.points, labels=stream.labels, order=stream.order, arrived=stream.arrived)
    subprocess.run(command, check=True)
    return np.load(result)


def cqr(stream):
    """Boosted quantiles of the residual, refitted every 2,000, and calibrated on the newest quarter of 8,000 labels."""
    inputs = np.column_stack([stream.points, stream.groups, stream.times // 3600 % 24, stream.times // 86400 % 7])
    errors, ends = stream.labels - stream.points, np.full((len(inputs), 2), np.nan)
    for low in range(stream.scored.start, len(inputs), 2000):
        known, part = stream.order[: stream.arrived[low]][-8000:], slice(low, low + 2000)
        fit, held = np.split(known, [len(known) * 3 // 4])
        boosted = (HistGradientBoostingRegressor(loss="quantile", quantile=q, max_iter=50) for q in (0.05, 0.95))
        under, over = (model.fit(inputs[fit], errors[fit]).predict(inputs) for model in boosted)
        margin = np.quantile(np.maximum(under - errors, errors - over)[held], 0.9, method="higher")
        ends[part] = stream.points[part, None] + np.column_stack([under - margin, over + margin])[part]
    return ends


METHODS = {
    "learned (default)": qhat,
    "`--score residual`": lambda stream: qhat(stream, score="residual"),
    "`--method rolling`": lambda stream: qhat(stream, method="rolling"),
    "crepes' predictive system in ten bins": crepes,
    "CQR on boosted quantiles": cqr,
}


def figures(stream, ends):
    (low, high), labels, points = ends[stream.scored].T, stream.labels[stream.scored], stream.points[stream.scored]
    covered, times = (low <= labels) & (labels <= high), stream.times[stream.scored].astype(int)
    tenths = np.searchsorted(np.quantile(points, np.arange(1, 10) / 10), points)
    kinds = tenths, stream.groups[stream.scored], times // 14400 % 6, times // 86400 % 7
    worst = min(covered[keys == key].mean() for keys in kinds for key in np.flatnonzero(np.bincount(keys) >= 300))
    loss = high - low + 20 * np.maximum(np.maximum(low - labels, labels - high), 0)
    return abs(covered.mean() - 0.9), worst, (high - low).mean(), loss.mean()


def plot(stream, answers, path):
    part, (figure, axes) = slice(-1500, -1332), plt.subplots(2, figsize=(11, 5), sharey=True, layout="constrained")
    days, labels = (stream.times[part] - stream.times[part][0]) / 86400, stream.labels[part]
    for axis, method in zip(axes, ("`--method rolling`", "learned (default)"), strict=True):
        low, high = answers[method][part].T
        missed = (labels < low) | (labels > high)
        axis.fill_between(days, low, high, alpha=0.3, label="90% interval")
        axis.plot(days[~missed], labels[~missed], "k.", markersize=4, label="label")
        axis.plot(days[missed], labels[missed], "rx", markersize=5, label="missed")
        title = f"{method.strip('`')}: {1 - missed.mean():.0%} covered, mean width {(high - low).mean():.0f}"
        axis.set(title=title, ylabel=stream.name.replace("_", " "))
    axes[1].set(xlabel="days")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)


def main(folder, picture=None):
    logging.disable()
    found = {}
    for path in sorted(Path(folder).glob("*.csv.gz")):
        with gzip.open(path, "rt") as file:
            rows = list(csv.DictReader(file))
        if "prediction" in rows[0]:
            stream = Timed(path.name.split(".")[0], rows)
            answers = {name: method(stream) for name, method in METHODS.items()}
            found[stream.name] = [figures(stream, ends) for ends in answers.values()]
            if picture and stream.name == "bike_rentals":
                plot(stream, answers, picture)
    every = np.array(list(found.values()))
    every[:, :, 2:] /= every[:, 2:3, 2:]
    means = np.column_stack([every[:, :, :2].mean(axis=0), np.exp(np.log(every[:, :, 2:]).mean(axis=0))])
    cells = [
        (name, f"{g:.3f}", f"{w:.0%}", f"{s:.2f}", f"{x:.2f}")
        for name, (g, w, s, x) in zip(METHODS, means, strict=True)
    ]
    table(("method", "gap", "worst slice", "width", "interval score"), cells)
    table(("interval score", *METHODS), [(name, *each[:, 3].round(2)) for name, each in zip(found, every, strict=True)])


if __name__ == "__main__":
    main(*sys.argv[1:])

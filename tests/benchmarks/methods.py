"""The default method beside its peers, on real streams under five patterns of label arrival.

Usage: python -m tests.benchmarks.methods STREAMS
"""

import hashlib
import math
import subprocess
import sys
from collections import defaultdict

import numpy as np

from qhat import Monitor
from qhat_core.calibrators.window import Window
from tests.benchmarks import peers, streams
from tests.benchmarks.output import table
from tests.simulation import local_error, thresholds

ALPHA, WARM = 0.1, 1000


def patterns(n):
    turns, random = np.arange(n), np.random.RandomState(0)
    labelled = random.rand(n) < 0.3
    found = {
        "at once": turns,
        "100 late": turns + 100,
        "1,000 late": turns + 1000,
        "scattered": np.where(labelled, turns + (300 * random.lognormal(size=n)).astype(int), n),
        "bursts of 2,000": turns - turns % 2000 + 1999,
    }
    return {name: np.where(turns < WARM, turns, due) for name, due in found.items()}


def aci(scores, due):
    """Gibbs and Candes 2021, with their step of 0.005, over a window of 1,000."""
    window, alpha, offered, arriving = Window(1000), ALPHA, [], defaultdict(list)
    for turn in range(len(scores)):
        rank = math.ceil((window.length + 1) * (1 - alpha))
        offered.append(window.kth(rank) if rank > 0 else 0.0)
        arriving[due[turn]].append(turn)
        for labelled in arriving.pop(turn, ()):
            alpha += 0.005 * (ALPHA - (scores[labelled] > offered[labelled]))
            window.add(scores[labelled])
    return np.array(offered)


def online_conformal(scores, due):
    """These methods see only the scores in order of arrival, so patterns with the same order share a run."""
    order = np.argsort(due, kind="stable")
    arrived = scores if (np.diff(order) > 0).all() else scores[order[due[order] < len(scores)]]
    result = peers.CACHE / f"online-{hashlib.sha256(arrived.tobytes()).hexdigest()[:16]}.npz"
    if not result.exists():
        command = peers.command("online", "online_thresholds.py", peers.CACHE / "scores.npy", result)
        np.save(peers.CACHE / "scores.npy", arrived)
        subprocess.run(command, check=True)
    known = np.searchsorted(due[order], np.arange(len(scores)))
    return {name: after[known] for name, after in np.load(result).items()}


def learned(stream, due):
    """Whether each default answer held its label, and its size."""
    monitor, arriving, covered, sizes = Monitor(clock=lambda: 0), defaultdict(list), [], []
    for turn, event in enumerate(stream.events):
        field, label = "prediction" if stream.probs is None else "probs", event["label"]
        region = monitor.predict_one(turn, **{field: event[field]}).region or []
        low, high = np.array(region or [math.nan] * 2, float) if stream.probs is None else (0, len(region))
        covered.append(low <= label <= high if stream.probs is None else label in region)
        sizes.append(high - low if region else 0)
        arriving[due[turn]].append(turn)
        for labelled in arriving.pop(turn, ()):
            monitor.learn_one(labelled, stream.events[labelled]["label"])
    return np.array(covered[WARM:]), np.mean(sizes[WARM:])


def measure(all_streams, with_peers):
    """By method and pattern: coverage gap, local error and size against the rolling window's, share unbounded."""
    rows = defaultdict(lambda: defaultdict(list))
    for stream in all_streams:
        for pattern, due in patterns(len(stream.scores)).items():
            offers = {method: thresholds(stream.scores, due, method=method) for method in ("adaptive", "rolling")}
            if with_peers:
                offers["fixed"] = thresholds(stream.scores, due, method="fixed")
                offers |= {"ACI": aci(stream.scores.tolist(), due.tolist()), **online_conformal(stream.scores, due)}
            covered, size = learned(stream, due.tolist())
            found = {"learned": (abs(covered.mean() - 1 + ALPHA), local_error(covered, ALPHA), size, 0)}
            for method, offered in offers.items():
                covered, bounded = (stream.scores <= offered)[WARM:], np.isfinite(offered[WARM:])
                size = stream.sizes(offered)[WARM:][bounded].mean()
                found[method] = abs(covered.mean() - 1 + ALPHA), local_error(covered, ALPHA), size, 1 - bounded.mean()
            for method, (gap, local, size, unbounded) in found.items():
                rows[method][pattern].append((gap, local / found["rolling"][1], size / found["rolling"][2], unbounded))
    return {method: {pattern: np.array(each) for pattern, each in by.items()} for method, by in rows.items()}


def geometric(values):
    return np.exp(np.log(values).mean())


def cell(figures):
    gap, local, size, unbounded = figures.T
    last = f"{unbounded.mean():.1%} unbounded" if unbounded.any() else f"{geometric(size):.2f}"
    return f"{gap.mean():.4f}, {geometric(local):.2f}, {last}"


def main(folder):
    all_streams = streams.load(folder)
    results = measure(all_streams, with_peers=True)
    rows = [(method, *map(cell, by_pattern.values())) for method, by_pattern in results.items()]
    for stream in all_streams:
        stream.reverse()
    rows.append(("learned, streams run backwards", *map(cell, measure(all_streams, False)["learned"].values())))
    table(("method", *results["adaptive"]), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])

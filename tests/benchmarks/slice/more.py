"""`score.py`, and the situations that need only batches, on the same kernels."""

import sys
from slice import *
import score
from qhat_core.config import ModelConfig


def product(s, after, alpha, command):
    n = len(after)
    order = np.array([e for i, late in enumerate(after) for e in (i, *(n + j for j in late))])
    labels = np.array([s.classes.index(each) for each in s.labels] if s.classes else s.labels)
    found = replay(ModelConfig(float(alpha)), 0, 0, s.outputs, 0, labels, order)
    print(f"  learned {replay.learned:.2f}", end="")
    if s.classes:
        return found[np.arange(n), labels], found.sum(axis=1)
    return (found[:, 0] <= labels) & (labels <= found[:, 1]), np.maximum(found[:, 1] - found[:, 0], 0)


def nights(outputs, labels, size, groups=0):
    turns = np.arange(len(labels))
    return replay(
        ModelConfig(), 1.7e9, groups, outputs, 0, labels, np.argsort(np.r_[turns, turns] // size, kind="stable")
    )


r = np.random.default_rng(0)
p = -np.sort(-r.beta(1, 3, (5, 20_000))).ravel()
y = (r.random(len(p)) < p).astype(int)
print("riskiest first", nights(np.c_[1 - p, p], y, 20_000)[np.arange(len(y)), y].reshape(5, -1).mean(axis=1)[1:])


def sales(means, days, groups=0):
    sold = r.poisson(means * r.gamma(4, 0.25, (days, len(means)))).ravel()
    found = nights(np.tile(means, days), sold, len(means), groups)
    return ((found[:, 0] <= sold) & (sold <= found[:, 1])).reshape(days, -1)[1:], np.diff(found)[len(means) :].mean()


means = r.lognormal(2, 1.5, 20_000)
print(
    "by sales",
    [
        (hit.mean().round(3), width.round(1))
        for hit, width in (sales(m, 5) for m in (means, np.sort(means), np.sort(means)[::-1]))
    ],
)
means = r.lognormal(1, 1.8, 1000)
print("largest tenth", sales(means, 40, np.tile(np.arange(1000), 40))[0][5:, np.argsort(means)[-100:]].mean())
n = 60_000
guess, start = r.uniform(20, 40, n), np.arange(n) / 100
took = guess * r.lognormal(0, 0.3, n)
found = replay(ModelConfig(), 1.7e9, 0, guess, 0, took, np.argsort(np.r_[start, start + took], kind="stable"))
print("slow deliveries", ((found[:, 0] <= took) & (took <= found[:, 1]))[10_000:].mean())
score.product = product
score.main()

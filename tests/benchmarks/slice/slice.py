"""Time the model's kernels, and score them on the measuring scripts' streams: SHARED=FOLDER python slice.py [SEED...]"""

import sys, time, os
from pathlib import Path

sys.dont_write_bytecode = True
SHARED = Path(os.environ["SHARED"])
sys.path.append(str(SHARED))
import numpy as np, gauntlet, score_timed
from qhat_core.config import ModelConfig
from qhat_core.learning import sets
from qhat_core.learning.learner import ANSWER, NUMBER
from qhat_core.model import MODEL, issue, judge, new_model
from qhat_core.storage.serializer import dump, load
from qhat_core.tables import State, at, entry, rows_at

I8 = np.dtype("i8")


@entry
def advance(address: int, order: int, count: int, blocks: int, size: int, n: int) -> None:
    model = at(address, MODEL)
    for event in rows_at(order, count, I8):
        answer = at(blocks + size * (event if event < n else event - n), ANSWER)
        if event < n:
            issue(model, answer)
        else:
            judge(model, answer, answer.setting.time)


def replay(config, asked, groups, outputs, band, labels, order, restart=False):
    n, k = len(labels), outputs.shape[1] if outputs.ndim == 2 else 0
    spans = {"number": (NUMBER, int(not k)), "offered": (sets.OFFERED, k), "notes": (sets.NOTE, k * (k <= sets.FEW))}
    block = np.dtype([("head", ANSWER), *((name, kind, (count,)) for name, (kind, count) in spans.items())], align=True)
    a = np.zeros(n, block)
    head = a["head"]
    state = new_model(config)
    for name, (_, count) in spans.items():
        head[name]["start"], head[name]["length"] = block.fields[name][1] - ANSWER.itemsize, count
    head["size"], head["label"], head["setting"]["time"], head["setting"]["group"] = (
        block.itemsize,
        labels,
        asked,
        groups,
    )
    head["setting"]["signal"] = outputs.max(axis=1) if k else outputs
    if k:
        a["offered"]["probability"] = outputs
    else:
        a["number"]["fit"]["middle"][:, 0], a["number"]["fit"]["band"][:, 0] = outputs, band
    began = time.process_time()
    for part in np.array_split(order, 20 if restart else 1):
        advance(state.address, part.ctypes.data, len(part), a.ctypes.data, block.itemsize, n)
        if restart:
            stored, state = dump(state.row), State(MODEL)
            load(state.row, stored)
    replay.seconds, replay.learned, replay.state = (
        time.process_time() - began,
        head["is_learned"][n // 4 :].mean(),
        state,
    )
    if k:
        return np.where(head["is_learned"][:, None], a["offered"]["is_learned"], a["offered"]["is_plain"])
    sent = np.where(head["is_learned"], a["number"]["learned"][:, 0], a["number"]["plain"][:, 0])
    return np.column_stack([sent["low"], sent["high"]])


def timed(s):
    found = replay(
        ModelConfig(), s.asked, s.groups, s.outputs, 0, s.labels, np.argsort(np.r_[s.asked, s.known], kind="stable")
    )
    print(f"  learned {replay.learned:.2f}", end="")
    return found


def in_gauntlet(s):
    turns = np.arange(len(s.labels))
    order = np.argsort(np.r_[turns, np.searchsorted(s.arrived, turns, side="right") - 0.5], kind="stable")
    if "probs" in s.fields:
        outputs, band = s.fields["probs"], 0
    else:
        low, high = (s.fields.get(end, s.fields.get("prediction")) for end in ("lower", "upper"))
        outputs, band = (low + high) / 2, (high - low) / 2
    found = replay(ModelConfig(s.alpha), s.asked, s.fields["group"], outputs, band, s.labels, order)
    s.traits["learned"] = round(float(replay.learned), 2)
    return found, 0


if __name__ == "__main__":
    r, n = np.random.default_rng(0), 200_000
    x = r.normal(size=n)
    y = x + r.normal(size=n)
    turns = np.arange(n)
    p = r.dirichlet([0.25] * 10, n)
    c = (r.random((n, 1)) > p.cumsum(axis=1)[:, :-1]).sum(axis=1)
    single = np.argsort(np.r_[turns, turns], kind="stable")
    batch = np.argsort(np.r_[turns, turns] // 1000, kind="stable")

    def go(config, order, data=(x, y), **more):
        return replay(config, 1.7e9 + turns, 0, data[0], 0, data[1], order, **more)

    ends = go(ModelConfig(method="rolling"), single)
    print(f"compiled in {replay.seconds:.1f} s")
    assert all(
        ends[i, 1] == x[i] + np.sort(abs(y - x)[max(0, i - 1000) : i])[-(-(min(i, 1000) + 1) * 9 // 10) - 1]
        for i in range(9, n, 37)
    )
    for data in (x, y), (p, c):
        assert (go(ModelConfig(), batch, data) == go(ModelConfig(), batch, data, restart=True)).all()
        for name, config in (
            ("rolling", ModelConfig(method="rolling", window=10_000)),
            ("adaptive", ModelConfig(score="lac")),
            ("learned", ModelConfig()),
        ):
            print(
                name,
                data[0].ndim,
                [f"{(go(config, order, data), replay.seconds / n * 1e6)[1]:.2f} us" for order in (single, batch)],
            )
    score_timed.table(list(map(score_timed.load, sorted(SHARED.glob("timed/*.csv.gz")))), timed)
    for first in map(int, sys.argv[1:]):
        gauntlet.run(range(first, first + 150), in_gauntlet)

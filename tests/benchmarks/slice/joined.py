"""The join and the model behind `predict_many`, beside the installed qhat: alike under random events, and how fast.

Run it from another folder's qhat with `--release`, which prints what is compared.
"""

import json, math, os, subprocess, sys, time
import numpy as np

SETTINGS = [{}, {"max_wait": 300, "max_pending": 40, "max_settled": 25}, {"max_wait": 60}]
random = np.random.default_rng(0)
X = random.normal(size=200_000)
Y = X + random.normal(size=len(X))
IDS = [f"order-{i}" for i in range(len(X))]
P = random.dirichlet([0.25] * 10, len(X))
C = (random.random((len(X), 1)) > P.cumsum(axis=1)[:, :-1]).sum(axis=1)


def calls(seed):
    r = np.random.default_rng(seed)
    for step in range(20_000):
        id, other = step // 5 + int(r.integers(30)), r.random() < 0.2
        if r.random() < 0.5:
            yield str(id), False, int(r.integers(3)), float(id % 7 + (r.random() < 0.05))
        else:
            yield (
                str(id),
                True,
                int(r.integers(3)) if r.random() < 0.3 else -1,
                float(np.round(Y[id + other * r.integers(3)], 3)),
            )


def rates(new):
    found = {}
    for name, settings, field, outputs, labels in [
        (f"{kind}, {method}", {"method": method}, field, outputs, labels)
        for kind, field, outputs, labels in (("numbers", "prediction", X, Y), ("sets", "probs", P, C))
        for method in ("rolling", "adaptive")
    ]:
        monitor, began = new(**settings), time.process_time()
        for at in (slice(low, low + 1000) for low in range(0, len(X), 1000)):
            monitor.predict_many(IDS[at], **{field: outputs[at]})
            monitor.learn_many(IDS[at], labels[at])
        found[name] = len(X) / (time.process_time() - began)
    return found


def release():
    import logging

    logging.disable()
    from qhat import Monitor, Rejected

    found = []
    for seed, settings in enumerate(SETTINGS):
        now, answers = [1.8e9], []
        monitor = Monitor(clock=lambda: now[0], method="rolling", window=50, **settings)
        for id, is_label, model, value in calls(seed):
            now[0] += 1
            try:
                if is_label:
                    monitor.learn_one(id, value, None if model < 0 else str(model))
                else:
                    answers.append(monitor.predict_one(id, model=str(model), prediction=value).interval)
            except Rejected:
                answers.append("conflict")
        every, t = [monitor.report(str(model)).totals for model in range(3)], monitor.totals
        totals = [
            [e.pending, e.expired, e.repeats, e.coverage.labels, e.coverage.misses, e.corrected_labels] for e in every
        ]
        found.append([answers, totals, [t.early_labels, t.unmatched_labels, t.duplicate_labels]])
    print(json.dumps([found, rates(Monitor)]))


if "--release" in sys.argv:
    sys.path.pop(0)
    release()
    sys.exit()

from qhat_core.config import ModelConfig
from qhat_core.join.transitions import ANY_MODEL, EVENT, JOIN, process
from qhat_core.model import new_model
from qhat_core.tables import State, append, array, fill


class Engine:
    def __init__(self, models=1, max_wait=90 * 86400.0, max_pending=10**7, max_settled=10**5, **settings):
        self.state, self.models = State(JOIN), [new_model(ModelConfig(**settings)) for _ in range(models)]
        join = self.state.row
        join.max_wait, join.max_pending, join.max_settled = max_wait, max_pending, max_settled
        fill(join.models, [each.address for each in self.models])
        append(join.totals, models)

    def run(self, ids, **columns):
        text = np.frombuffer("\0".join(ids).encode() + b"\0", "u1")
        ends = np.flatnonzero(text == 0)
        events = np.zeros(len(ids), EVENT)
        events["id_length"] = np.diff(ends, prepend=-1) - 1
        events["id"] = text.ctypes.data + ends - events["id_length"]
        for name, column in columns.items():
            events[name] = column
        process(self.state.address, events.ctypes.data, len(events))
        return events

    def predict_many(self, ids, prediction=None, probs=None):
        if probs is None:
            return self.run(ids, time=time.time(), value=prediction)
        members, starts = np.empty(probs.shape, "u1"), np.arange(len(ids)) * probs.shape[1]
        return self.run(
            ids,
            time=time.time(),
            classes=probs.shape[1],
            probs=probs.ctypes.data + 8 * starts,
            members=members.ctypes.data + starts,
        ), members

    def learn_many(self, ids, labels):
        self.run(ids, time=time.time(), is_label=True, model=ANY_MODEL, value=labels)


began = time.process_time()
Engine().learn_many(["a"], 0)
print(f"compiled in {time.process_time() - began:.1f} s")
expected, theirs = json.loads(
    subprocess.run(
        [sys.executable, __file__, "--release"],
        env=os.environ | {"PYTHONPATH": os.environ.get("RELEASE", "")},
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
)
for seed, (settings, (answers, totals, stream)) in enumerate(zip(SETTINGS, expected)):
    ids, is_label, model, value = zip(*calls(seed))
    engine = Engine(3, method="rolling", window=50, **settings)
    join = engine.state.row
    events = engine.run(ids, time=1.8e9 + 1 + np.arange(len(ids)), is_label=is_label, model=model, value=value)
    ours = [
        "conflict" if e["refusal"] else [None if math.isinf(end) else float(end) for end in (e["low"], e["high"])]
        for e in events
        if not e["is_label"]
    ]
    rounded = [
        json.loads(json.dumps(each), parse_float=lambda text: round(float(text), 9) + 0.0) for each in (ours, answers)
    ]
    print(
        settings,
        "answers alike to 9 places:",
        rounded[0] == rounded[1],
        "totals alike:",
        list(map(list, array(join.totals).tolist())) == totals,
        [join.early_labels, join.unmatched_labels, join.duplicate_labels],
        stream,
    )
for name, rate in rates(Engine).items():
    print(f"{name}: {rate:,.0f} events a CPU-second, {rate / theirs[name]:.1f} times the release")

"""A quicker way through the commonest batches: new predictions of a plain `lac` model, and their first labels.

Arrays are checked and scored at once, and each event then updates the same counters and detectors in the same order
as it would alone. Each function says whether it could take the batch, and has changed nothing if it could not.
"""

import math
from collections.abc import Sequence
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from qhat_core import limits
from qhat_core.answer import Answer
from qhat_core.engine import Engine
from qhat_core.join import Entry, Issued, Truth
from qhat_core.model import Model
from qhat_core.totals import count_share


def _plain(model: Model) -> bool:
    config = model.config
    options = config.by or config.window_age or config.never_empty or config.p_values or config.fit_temperature
    settled = (
        len(model.recipes) == 1
        and model.frozen is None
        and model.silence is None
        and model.identity.model == model.name
    )
    return (
        model.score.name == "lac"
        and config.temperature == 1
        and settled
        and not options
        and len(model.classes.names) <= 100
    )


def _ids(given: Sequence[Any]) -> list[str] | None:
    """As text, if all are plainly valid and distinct."""
    kinds = set(map(type, given))
    ids = list(map(str, given)) if kinds in ({str}, {int}) else [""]
    return (
        ids
        if min(map(len, ids)) and max(map(len, ids)) <= limits.NAME_BYTES // 4 and len(set(ids)) == len(ids)
        else None
    )


def predict(engine: Engine, model: Model, given: Sequence[Any], probs: NDArray[Any]) -> list[Answer] | None:
    join, totals, names, ids = engine.join, model.totals, model.classes.names, _ids(given)
    if not (ids and _plain(model) and probs.dtype.kind == "f" and probs.shape == (len(ids), len(names))):
        return None
    probs = np.ascontiguousarray(probs, "<f8")
    valid = (
        names == list(model.config.classes or map(str, range(len(names))))
        and probs.min() >= 0
        and abs(probs.sum(axis=1) - 1).max() < 5e-5
    )
    if (
        not valid
        or len(join.waiting) + len(ids) > join.config.max_pending
        or any(map(join.waiting.get, ids))
        or any(map(join.settled.get, ids))
    ):
        return None
    turns = range(totals.predictions, totals.predictions + len(ids))
    qhats = list(map(model.strata.overall.offer, turns))
    if qhats[0] == math.inf:
        return None
    order = (-probs).argsort(axis=1, kind="stable")
    sizes = (1.0 - probs <= np.array(qhats)[:, None]).sum(axis=1)
    ranked = np.array(names, object)[order[:, : sizes.max()]].tolist()
    packed = np.hstack((probs.view(np.uint8).reshape(len(ids), -1), np.zeros((len(ids), 1), np.uint8)))
    outputs = packed.view(f"V{packed.shape[1]}").ravel().tolist()
    name, now, watch, append, answers = model.name, engine.now, model.watch, join.waiting.append, []
    columns = ids, turns, qhats, outputs, sizes.tolist(), ranked, probs.max(axis=1).tolist(), order[:, 0].tolist()
    for id, turn, qhat, output, size, likeliest, confidence, top in zip(*columns, strict=True):
        engine.totals.predictions += 1
        totals.count_answer(size, size == 1)
        watch.output(confidence, top, size)
        if watch.changes:
            engine.changed(model)
        join.order += 1
        append(id, Entry(join.order, now, (Issued(name, now, output, crc32(output), qhat, turn, None, size == 1),)))
        answers.append(Answer(id, name, "set", likeliest[:size], qhat, "ok", None, size == 1))
    model.last = now
    engine.changed(model)
    return answers


def learn(engine: Engine, given: Sequence[Any], labels: Sequence[Any]) -> bool:
    join, ids = engine.join, _ids(given)
    entries = [
        entry for entry in map(join.waiting.get, ids or ()) if entry and len(entry.issued) == 1 and not entry.truths
    ]
    if not ids or len(entries) < len(ids) or set(map(type, labels)) not in ({str}, {int}):
        return False
    answers = [entry.issued[0] for entry in entries]
    model = engine.models[answers[0].model]
    names, truths = model.classes.names, list(map(model.classes.index.get, map(str, labels)))
    width = 8 * len(names) + 1
    outputs = [
        each.output
        for each in answers
        if each.model == model.name
        and each.output
        and len(each.output) == width
        and not each.output[-1]
        and not (each.shape or each.group)
    ]
    if (
        not _plain(model)
        or None in truths
        or len(outputs) < len(ids)
        or model.strata.shadows
        or min(entry.time for entry in entries) + join.config.max_wait < engine.now
    ):
        return False
    probs = np.ndarray((len(ids), len(names)), "<f8", b"".join(outputs), strides=(width, 8))
    scores = (1.0 - probs[np.arange(len(ids)), np.array(truths)]).tolist()
    totals, watch, now, most, calibrate = (
        model.totals,
        model.watch,
        engine.now,
        model.config.max_series,
        model.strata.overall.learn,
    )
    for id, entry, issued, label, score in zip(ids, entries, answers, labels, scores, strict=True):
        covered, issued.output = score <= issued.qhat, None
        totals.count_label(not covered, issued.automated, now - issued.time)
        count_share(totals.classes, str(label), not covered, most)
        outcome = covered if issued.qhat != math.inf and issued.turn >= model.since else None
        calibrate(score, now, issued.turn, totals.predictions - issued.turn - 1, outcome)
        watch.label(score, outcome)
        if watch.changes:
            engine.changed(model)
        entry.truths = (Truth(None, None, now, label, True),)
        join.file(id, entry, join.waiting, now, False)
    engine.changed(model)
    return True

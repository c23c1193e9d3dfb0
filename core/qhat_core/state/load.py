"""From stored parts to an engine, whose settings may differ from those under which they were saved."""

from array import array
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from qhat_core.alarms import Watch
from qhat_core.alarms.rate import Rate
from qhat_core.calibrators import Calibrator
from qhat_core.calibrators.adaptive import Adaptive
from qhat_core.classes import Classes
from qhat_core.engine import Engine
from qhat_core.errors import Rejected, SetupError
from qhat_core.model import Model
from qhat_core.record import decode
from qhat_core.state import schema
from qhat_core.state.schema import Key
from qhat_core.strata import OVERALL, SHADOW
from qhat_core.totals import Coverage, ModelTotals
from qhat_core.window import ROW

Parts = dict[str, dict[str, dict[int, bytes]]]  # of one model: by kind, stratum and chunk


def load(engine: Engine, stored: Mapping[Key, bytes]) -> None:
    """Fill a new engine. Its tables are the caller's to fill."""
    by_model: dict[str, Parts] = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    remapped = False
    for (kind, name, stratum, chunk), value in stored.items():
        if kind == "engine":
            head = decode(value, schema.EnginePart)
            engine.now, engine.join.order, engine.totals = head.now, head.order, head.totals
            engine.renamed, remapped = head.renamed, head.mapped != engine.mapped
        else:
            by_model[name][kind][stratum][chunk] = value
    for name in sorted(by_model):
        model = _model(engine, name, by_model[name])
        engine.models[model.name] = model
        model.undecided |= remapped
        engine.touched.update((name, model.name))
        if model.name != name:
            engine.renamed[name] = model.name


def _model(engine: Engine, name: str, parts: Parts) -> Model:
    head = decode(parts["model"][""][0], schema.ModelPart)
    (names,) = parts["classes"][""].values()
    config, stored_names = engine.config_of(head.identity.model), decode(names, list[str])
    respelt = _respelt(stored_names, config.classes)
    classes = Classes([respelt.get(each, each) for each in stored_names])
    commanded = config
    if config.alpha == head.configured_alpha:
        with suppress(SetupError):  # a window that was shortened since may be too short for it
            commanded = replace(config, alpha=head.alpha)
    try:
        model = Model(head.identity, commanded, head.natural, classes, head.tuning)
    except Rejected as error:
        raise SetupError(f"the settings do not suit the stored model {name!r}: {error}") from None
    totals = decode(parts["totals"][""][0], ModelTotals)
    totals.classes = {respelt.get(key, key): share for key, share in totals.classes.items()}
    watch = decode(parts["watch"][""][0], schema.WatchPart)
    model.watch.alarms, model.last, model.seeded = watch.alarms, head.last, head.seeded
    model.configured_alpha, model.frozen = config.alpha, head.frozen
    model.undecided, model.clocks = head.undecided, head.clocks or {}
    if model.resume(totals, head.recipes):
        same_alpha, model.commanded = head.alpha == model.config.alpha, head.commanded
        model.since = head.since if same_alpha and head.by == config.by else totals.predictions
        _watch(model.watch, watch, parts, same_alpha)
        for stratum in parts["calibrator"]:
            own = stratum.removeprefix(SHADOW)
            kind, _, key = own.partition(":")
            if kind in (OVERALL, config.by) and (own == stratum or config.method == "fixed"):
                shadow, own = own != stratum, f"class:{respelt.get(key, key)}" if kind == "class" else own
                calibrator = model.strata.get(own)
                _calibrator(model.strata.shadows[own] if shadow else calibrator, parts, stratum, same_alpha)
                if not shadow:
                    calibrator.recall(model.clock(own))
    return model


def _respelt(stored: list[str], listed: tuple[str, ...]) -> dict[str, str]:
    """A stored class that the settings now spell otherwise, as 1.0 and 1, is the same class."""
    known, now = Classes(stored), set(listed)
    found = {name: known.find(name) for name in listed if name not in known.index}
    return {stored[number]: name for name, number in found.items() if number is not None and stored[number] not in now}


def _watch(watch: Watch, part: schema.WatchPart, parts: Parts, same_alpha: bool) -> None:
    if same_alpha:
        watch.misses.sums, watch.misses.hits = array("d", part.misses.sums), part.misses.hits
        watch.sizes, watch.threshold = part.sizes, part.threshold
        watch.covered = Rate(decode(parts["reference"][""][0], Coverage), part.width)
    for detector in schema.SHIFTS:
        shift, stored = getattr(watch, detector), decode(parts["shift"][detector][0], schema.ShiftPart)
        shift.growing, shift.seen, shift.evidence = stored.growing, stored.seen, stored.evidence
        _arrays(shift, stored.arrays)
        for value in part.blocks[detector]:
            shift.add(value)


def _arrays(owner: object, stored: Mapping[str, Any]) -> None:
    for name, values in stored.items():
        setattr(owner, name, np.array(values, float, ndmin=getattr(owner, name).ndim).data)


def _calibrator(calibrator: Calibrator, parts: Parts, stratum: str, same_alpha: bool) -> None:
    part = decode(parts["calibrator"][stratum][0], schema.CalibratorPart)
    config, window = calibrator.config, calibrator.window
    same_window = (part.method, part.configured) == (config.method, config.capacity)
    if same_window and calibrator.level.rank(part.capacity) <= part.capacity:
        window.capacity = part.capacity
    rows = np.frombuffer(b"".join(chunk for _, chunk in sorted(parts["scores"][stratum].items())), ROW)
    window.extend(rows[len(rows) - part.length :])
    window.added = part.added
    if not isinstance(calibrator, Adaptive):
        return
    if same_window and same_alpha and part.feedback:
        calibrator.feedback = part.feedback
        pool, stored = calibrator.pool, decode(parts["pool"][stratum][0], schema.PoolPart)
        pool.blocks, pool.swing, pool.variance, pool.unrest = (
            stored.blocks,
            stored.swing,
            stored.variance,
            stored.unrest,
        )
        _arrays(pool, stored.arrays)
    elif part.feedback:
        calibrator.feedback.delay = calibrator.feedback.block_delay = part.feedback.delay

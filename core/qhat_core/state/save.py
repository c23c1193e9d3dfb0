"""From the engine to its parts."""

from collections.abc import Collection, Iterator

import numpy as np

from qhat_core.calibrators import Calibrator
from qhat_core.calibrators.adaptive import Adaptive
from qhat_core.engine import Engine
from qhat_core.model import Model
from qhat_core.record import encode
from qhat_core.state import schema
from qhat_core.state.schema import CHUNK, Key
from qhat_core.window import Window

Change = tuple[Key, bytes | None]


class Saver:
    """Keeps `parts` equal to the engine's state, and tells what it had to change."""

    def __init__(self, parts: dict[Key, bytes]) -> None:
        self.parts = parts
        self.size = sum(map(len, parts.values()))
        self._keys: dict[str, set[Key]] = {}  # by model
        for key in parts:
            self._keys.setdefault(key[1], set()).add(key)
        self._saved: dict[str, dict[str, tuple[Window, int, int]]] = {}  # by model and stratum: window, first, added

    def changes(self, engine: Engine, models: Collection[str]) -> dict[Key, bytes | None]:
        """The parts that differ from the last call, given the models that have changed. None deletes a part."""
        found: list[Change] = [
            (
                ("engine", "", "", 0),
                encode(schema.EnginePart(engine.now, engine.join.order, engine.totals, engine.mapped, engine.renamed)),
            )
        ]
        for name in models:
            model, saved = engine.models.get(name), self._saved.get(name)
            if model is None or saved is None or not self._same_windows(model, saved):
                found += [(key, None) for key in self._keys.pop(name, ())]
                self._saved.pop(name, None)
            if model is not None:
                found += self._of_model(model, self._saved.setdefault(name, {}))
        changes = {}
        for key, value in dict(found).items():
            old = self.parts.pop(key, None)
            self.size += len(value or b"") - len(old or b"")
            if value is not None:
                self.parts[key] = value
                self._keys.setdefault(key[1], set()).add(key)
            elif key[1] in self._keys:
                self._keys[key[1]].discard(key)
            if value != old:
                changes[key] = value
        return changes

    @staticmethod
    def _same_windows(model: Model, saved: dict[str, tuple[Window, int, int]]) -> bool:
        now = model.strata.stored()
        return all(stratum in now and now[stratum].window is window for stratum, (window, _, _) in saved.items())

    def _of_model(self, model: Model, saved: dict[str, tuple[Window, int, int]]) -> Iterator[Change]:
        name, watch = model.name, model.watch
        yield (
            ("model", name, "", 0),
            encode(
                schema.ModelPart(
                    model.identity,
                    model.natural,
                    model.recipes,
                    model.config.alpha,
                    model.configured_alpha,
                    model.frozen,
                    model.config.by,
                    model.since,
                    model.tuning,
                    model.last,
                    model.seeded,
                    model.commanded,
                    model.undecided,
                    model.clocks,
                )
            ),
        )
        yield ("totals", name, "", 0), encode(model.totals)
        known = self.parts.get(("classes", name, "", len(model.classes.names))) if saved else None
        if known is None:  # the key holds the count, so a long list is encoded only when it has grown
            yield from ((key, None) for key in self._keys.get(name, ()) if key[0] == "classes")
            yield ("classes", name, "", len(model.classes.names)), encode(model.classes.names)
        shifts = {detector: getattr(watch, detector) for detector in schema.SHIFTS}
        yield ("reference", name, "", 0), encode(watch.covered.outcomes)
        misses = schema.MissesPart(list(watch.misses.sums), watch.misses.hits)
        blocks = {detector: shift.values for detector, shift in shifts.items()}
        yield (
            ("watch", name, "", 0),
            encode(schema.WatchPart(watch.alarms, misses, watch.sizes, watch.threshold, watch.covered.width, blocks)),
        )
        for detector, shift in shifts.items():
            arrays = {array: np.asarray(getattr(shift, array)).tolist() for array in schema.SHIFT_ARRAYS}
            yield (
                ("shift", name, detector, 0),
                encode(schema.ShiftPart(shift.growing, shift.seen, shift.evidence, arrays)),
            )
        for stratum, calibrator in model.strata.stored().items():
            window = calibrator.window
            now = window, window.added - len(window), window.added
            if saved.get(stratum) != now:
                yield from _of_calibrator(name, stratum, calibrator)
                yield from _of_scores(name, stratum, window, *saved.get(stratum, (window, now[1], now[1]))[1:])
                saved[stratum] = now


def _of_calibrator(name: str, stratum: str, calibrator: Calibrator) -> Iterator[Change]:
    window, config, feedback = calibrator.window, calibrator.config, None
    if isinstance(calibrator, Adaptive):
        feedback, pool = calibrator.feedback, calibrator.pool
        arrays = {array: np.asarray(getattr(pool, array)).tolist() for array in schema.POOL_ARRAYS}
        yield (
            ("pool", name, stratum, 0),
            encode(schema.PoolPart(pool.blocks, pool.swing, pool.variance, pool.unrest, arrays)),
        )
    part = schema.CalibratorPart(config.method, config.capacity, window.capacity, window.added, len(window), feedback)
    yield ("calibrator", name, stratum, 0), encode(part)


def _of_scores(name: str, stratum: str, window: Window, saved_first: int, saved_end: int) -> Iterator[Change]:
    """Score number i is in chunk i // CHUNK. A chunk is rewritten while it fills, and deleted once it has left."""
    first, end = window.added - len(window), window.added
    for chunk in range(saved_first // CHUNK, min(first // CHUNK, saved_end // CHUNK + 1)):
        yield ("scores", name, stratum, chunk), None
    start = max(first, saved_end // CHUNK * CHUNK)
    rows = window.rows(start - first)
    for chunk in range(start // CHUNK, -(-end // CHUNK)):
        yield (
            ("scores", name, stratum, chunk),
            rows[max(0, chunk * CHUNK - start) : (chunk + 1) * CHUNK - start].tobytes(),
        )

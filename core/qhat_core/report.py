"""A frozen view of a model, for metrics, summaries and pages."""

import copy
import math

from msgspec import Struct

from qhat_core.alarms import Alarm
from qhat_core.model import Model
from qhat_core.totals import ModelTotals


class Report(Struct, frozen=True):
    model: str
    score: str
    method: str
    discrete: bool  # whether sizes are counts
    target: float
    threshold: float | None  # None while warming up
    window: int
    capacity: int
    totals: ModelTotals
    alarms: dict[str, Alarm]
    drift: dict[str, float | None]  # by kind of alarm: how far things have moved, as a difference of shares
    reference_threshold: float | None
    reference_coverage: float | None  # what that threshold would be covering now
    size_ratio: float | None  # the recent mean size over the reference period's


def _bounded(threshold: float) -> float | None:
    return None if threshold == math.inf else threshold


def report(model: Model) -> Report:
    calibrator, watch = model.overall, model.watch
    lately = model.totals.coverage.lately
    shortfall = None if lately is None else max(0.0, 1 - model.config.alpha - lately)
    return Report(
        model=model.name,
        score=model.score.name,
        method=model.config.method,
        discrete=model.score.discrete,
        target=round(1 - model.config.alpha, 12),
        threshold=_bounded(calibrator.offer(model.totals.predictions)),
        window=len(calibrator.window),
        capacity=calibrator.window.capacity,
        totals=copy.deepcopy(model.totals),
        alarms=copy.deepcopy(watch.alarms),
        drift={"coverage_drop": shortfall, **watch.distances()},
        reference_threshold=_bounded(watch.threshold),
        reference_coverage=watch.covered.mean,
        size_ratio=watch.sizes.ratio,
    )

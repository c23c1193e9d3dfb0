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


def report(model: Model) -> Report:
    calibrator = model.calibrator
    return Report(
        model=model.name,
        score=model.score.name,
        method=model.config.method,
        discrete=model.score.discrete,
        target=round(1 - model.config.alpha, 12),
        threshold=None if calibrator.threshold == math.inf else calibrator.threshold,
        window=len(calibrator.window),
        capacity=calibrator.window.capacity,
        totals=copy.deepcopy(model.totals),
        alarms=copy.deepcopy(model.watch.alarms),
    )

"""A frozen view of a model, for metrics, summaries and pages."""

import math
from copy import copy

from msgspec import Struct

from qhat_core.alarms import Alarm
from qhat_core.model import Model
from qhat_core.totals import ModelTotals


class Report(Struct, frozen=True):
    model: str
    score: str
    method: str
    classifier: bool  # whether each event has one true class
    by: str | None
    target: float
    threshold: float | None  # None while warming up, and while the level is out of reach
    unreachable: bool
    frozen: bool
    thresholds: dict[str, float | None]  # of each class or group, with `by`
    temperature: float | None
    window: int
    capacity: int
    totals: ModelTotals
    alarms: dict[str, Alarm]
    drift: dict[str, float | None]  # by kind of alarm: how far things have moved, as a difference of shares
    reference_threshold: float | None
    reference_coverage: float | None  # what that threshold would be covering now
    reference_lately: float | None  # and what it would have covered of the last 1,000 labels
    size: float | None  # the recent mean of bounded answers
    size_ratio: float | None  # the recent mean size over the reference period's


def report(model: Model) -> Report:
    overall, watch, totals, ceiling = model.strata.overall, model.watch, model.totals, model.score.ceiling
    classifier = model.score.classifier
    lately = totals.coverage.lately
    shortfall = None if lately is None else max(0.0, 1 - model.config.alpha - lately)
    unreachable = ceiling != math.inf and ceiling < model.conformal_threshold() < math.inf

    def shown(threshold: float) -> float | None:
        return None if threshold == math.inf or unreachable else min(threshold, ceiling)

    return Report(
        model=model.name,
        score=model.score.name,
        method=model.config.method,
        classifier=classifier,
        by=model.config.by,
        target=round(1 - model.config.alpha, 12),
        threshold=shown(overall.offer(model.clock())),
        unreachable=unreachable,
        frozen=model.frozen is not None,
        thresholds={
            key.partition(":")[2]: shown(each.offer(model.clock(key)))
            for key, each in model.strata.calibrators.items()
            if key
        },
        temperature=model.config.temperature if classifier else None,
        window=len(overall.window),
        capacity=overall.window.capacity,
        totals=copy(totals),
        alarms={kind: Alarm(alarm.active, alarm.count, alarm.evidence) for kind, alarm in watch.alarms.items()},
        drift={"coverage_drop": shortfall, **watch.distances()},
        reference_threshold=shown(watch.threshold),
        reference_coverage=watch.covered.mean,
        reference_lately=watch.covered.outcomes.lately,
        size=watch.sizes.recent if watch.sizes.seen else None,
        size_ratio=watch.sizes.ratio,
    )

"""Frozen views of a model and of the stream, for metrics, summaries and pages."""

import math
from typing import Any

from msgspec import Struct, field

from qhat_core.effects import Episode
from qhat_core.model import Model
from qhat_core.observers.segments import Segments, SegmentTable
from qhat_core.observers.totals import ModelTotals
from qhat_core.scores.sets import ClassScore


class Alarm(Struct, frozen=True):
    active: bool
    count: int
    evidence: float


class Finding(Struct, frozen=True):
    """Something that looks wrong with a model's set-up or its labels."""

    kind: str
    model: str
    message: str  # with the cause, and what to do


class Report(Struct, frozen=True):
    model: str
    score: str
    learned: bool  # whether answers now come from the learned score, which builds on that one
    settings: dict[str, Any]  # all that is needed besides a threshold, to form an answer
    method: str
    classifier: bool  # whether each event has one true class
    by: str | None
    alpha: float
    alphas: dict[str, float]  # of the classes that have their own
    cut_off: float | None  # the least confidence that triage automates; None if it automates nothing
    threshold: float | None  # None while warming up, and while the level is out of reach
    unreachable: bool
    frozen: bool
    shadow: bool
    thresholds: dict[str, float | None]  # of each class or group, with `by`
    window: int
    capacity: int
    totals: ModelTotals
    alarms: dict[str, Alarm]
    episodes: list[Episode]  # the alarms that are up
    findings: list[Finding]
    segments: SegmentTable
    drift: dict[str, float | None]  # by kind of alarm: how far things have moved, as a difference of shares
    readings: dict[str, float | None]  # of the observers

    @property
    def target(self) -> float:
        """With an alpha for each class, the least that their mix can come to."""
        return round(1 - max([self.alpha, *self.alphas.values()]), 12)


class StreamTotals(Struct):
    """What belongs to no one model."""

    predictions: int = 0
    early_labels: int = 0
    unmatched_labels: int = 0
    duplicate_labels: int = 0
    lost_input: int = 0  # offsets that Kafka deleted before they were read
    filtered: int = 0
    retired: int = 0
    rejected: dict[str, int] = field(default_factory=dict)


def report(model: Model) -> Report:
    config, score, window = model.config, model.scoring.score, model.calibrator.window()
    classifier, alarming = isinstance(score, ClassScore), [each for each in model.observers if each.alarming]
    unreachable = score.ceiling != math.inf and score.ceiling < window.threshold(model.level) < math.inf
    thresholds = {
        key: None if each == math.inf or unreachable else each for key, each in model.thresholds(model.level).items()
    }
    learner, lately = model.learner, model.totals.coverage.lately
    shortfall = None if lately is None else max(0.0, 1 - config.laxest - lately)
    return Report(
        model=model.name,
        score=score.name,
        learned=learner is not None and learner.in_charge(),
        settings=model.scoring.recipes[-1].settings | ({"never_empty": config.never_empty} if classifier else {}),
        method=config.method,
        classifier=classifier,
        by=config.by,
        alpha=config.alpha,
        alphas=config.alphas,
        cut_off=None if model.triage is None or model.triage.cut_off == math.inf else model.triage.cut_off,
        threshold=thresholds.pop(""),
        unreachable=unreachable,
        frozen=model.frozen is not None,
        shadow=config.shadow,
        thresholds=thresholds,
        window=window.length,
        capacity=window.capacity,
        totals=model.totals.copy(),
        alarms={each.name: Alarm(bool(each.episodes), each.begun, each.evidence) for each in alarming},
        episodes=[episode for each in alarming for episode in each.episodes.values()],
        findings=[
            Finding(kind, model.name, words) for each in model.observers for kind, words in each.findings().items()
        ],
        segments=next(each for each in model.observers if isinstance(each, Segments)).table(),
        drift={each.name: each.distance() for each in alarming} | {"coverage_drop": shortfall},
        readings={name: value for each in model.observers for name, value in each.readings().items()}
        | {"estimated_coverage": None if learner is None else learner.strata.estimated_coverage()},
    )

"""Synthetic streams for the statistical tests and benchmarks."""

import math

import numpy as np

from qhat.pipeline import Pipeline
from qhat_core.calibrators.base import Query
from qhat_core.calibrators.window import Level
from qhat_core.catalogue import METHODS
from qhat_core.config import EngineConfig, JoinConfig, ModelConfig
from qhat_core.effects import AlarmChange, Outcome, Verdict
from qhat_core.events import Command
from qhat_core.join.rows import Context, IssuedAnswer, restored_row
from qhat_core.state.parts import Saver, decode, encode
from tests.helpers import as_event


def thresholds(scores, due, warm=0, **settings):
    """The threshold offered to each score, whose label arrives just after prediction due[i], if there is one."""
    config = ModelConfig(**settings)
    calibrator, level, context = METHODS[config.method](config), Level(config.alpha), Context(0.0, None)
    due = np.where(np.arange(len(scores)) < warm, np.arange(len(scores)), due)
    order = np.argsort(due, kind="stable")
    arrivals = iter(zip(due[order].tolist(), order.tolist(), strict=True))
    when, which = next(arrivals)
    scores, offered = np.asarray(scores, float).tolist(), []
    for turn in range(len(scores)):
        offered.append(calibrator.threshold(Query(context, level, turn)))
        while when == turn:
            issued, trial = (
                IssuedAnswer("", context, None, 0, offered[which], which, which, None),
                offered[which] != math.inf,
            )
            hit = scores[which] <= issued.qhat
            verdict = Verdict(hit, trial, scores[which], hit, math.nan, math.nan, None)
            event = "", issued, issued.context, b"", None, 0, None, (0.0, -1)
            outcome = Outcome(*event, scores[which], verdict, trial, False, 0.0, 0.0)
            calibrator.learn(outcome, which, turn + 1, trial)
            when, which = next(arrivals, (None, None))
    return np.array(offered)


def local_error(covered, alpha, span=500):
    """The mean distance from the target of the coverage of each `span` consecutive answers."""
    running = np.cumsum(np.concatenate(([0], covered)))
    return np.abs((running[span:] - running[:-span]) / span - (1 - alpha)).mean()


def classifier(random, n, confidence=(8, 2), classes=3):
    """Outputs of a calibrated classifier whose confidence has a beta law, with their labels."""
    top, chosen = random.beta(*confidence, n), random.integers(0, classes, n)
    probs = (1 - top)[:, None] * random.dirichlet(np.ones(classes - 1), n)
    probs = np.column_stack((top, probs))[np.arange(n)[:, None], (np.arange(classes) - chosen[:, None]) % classes]
    return probs, (random.random((n, 1)) > probs.cumsum(axis=1)[:, :-1]).sum(axis=1)


class Run:
    """An engine that is fed arrays, and keeps the alarms that began."""

    def __init__(self, parts=None, **settings):
        self.began, self._settings = [], settings
        config = EngineConfig(ModelConfig(**settings), {}, JoinConfig(max_pending=5000, max_settled=10))
        self.pipeline = Pipeline(config, None, parts)
        self.engine = self.pipeline.engine

    def fork(self):
        """A copy, made through the stored format."""
        twin, join = Run(self.engine.save(Saver({}), self.engine.models.by_name), **self._settings), self.engine.join
        twin.began = list(self.began)
        for table, its in ((join.waiting, twin.engine.join.waiting), (join.settled, twin.engine.join.settled)):
            for id, row in table.held.items():
                its.append(id, restored_row(decode(encode(row.stored()))))
        return twin

    def report(self):
        return self.pipeline.reports()["default"]

    def feed(self, field, outputs, labels=None, delay=0, until=None):
        """Returns how many predictions it took to raise the alarm `until`; infinity if it was not raised."""
        first, labels = self.engine.totals.predictions, None if labels is None else np.asarray(labels).tolist()
        for i, output in enumerate(np.asarray(outputs).tolist()):
            events = [{"id": first + i, field: output}]
            if labels is not None and i >= delay:
                events.append({"id": first + i - delay, "label": labels[i - delay]})
            notices = self.pipeline.run([as_event(each) for each in events]).notices
            self.began += (began := [each for each in notices if isinstance(each, AlarmChange) and each.active])
            if any(change.kind == until for change in began):
                return i + 1
        return math.inf

    def residuals(self, scores, **options):
        return self.feed("prediction", np.zeros(len(scores)), scores, **options)


def fixed_run():
    """Calibrated on an even grid, so that its threshold covers exactly 90% of uniform scores."""
    run = Run(method="fixed")
    rows = [{"id": i, "prediction": 0, "label": i / 10_000} for i in range(1, 10_000)]
    run.pipeline.run([Command(None, "calibrate", rows=rows)])
    return run


def uniform(top):
    return lambda run, random, n, **options: run.residuals(random.random(n) * top, **options)


def confident(*law):
    return lambda run, random, n, **options: run.feed("probs", classifier(random, n, law, 10)[0], **options)


# What each alarm must notice: how to set a run up, its quiet stream, the changed one, and the median delay allowed.
UNIT = uniform(1)
CHANGES = {
    "coverage 90% to 80%": ("coverage_drop", fixed_run, UNIT, uniform(0.9 / 0.8), 294),
    "coverage 90% to 60%": ("coverage_drop", fixed_run, UNIT, uniform(0.9 / 0.6), 50),
    "scores grow by an eighth": ("score_drift", Run, UNIT, uniform(1.125), 168),
    "confidence 0.8 to 0.7": ("output_drift", Run, confident(8, 2), confident(7, 3), 168),
}

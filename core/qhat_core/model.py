"""One model: its score, its calibration, its alarms and its totals."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from zlib import crc32

from qhat_core.alarms import Watch
from qhat_core.answer import Answer
from qhat_core.calibrators import METHODS, Calibrator
from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected, show
from qhat_core.join import Issued
from qhat_core.scores import SCORES, Event, Recipe, Score
from qhat_core.totals import COUNT_BOUNDS, WIDTH_BOUNDS, Histogram, ModelTotals, count_share

OVERALL = ""  # the stratum that holds every score


class Model:
    def __init__(self, name: str, config: ModelConfig, natural: str, classes: Classes) -> None:
        self.name = name
        self.config = config
        self.natural = natural  # the score that the first event called for, which a setting can override
        self.classes = classes
        classes.extend(config.classes)
        self.score = SCORES[config.score or natural](config, classes)
        self.recipes = [self.score.recipe(0)]  # every score that has answered, the present one last
        self.since = 0  # the first turn answered under the present alpha and calibration
        self.calibrators: dict[str, Calibrator] = {}
        self.overall = self.calibrator(OVERALL)
        self.watch = Watch(config.alpha, self._conformal_threshold)
        self.totals = ModelTotals(Histogram.over(COUNT_BOUNDS if self.score.discrete else WIDTH_BOUNDS))
        self._former: dict[int, Score] = {}

    def calibrator(self, stratum: str) -> Calibrator:
        if stratum not in self.calibrators:
            self.calibrators[stratum] = METHODS[self.config.method](self.config)
        return self.calibrators[stratum]

    def resume(self, totals: ModelTotals, recipes: list[Recipe]) -> bool:
        """Take over a stored model's history, and say whether its scores are of the present kind."""
        if totals.sizes.bounds != self.totals.sizes.bounds:
            totals.sizes = self.totals.sizes
        self.totals = totals
        same = self.score.recipe(recipes[-1].first) == recipes[-1]
        self.recipes = recipes if same else [*recipes, self.score.recipe(totals.predictions)]
        self.since = totals.predictions
        return same

    def issue(self, id: str, output: bytes, time: float, now: float) -> tuple[Answer, Issued]:
        """Answer a new prediction, made at `time`."""
        totals = self.totals
        turn = totals.predictions
        if self.config.window_age is not None:
            self.overall.age(now, self.config.window_age)
        qhat = self.overall.offer(turn)
        answer = self._answer(self.score, id, output, qhat)
        size = self.score.size(answer.region)
        totals.predictions += 1
        totals.pending += 1
        totals.warming_up += qhat == math.inf
        totals.sizes.add(size)
        self.watch.output(*self.score.signals(output), None if qhat == math.inf else size)
        return answer, Issued(self.name, time, output, crc32(output), qhat, turn)

    def repeat(self, id: str, event: Event, issued: Issued) -> Answer:
        """Give the answer that this prediction was given before."""
        score = self._score_at(issued.turn)
        output = score.read(id, event)
        if crc32(output) != issued.digest:
            raise Rejected(Reason.CONFLICT, f"model {show(self.name)} already predicted id {show(id)}, differently")
        self.totals.repeats += 1
        return self._answer(score, id, output, issued.qhat)

    def _answer(self, score: Score, id: str, output: bytes, qhat: float) -> Answer:
        region = score.region(output, qhat)
        if qhat == math.inf:
            return Answer(id, self.name, score.field, region, None, "warming_up")
        return Answer(id, self.name, score.field, region, qhat, "ok")

    def judge(self, issued: Issued, label: Any, time: float, now: float) -> None:
        """Judge a label, given at `time`, against the answer that was issued, and learn from it."""
        output, issued_by = issued.output, self._score_at(issued.turn)
        assert output is not None
        truth = issued_by.truth(label)
        covered = issued_by.covers(output, truth, issued.qhat)
        issued.output = None
        totals = self.totals
        totals.pending -= 1
        totals.unknown_labels += truth is None
        totals.coverage.add(not covered)
        totals.delays.add(max(0.0, time - issued.time))
        if (name := issued_by.class_of(truth)) is not None:
            count_share(totals.classes, name, not covered, self.config.max_series)
        if issued_by is self.score:  # scores of different kinds never share a window
            score = issued_by.score(output, truth)
            outcome = None if issued.qhat == math.inf or issued.turn < self.since else covered
            self.overall.learn(score, now, issued.turn, totals.predictions - issued.turn - 1, outcome)
            self.watch.label(score, outcome)

    def _score_at(self, turn: int) -> Score:
        if turn >= self.recipes[-1].first:
            return self.score
        recipe = next(recipe for recipe in reversed(self.recipes) if recipe.first <= turn)
        if recipe.first not in self._former:
            self._former[recipe.first] = SCORES[recipe.name](replace(self.config, **recipe.settings), self.classes)
        return self._former[recipe.first]

    def expire(self, issued: Issued) -> None:
        self.totals.pending -= 1
        self.totals.expired += 1

    def calibrate(self, examples: Sequence[tuple[bytes, Any]]) -> None:
        """Fill the window from outputs and their truths, for which no answers are issued."""
        scores = [self.score.score(output, truth) for output, truth in examples]
        self.overall.seed(scores)
        qhat = self._conformal_threshold()
        sizes = [self.score.size(self.score.region(output, qhat)) for output, _ in examples if qhat != math.inf]
        self.watch.seed(scores, [self.score.signals(output) for output, _ in examples], sizes)

    def _conformal_threshold(self) -> float:
        return self.overall.window.threshold(self.overall.level)

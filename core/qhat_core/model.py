"""One model: its score, its calibration, its alarms and its totals."""

import math
from collections.abc import Sequence
from typing import Any
from zlib import crc32

from qhat_core.alarms import Watch
from qhat_core.answer import Answer
from qhat_core.calibrators import METHODS
from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected, show
from qhat_core.join import Issued
from qhat_core.scores import Score
from qhat_core.totals import COUNT_BOUNDS, WIDTH_BOUNDS, Histogram, ModelTotals, count_share


class Model:
    def __init__(self, name: str, config: ModelConfig, score: type[Score]) -> None:
        self.name = name
        self.config = config
        self.score = score(config, Classes(config.classes))
        self.calibrator = METHODS[config.method](config)
        self.watch = Watch(config.alpha, self._conformal_threshold)
        self.totals = ModelTotals(Histogram.over(COUNT_BOUNDS if score.discrete else WIDTH_BOUNDS))

    def issue(self, id: str, output: bytes, now: float) -> tuple[Answer, Issued]:
        """Answer a new prediction."""
        if self.config.window_age is not None:
            if not self.totals.predictions:
                self.calibrator.start(now)
            self.calibrator.age(now - self.config.window_age)
        totals = self.totals
        turn = totals.predictions
        qhat = self.calibrator.offer(turn)
        answer = self._answer(id, output, qhat)
        size = self.score.size(answer.region)
        totals.predictions += 1
        totals.pending += 1
        totals.warming_up += qhat == math.inf
        totals.sizes.add(size)
        self.watch.output(*self.score.signals(output), None if qhat == math.inf else size)
        return answer, Issued(self.name, now, output, crc32(output), qhat, turn)

    def repeat(self, id: str, output: bytes, issued: Issued) -> Answer:
        """Give the answer that this prediction was given before."""
        if crc32(output) != issued.digest:
            raise Rejected(Reason.CONFLICT, f"model {show(self.name)} already predicted id {show(id)}, differently")
        self.totals.repeats += 1
        return self._answer(id, output, issued.qhat)

    def _answer(self, id: str, output: bytes, qhat: float) -> Answer:
        region = self.score.region(output, qhat)
        if qhat == math.inf:
            return Answer(id, self.name, self.score.field, region, None, "warming_up")
        return Answer(id, self.name, self.score.field, region, qhat, "ok")

    def judge(self, issued: Issued, label: Any, arrived: float, now: float) -> None:
        """Judge a label against the answer that was issued, and learn from it."""
        assert issued.output is not None
        truth = self.score.truth(label)
        score = self.score.score(issued.output, truth)
        covered = self.score.covers(issued.output, truth, issued.qhat)
        totals = self.totals
        totals.pending -= 1
        totals.unknown_labels += truth is None
        totals.coverage.add(not covered)
        totals.delays.add(max(0.0, arrived - issued.time))
        if (name := self.score.class_of(truth)) is not None:
            count_share(totals.classes, name, not covered, self.config.max_series)
        outcome = None if issued.qhat == math.inf else covered
        self.calibrator.learn(score, now, issued.turn, totals.predictions - issued.turn - 1, outcome)
        self.watch.label(score, outcome)
        issued.output = None

    def expire(self, issued: Issued) -> None:
        self.totals.pending -= 1
        self.totals.expired += 1

    def calibrate(self, examples: Sequence[tuple[bytes, Any]], now: float) -> None:
        """Fill the window from outputs and their truths, for which no answers are issued."""
        scores = [self.score.score(output, truth) for output, truth in examples]
        self.calibrator.seed(scores, now)
        qhat = self._conformal_threshold()
        sizes = [self.score.size(self.score.region(output, qhat)) for output, _ in examples if qhat != math.inf]
        self.watch.seed(scores, [self.score.signals(output) for output, _ in examples], sizes)

    def _conformal_threshold(self) -> float:
        return self.calibrator.window.threshold(self.calibrator.level)

"""One model's learner. It runs beside the plain calibrator, which answers whenever this one should not."""

import math
from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome
from qhat_core.join.rows import Context, Fit
from qhat_core.learning import forms
from qhat_core.learning.base import Forecaster
from qhat_core.learning.cells import BINS, Bins
from qhat_core.learning.gate import Gate, Lesson, mixed
from qhat_core.learning.intervals import IntervalForecaster
from qhat_core.learning.sets import SetForecaster
from qhat_core.learning.strata import Strata
from qhat_core.scores.base import Score
from qhat_core.scores.intervals import Interval
from qhat_core.scores.sets import ClassScore
from qhat_core.state.parts import Saver, Stored

BUILDS_ON: Final = ("lac", "residual", "scaled", "cqr")
_SEEDS: Final = 8192  # rows of a calibration set to learn from
_FAILING: Final = 8.0  # answers that were worse than the plain ones, beyond three alphas for each label
_LONG: Final = 1e12  # a silence that leaves nothing of recent errors


class Learner:
    def __init__(self, config: ModelConfig, score: Score, first: int) -> None:
        """`first` is the turn of the first prediction that it will see."""
        self._config, self._score, self._first = config, score, first
        self._forecaster: Forecaster
        if isinstance(score, ClassScore):
            self._forecaster = SetForecaster(config, score)
        else:
            assert isinstance(score, Interval)
            self._forecaster = IntervalForecaster(config, score)
        self._bins, self._gate, self.strata = Bins(), Gate(), Strata(config, score.discrete)
        self._needed = 10 * config.shortest  # live labels, before it answers
        self._lessons = self._live = self.silence = 0
        self.positive = 0  # numeric labels, if none was negative; otherwise -1
        self._excess = 0.0  # a CUSUM of the harm that it does
        self._failing = self.censored = False

    def in_charge(self) -> bool:
        """Plain answers follow an abrupt change sooner, but cannot be trusted with selective labels."""
        strata = self.strata
        if not len(strata.curve) or self.censored:
            return False
        return strata.selective or (self._live >= self._needed and not self._failing)

    def catch_up(self, clock: int, pending: int, now: float) -> None:
        """Before a prediction, learn the labels that have waited long enough."""
        if lessons := self._gate.release(pending):
            self._forecaster.lag = max(self._forecaster.lag, len(lessons) / 2)
            for lesson in lessons:
                self._learn(lesson, False, clock, now)
            self.strata.refresh(now)
        self.silence, self.censored = self.silence + 1, self._gate.censored(pending)

    def fit(self, output: bytes, context: Context, signal: float, plain: float) -> Fit:
        """`plain` is the plain threshold. Asking changes nothing that matters."""
        forecaster, bin = self._forecaster, self._bins.of(signal)
        forecaster.make_room()
        fit = forecaster.forecast(output, forecaster.cells.find(context, bin), float(self.silence))
        fit.threshold, fit.lessons, fit.stratum = self.strata.threshold(), self._lessons, bin
        fit.positive = 10 * self.positive >= self._needed
        fit.used = plain != math.inf and plain <= self._score.ceiling and self.in_charge()
        return fit

    def answered(self, fit: Fit, signal: float, automated: bool) -> None:
        self._bins.add(signal)
        if fit.threshold != math.inf:
            fit.stratum += BINS if automated else 0
            self.strata.predicted(fit.stratum)

    def judged(self, outcome: Outcome, clock: int) -> None:
        issued, truth = outcome.issued, outcome.truth
        fit = issued.fit if issued.turn >= self._first else None
        if fit is not None and fit.threshold != math.inf:
            self.strata.judged(fit.stratum, outcome.covered)
        if isinstance(self._score, Interval):
            self.positive = -1 if truth < 0 or self.positive < 0 else self.positive + 1
        harm = 0.0 if fit is None else self._harm(outcome, fit)
        lesson = Lesson(issued.turn, outcome.context, outcome.output, truth, fit, outcome.verdict.learned, harm)
        self.silence = 0
        if self._gate.passes(lesson):
            self._learn(lesson, True, clock, outcome.time)
        else:
            self._forecaster.learn(lesson.output, truth, self._rows(lesson), None, True)

    def corrected(self, outcome: Outcome, before: Outcome) -> None:
        """The windows forget the old score. The weights cannot take their step back, so they take another."""
        turn, fit, score = outcome.issued.turn, outcome.issued.fit, outcome.verdict.learned
        if isinstance(self._score, Interval) and outcome.truth < 0:
            self.positive = -1
        if turn >= self._first and not self._gate.revise(turn, outcome.truth, score):
            stratum = None if fit is None or fit.threshold == math.inf else fit.stratum
            self.strata.revise(stratum, turn, score, outcome.covered - before.covered)
            self.strata.refresh(outcome.time)
            rows = self._rows(Lesson(turn, outcome.context, outcome.output, outcome.truth, None, score, 0.0))
            fresh = self._forecaster.forecast(outcome.output, rows, _LONG)
            self._forecaster.learn(outcome.output, outcome.truth, rows, fresh, False)

    def _harm(self, outcome: Outcome, fit: Fit) -> float:
        """1 if the plain answer was clearly the better, and -1 if the learned one was."""
        score, plain, learned = (
            self._score,
            outcome.verdict.plain_hit,
            forms.within(outcome.verdict.learned, fit.threshold),
        )
        if plain and learned and isinstance(score, Interval):
            low, high = forms.ends(score, fit, fit.threshold)
            plain_low, plain_high = score.ends(outcome.output, outcome.issued.qhat)
            return 1.0 if high - low > 3 * (plain_high - plain_low) else 0.0
        return (1.0 if plain else 0.0) - (1.0 if learned else 0.0)

    def _rows(self, lesson: Lesson) -> vec[i64]:
        self._forecaster.make_room()
        return self._forecaster.cells.find(lesson.context, self._bins.of(self._score.signals(lesson.output)[0]))

    def _learn(self, lesson: Lesson, notice: bool, clock: int, now: float) -> None:
        """The window takes a score as it was issued. If the learner knew far less then, it is taken as of now."""
        self._bins.cut()
        issued, rows, strata, forecaster = lesson.fit, self._rows(lesson), self.strata, self._forecaster
        forecaster.pace(0 if issued is None else max(0, self._lessons - issued.lessons))
        counted = issued is not None and issued.threshold != math.inf
        if issued is not None and counted and 2 * issued.lessons + 100 >= self._lessons:
            fit, score = issued, lesson.score
            strata.steer(forms.within(score, fit.threshold), clock - lesson.turn)
            self._excess += lesson.harm - 3 * self._forecaster.alpha
            self._excess = min(max(self._excess, 0.0), 2 * _FAILING)
            self._failing = self._excess > (0.0 if self._failing else _FAILING)
        else:
            fit = forecaster.forecast(lesson.output, rows, _LONG)
            fit.threshold = strata.threshold()
            score = forms.score_of(self._score, lesson.output, fit, lesson.truth)
            fit.stratum = issued.stratum if issued is not None and counted else self._count(lesson, fit, score)
        if forecaster.ready():
            strata.add(fit.stratum, score, now, lesson.turn)
        forecaster.learn(lesson.output, lesson.truth, rows, fit, notice)
        self._lessons += 1
        self._live += lesson.turn >= 0
        strata.refresh(now)

    def _count(self, lesson: Lesson, fit: Fit, score: float) -> int:
        """Put an event that had no learned threshold into the stratum that it would be in now."""
        stratum, threshold = self._bins.of(self._score.signals(lesson.output)[0]), fit.threshold
        if isinstance(self._score, ClassScore):
            stratum += BINS if len(forms.classes(self._score, lesson.output, fit, threshold, None)[0]) == 1 else 0
        if lesson.turn >= 0:
            self.strata.predicted(stratum)
            self.strata.judged(stratum, score <= threshold)
        return stratum

    def seed(self, lessons: list[Lesson]) -> None:
        """Learn a calibration set, whose turns are -1."""
        lessons = mixed(lessons)
        if isinstance(self._score, Interval) and self.positive >= 0:
            self.positive = -1 if any(each.truth < 0 for each in lessons) else self.positive + len(lessons)
        for lesson in lessons[:_SEEDS]:
            self._bins.add(self._score.signals(lesson.output)[0])
        for lesson in lessons[:_SEEDS]:
            self._learn(lesson, False, 0, 0.0)

    def save(self, saver: Saver, brief: bool = False) -> None:
        """If `brief`, only what it takes to answer."""
        counts = [self._first, self._lessons, self._live, self.silence, self.positive, self._excess, self._failing]
        about = {
            "context": self._config.context,
            "counts": counts,
            "censored": self.censored,
            "forecaster": self._forecaster.dump(),
        }
        saver.put("learner", "", about)
        self._forecaster.cells.save(saver)
        self._bins.save(saver, brief)
        (Gate() if brief else self._gate).save(saver)
        self.strata.save(saver, brief)

    def load(self, stored: Stored) -> None:
        """With no stored learner, or one for another context, it starts afresh."""
        if (part := stored.get("learner")) is None or tuple(part["context"]) != self._config.context:
            return
        counts, self.censored = part["counts"], part["censored"]
        self._first, self._lessons, self._live, self.silence, self.positive, self._excess, self._failing = counts
        self._forecaster.load(part["forecaster"])
        self._forecaster.cells.load(stored)
        self._bins.load(stored)
        self._gate.load(stored)
        self.strata.load(stored)

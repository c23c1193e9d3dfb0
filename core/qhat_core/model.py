"""One model: its score, its calibration, its alarms and its totals."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple
from zlib import crc32

import jiter

from qhat_core import shaping, temperature
from qhat_core.alarms.watch import Watch
from qhat_core.answer import Answer
from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.entries import Issued
from qhat_core.errors import Reason, Rejected, show
from qhat_core.identity import Identity
from qhat_core.scores import SCORES
from qhat_core.scores.base import Event, Recipe, Score
from qhat_core.scores.sets import ClassScore
from qhat_core.strata import OVERALL, Strata
from qhat_core.totals import COUNT_BOUNDS, WIDTH_BOUNDS, ModelTotals


class Example(NamedTuple):
    """A row of a calibration set."""

    output: bytes
    truth: Any
    group: str | None


class Model:
    def __init__(
        self,
        identity: Identity,
        config: ModelConfig,
        natural: str,
        classes: Classes,
        tuning: temperature.Tuning | None = None,
    ) -> None:
        self.identity = identity
        self.name = str(identity)
        self.natural = natural  # the score that the first event called for, which a setting can override
        self.classes = classes
        classes.extend(config.classes)
        score = SCORES[config.score or natural]
        classifier = score.kind.classifier
        if config.by == "class" and not classifier:
            raise Rejected(
                Reason.BAD_OUTPUT, f"calibrating by class needs one true class, but the score is {score.name}"
            )
        self.tuning = (tuning or temperature.Tuning()) if config.fit_temperature and classifier else None
        self.config = replace(config, temperature=self.tuning.fitted) if self.tuning and self.tuning.fitted else config
        self.score = score(self.config, classes)
        self.recipes = [self.score.recipe(0)]  # every score that has answered, the present one last
        self._first = 0  # the turn from which that one has answered
        self.since = 0  # the first turn answered under the present alpha and calibration
        self.strata = Strata(self.config, classes)
        self.watch = Watch(config.alpha, self.conformal_threshold)
        self.totals = ModelTotals(COUNT_BOUNDS if self.score.discrete else WIDTH_BOUNDS)
        # What every event needs of the settings, which are not quick to reach.
        self._by, self._ages, self._max_series = config.by, config.window_age is not None, config.max_series
        self._shaped = classifier and (config.by == "class" or config.never_empty or config.p_values)
        self.base = identity.model
        tags = {"model_version": identity.version, "horizon": identity.horizon}
        self._tags = {key: value for key, value in tags.items() if value} or None
        self.last: float | None = None  # when it last predicted
        self.frozen: int | None = None  # the turn at which learning was stopped
        self.configured_alpha = config.alpha  # a command can give `config` another
        self.seeded = False  # from a calibration set, which retiring the model would lose
        self.commanded = False  # whether a command has set its windows, which a calibration file must then leave alone
        self.undecided = False  # whether its next event may call for another score, as the field mapping has changed
        self.clocks: dict[str, int] = {}  # the predictions of each group that has its own calibrator
        self.silence = self._default_label()
        self._former: dict[int, Score] = {}

    def _default_label(self) -> Any:
        if self.config.default_label is None or self.score.classifier:
            return self.config.default_label
        try:
            return jiter.from_json(self.config.default_label.encode())
        except ValueError:
            raise Rejected(
                Reason.BAD_OUTPUT, f"default_label {show(self.config.default_label)} is no label for {self.score.name}"
            ) from None

    @property
    def calibrated(self) -> bool:
        return self.commanded or self.strata.overall.window.added > 0

    def clock(self, stratum: str = OVERALL) -> int:
        """The next tick. A group has its own, so that a rare one is as quick to learn as a model of its own."""
        if stratum and self._by == "group":
            return self.clocks.get(stratum, 0)
        return self.totals.predictions if self.frozen is None else self.frozen

    def forget_classes(self, count: int) -> None:
        """Keep only the first `count`, as the event that brought the others was rejected."""
        if count < len(self.classes.names):
            self.classes.truncate(count)
            self.score, self._former = type(self.score)(self.config, self.classes), {}

    def successor(self, natural: str) -> "Model":
        """The same model under another score. Totals and pending predictions carry over, and the window is empty."""
        model = Model(self.identity, self.config, natural, self.classes)
        model.resume(self.totals, self.recipes)
        model.watch.alarms, model.last, model.frozen = self.watch.alarms, self.last, self.frozen
        model.configured_alpha = self.configured_alpha
        return model

    def resume(self, totals: ModelTotals, recipes: list[Recipe]) -> bool:
        """Take over a stored model's history, and say whether its scores are of the present kind."""
        if totals.sizes.bounds != self.totals.sizes.bounds:
            totals.sizes = self.totals.sizes
        self.totals = totals
        same = self.score.recipe(recipes[-1].first) == recipes[-1]
        self.recipes = recipes if same else [*recipes, self.score.recipe(totals.predictions)]
        self.since, self._first = totals.predictions, self.recipes[-1].first
        return same

    def issue(self, id: str, issued: Issued, now: float) -> Answer:
        """Answer a new prediction. `issued` comes with its output, group and time, and is given the rest."""
        output, group = issued.output, issued.group
        assert output is not None
        totals, score, strata = self.totals, self.score, self.strata
        turn, stratum, self.last = totals.predictions, strata.of_group(group) if self._by == "group" else OVERALL, now
        asked = issued.tick = self.clock(stratum)
        if stratum and self.frozen is None:
            self.clocks[stratum] = asked + 1
        aged = now if self._ages and self.frozen is None else None
        qhat = strata.offer(stratum, asked, aged)
        if score.ceiling < qhat < inf:
            qhat = self._beyond_ceiling(stratum)
        issued.model, issued.digest, issued.qhat, issued.turn = self.name, crc32(output), qhat, turn
        if self._shaped:
            self._shape(issued, output, stratum, asked, aged)
            region, more = self._region(score, output, issued)
        else:
            region, more = score.region(output, qhat), self._tags
        size = score.size(output, region)
        value, top_class = score.signals(output)
        bounded = issued.qhat != inf and issued.qhat <= score.ceiling
        issued.automated = score.classifier and bounded and size == 1 and not (more and "warming_up" in more)
        totals.count_answer(size, issued.automated if score.classifier else None)
        totals.warming_up += issued.qhat == inf
        totals.empty += not region
        if not score.discrete:
            totals.crossed += score.crossed(output)
        self.watch.output(value, top_class, size if bounded else inf)
        return self._answer(score, id, region, issued, more)

    def _beyond_ceiling(self, stratum: str) -> float:
        """Only the window can say that the level is out of reach. Feedback cannot."""
        return max(self.score.ceiling, self.conformal_threshold(stratum))

    def _shape(self, issued: Issued, output: bytes, stratum: str, turn: int, now: float | None) -> None:
        assert isinstance(self.score, ClassScore)
        numbers = self.score.vector(output)[0]
        limits = [issued.qhat] * len(numbers)
        if self.config.by == "class":
            by_class = self.strata.offer_by_class(turn, now)
            limits = [by_class[number] for number in numbers]
            if not self.score.ceiling < issued.qhat < inf:  # as with labels of classes that were never offered
                issued.qhat = max((limit for limit in limits if limit != inf), default=inf)
                issued.qhat = issued.qhat if issued.qhat == inf else min(issued.qhat, self.score.ceiling)
        issued.shape = shaping.shape(self.score, output, self.strata, stratum, limits)

    def repeat(self, id: str, output: bytes, event: Event | None, issued: Issued) -> Answer:
        """Give the answer that this prediction was given before. A former score may read the event differently."""
        score = self._score_at(issued.turn)
        if score is not self.score and event is not None:
            output = score.read(id, event)
        if crc32(output) != issued.digest and event is not None and score.config.classes:
            with suppress(Rejected):  # it may have been answered before its left-out classes were known
                output = type(score)(replace(score.config, classes=()), self.classes).read(id, event)
        if crc32(output) != issued.digest:
            raise Rejected(Reason.CONFLICT, f"model {show(self.name)} already predicted id {show(id)}, differently")
        self.totals.repeats += 1
        region, more = self._region(score, output, issued)
        return self._answer(score, id, region, issued, more)

    def _region(self, score: Score, output: bytes, issued: Issued) -> tuple[Any, dict[str, Any] | None]:
        """With the further fields of its answer."""
        if issued.shape is None:
            return score.region(output, issued.qhat), self._tags
        assert isinstance(score, ClassScore)
        region, more = shaping.fields(score, output, issued.shape)
        return region, (self._tags or {}) | more

    def _answer(self, score: Score, id: str, region: Any, issued: Issued, more: dict[str, Any] | None) -> Answer:
        qhat, automated = issued.qhat, issued.automated if score.classifier else None
        if qhat == inf or qhat > score.ceiling:
            status = "warming_up" if qhat == inf else "unreachable"
            return Answer(id, self.base, score.field, region, None, status, more, automated)
        return Answer(id, self.base, score.field, region, qhat, "ok", more, automated)

    def judge(self, issued: Issued, label: Any, time: float, now: float) -> None:
        """Judge a label, given at `time`, against the answer that was issued, and learn from it."""
        output, turn, totals = issued.output, issued.turn, self.totals
        assert output is not None
        issued_by = self._score_at(turn)
        truth = issued_by.truth(output, label)
        score, covered = issued_by.judge(output, truth, issued.qhat)
        bounded = issued.qhat != inf
        if issued.shape is not None:
            assert isinstance(issued_by, ClassScore)
            place = issued_by.place(output, truth)
            mark = shaping.OUT if place is None else issued.shape.marks[place]
            covered, bounded = mark != shaping.OUT, bounded and mark != shaping.UNCALIBRATED
        issued.output = None
        totals.count_label(not covered, issued.automated, time - issued.time)
        if truth is None:
            totals.unknown_labels += 1
        elif issued_by.classifier:
            totals.count_share(totals.classes, self.classes.names[truth], not covered, self._max_series)
        if issued.group is not None:
            totals.count_share(totals.groups, issued.group, not covered, self._max_series)
        if issued_by is not self.score:  # kinds of score never share a window
            if issued_by.name != self.score.name:
                return
            score = self.score.score(output, truth)
        outcome, late = covered if bounded and turn >= self.since else None, totals.predictions - turn - 1
        if self.frozen is not None:
            self.watch.label(score, outcome)
            return
        stratum = self._stratum(truth, issued.group)
        self.strata.learn(OVERALL, score, now, turn, turn, late, None if self._by else outcome)
        if stratum:
            tick = max(0, issued.tick) if self._by == "group" else turn
            self.strata.learn(stratum, score, now, turn, tick, max(0, self.clock(stratum) - tick - 1), outcome)
            if self._by == "class":
                self.strata.learned(truth)
        self.watch.label(score, outcome)
        if self.tuning and self.tuning.fitted is None:
            self._tune([Example(output, truth, None)], temperature.LABELS)

    def check(self, issued: Issued, label: Any) -> None:
        """Raise `Rejected` now if `judge` would later."""
        self._score_at(issued.turn).truth(issued.output or b"", label)

    def _stratum(self, truth: Any, group: str | None) -> str:
        if self._by == "class" and truth is not None:
            return f"class:{self.classes.names[truth]}"
        return self.strata.of_group(group) if self._by == "group" else OVERALL

    def _tune(self, examples: Sequence[Example], enough: int) -> None:
        """Once the temperature is fitted the windows start again, so they hold no event that it was fitted on."""
        assert self.tuning is not None
        assert isinstance(self.score, ClassScore)
        for output, truth, _ in examples:
            if (place := self.score.place(output, truth)) is not None:
                self.tuning.add(self.score.vector(output)[1], place)
        if self.tuning.labels >= enough:
            self.config = replace(self.config, temperature=self.tuning.fit())
            self.score = type(self.score)(self.config, self.classes)
            self.recipes.append(self.score.recipe(self.totals.predictions))
            self.strata = Strata(self.config, self.classes)
            self.since = self._first = self.totals.predictions
            self.watch.forget_scores()

    def _score_at(self, turn: int) -> Score:
        return self.score if turn >= self._first else self._former_score(turn)

    def _former_score(self, turn: int) -> Score:
        recipe = next(recipe for recipe in reversed(self.recipes) if recipe.first <= turn)
        if recipe.first not in self._former:
            self._former[recipe.first] = SCORES[recipe.name](replace(self.config, **recipe.settings), self.classes)
        return self._former[recipe.first]

    def expire(self) -> None:
        self.totals.pending -= 1
        self.totals.expired += 1

    def calibrate(self, examples: Sequence[Example]) -> None:
        """Fill the windows from a calibration set, for which no answers are issued."""
        self.seeded = True
        if self.tuning and self.tuning.fitted is None:
            step = max(2, len(examples) // temperature.LABELS)  # evenly through the set, which may be sorted
            self._tune(examples[::step], 0)
            examples = [example for index, example in enumerate(examples) if index % step]
        scores = [self.score.score(output, truth) for output, truth, _ in examples]
        by_stratum: dict[str, list[float]] = defaultdict(list)
        for example, score in zip(examples, scores, strict=True):
            self.strata.get(stratum := self._stratum(example.truth, example.group))
            by_stratum[stratum].append(score)
        for stratum, its_scores in (by_stratum | {OVERALL: scores}).items():
            self.strata.get(stratum).seed(its_scores)
        self.strata.forget_offers()
        qhat, outputs = self.conformal_threshold(), [example.output for example in examples]
        # Sizes can be foreseen only where one threshold decides them.
        sizes = (
            []
            if qhat == inf or self.config.by or self._shaped
            else [self.score.size(o, self.score.region(o, qhat)) for o in outputs]
        )
        self.watch.seed(scores, [self.score.signals(o) for o in outputs], [size for size in sizes if size != inf])

    def conformal_threshold(self, stratum: str = OVERALL) -> float:
        calibrator = self.strata.get(stratum)
        return calibrator.window.threshold(calibrator.level)

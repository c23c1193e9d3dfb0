"""One model: its score answers, its calibrator sets the threshold, and its observers watch."""

import math
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple
from zlib import crc32

from qhat_core import answering, limits, shaping
from qhat_core.calibrators.base import Calibrator, Query, Seed
from qhat_core.calibrators.mondrian import Mondrian
from qhat_core.calibrators.window import Level
from qhat_core.catalogue import CONTEXT, METHODS, OBSERVERS
from qhat_core.checkpoints import Checkpoints
from qhat_core.config import ModelConfig, require
from qhat_core.effects import Answer, Episode, Outcome, Served
from qhat_core.errors import Reason, Rejected, SetupError, show
from qhat_core.events import Fields
from qhat_core.identity import Identity
from qhat_core.join.rows import Context, IssuedAnswer, Shape
from qhat_core.learning.gate import Lesson
from qhat_core.learning.learner import BUILDS_ON, Learner
from qhat_core.observers.base import Observer, Reference
from qhat_core.observers.estimates import guess
from qhat_core.observers.totals import ModelTotals
from qhat_core.scores import temperature
from qhat_core.scores.base import Score
from qhat_core.scores.sets import ClassScore
from qhat_core.scoring import Scoring, load_scoring
from qhat_core.state.parts import Saver, Stored, bundled, unbundled
from qhat_core.triage import Triage
from qhat_core.values import optional


class Example(NamedTuple):
    """A row of a calibration set."""

    output: bytes
    truth: Any
    context: Context


def new_calibrator(config: ModelConfig, by: str | None) -> Calibrator:
    method, inner = METHODS[config.method], "class" if by == "both" else None
    if by is None:
        return method(config)
    return Mondrian(
        config, "class" if by == "class" else "group", method(config), lambda its: new_calibrator(its, inner)
    )


class Model:
    def __init__(self, identity: Identity, config: ModelConfig, scoring: Scoring) -> None:
        self.identity, self.name, self.base = identity, str(identity), identity.model
        self.config, self.configured_alpha = config, config.alpha  # a command can give `config` another
        self.scoring = scoring
        self.level, self.calibrator = Level(config.alpha), new_calibrator(config, config.by)
        self.learner, self.triage, self.checkpoints = self._new_learner(0), self._new_triage(), Checkpoints()
        self.life = 0  # how many models had been retired when it began
        self.observers: list[Observer] = [kind(config, scoring.score) for kind in OBSERVERS.values()]
        self.news: list[tuple[Episode, bool]] = []  # alarms that began or cleared, for the engine to announce
        for observer in self.observers:
            observer.news = self.news
        self.totals = next(each for each in self.observers if isinstance(each, ModelTotals))
        self.turn = 0  # of the next prediction
        self.since = 0  # the first turn answered under the present alpha and calibration
        self.frozen: int | None = None  # the turn at which learning was stopped
        self.last = self.learned_at = 0.0  # when it last predicted, and when it last took a label
        self.seeded = False  # from a calibration set, which retiring the model would lose
        self.commanded = False  # whether a command has set its windows, which a calibration file must then leave alone
        self.undecided = False  # whether its next event may call for another score, as the field mapping has changed
        self.batch = -1  # the last of the engine's batches to change it
        self.inherited: Fields | None = None  # what its answers say, if it began with another version's calibration
        self.own_from = 0  # the first turn that was answered without that
        self.levels = {key: Level(float(1 - Fraction(key))) for key in config.levels}
        self._ages = config.window_age is not None
        self._context = [(name, CONTEXT + name) for name in config.context]
        self._shaped = config.by in ("class", "both") or config.never_empty or config.p_values
        tags = {"model_version": identity.version, "horizon": identity.horizon}
        self._tags: Fields | None = {key: value for key, value in tags.items() if value} or None

    def _new_learner(self, first: int) -> Learner | None:
        score = self.scoring.score
        return Learner(self.config, score, first) if self.config.learns and score.name in BUILDS_ON else None

    def _new_triage(self) -> Triage | None:
        return Triage(self.config) if self.config.max_error and isinstance(self.scoring.score, ClassScore) else None

    def context_values(self, fields: Fields) -> tuple[str | None, ...]:
        """A field mapping puts each under a key of its own, as its name may be a path."""
        if not self._context:
            return ()
        return tuple([optional(fields, key if key in fields else name) for name, key in self._context])

    def context_of(self, issued: IssuedAnswer) -> Context:
        """Its context under the present settings, which may name other fields than it was answered with."""
        context = issued.context
        if issued.turn >= self.scoring.first and len(context.values) == len(self._context):
            return context
        values = self.named_context(issued)
        return Context(context.time, context.group, tuple([values.get(name) for name in self.config.context]))

    def named_context(self, issued: IssuedAnswer) -> dict[str, str | None]:
        """The context values of an answer by field. None are given if the fields' names were never stored."""
        names, values = self.scoring.at(issued.turn).config.context, issued.context.values
        return dict(zip(names, values, strict=True)) if len(names) == len(values) else {}

    def clock(self) -> int:
        return self.turn if self.frozen is None else self.frozen

    def censored(self) -> bool:
        """Whether only the quick labels have come. Feedback would then chase the misses of an unfair sample."""
        return self.learner is not None and self.learner.censored

    def _capped(self, threshold: float, level: Level, query: Query | None) -> float:
        """Only the window can say that a level is out of reach; feedback cannot."""
        ceiling = self.scoring.score.ceiling
        if ceiling < threshold < math.inf:
            return max(ceiling, self.calibrator.window(query).threshold(level))
        return threshold

    def thresholds(self, level: Level) -> dict[str, float]:
        """The plain ones, as `Calibrator.thresholds` names them."""
        if self.censored():
            return {"": self.calibrator.window().threshold(level)}
        return {
            key: self._capped(each, level, None)
            for key, each in self.calibrator.thresholds(level, self.clock()).items()
        }

    def calibrated(self) -> bool:
        return self.commanded or self.calibrator.window().added > 0

    def issue(self, id: str, output: bytes, context: Context, now: float) -> tuple[Answer, IssuedAnswer]:
        """Answer a new prediction."""
        score, learner, self.last = self.scoring.score, self.learner if self.frozen is None else None, now
        query, (signal, top) = Query(context, self.level, self.clock()), score.signals(output)
        if self._ages and self.frozen is None:
            self.calibrator.age(now, query)
        if learner is not None:
            learner.catch_up(query.clock, self.totals.pending, now)
        issued = self._form(id, output, query, signal)
        issued.tick = self.calibrator.count(query) if self.frozen is None else 0
        answer = self.answer(score, id, output, issued)
        issued.automated, issued.guess = answer.automated is True, guess(score, answer, signal, top)
        if learner is not None and issued.fit is not None:
            learner.answered(issued.fit, signal, issued.automated)
        served = Served(answer, issued, output, score.size(output, answer.region), signal, top, now)
        for observer in self.observers:
            observer.answered(served)
        self.turn += 1
        return answer, issued

    def foresee(self, id: str, output: bytes, context: Context) -> tuple[Answer, IssuedAnswer]:
        """The answer that a prediction would get now. It is not counted."""
        score = self.scoring.score
        issued = self._form(id, output, Query(context, self.level, self.clock()), score.signals(output)[0])
        return self.answer(score, id, output, issued), issued

    def _form(self, id: str, output: bytes, query: Query, signal: float) -> IssuedAnswer:
        score, calibrator = self.scoring.score, self.calibrator
        qhat = calibrator.window(query).threshold(self.level) if self.censored() else calibrator.threshold(query)
        qhat = self._capped(qhat, self.level, query)
        shape: Shape | None = None
        if self._shaped and isinstance(score, ClassScore):
            shape, qhat = shaping.shape(score, output, calibrator, query, qhat)
        issued = IssuedAnswer(self.name, query.context, output, crc32(output), qhat, self.turn, 0, shape)
        issued.life = self.life
        if self.learner is not None:
            issued.fit = self.learner.fit(output, query.context, signal, qhat)
        if self.triage is not None:
            issued.route = self.triage.route(id, signal)
        if self.levels:
            issued.levels = self._further(query, issued)
        return issued

    def _further(self, query: Query, issued: IssuedAnswer) -> dict[str, float]:
        """Feedback moves only the answer's own threshold, so the others are kept on their side of it."""
        found, own, used = {}, issued.threshold(), issued.fit is not None and issued.fit.used
        for index, (key, level) in enumerate(self.levels.items()):
            if used and self.learner is not None:
                threshold = self.learner.strata.levels[index]
            else:
                threshold = self.calibrator.threshold(Query(query.context, level, query.clock))
            low, high = level.alpha >= self.level.alpha, level.alpha <= self.level.alpha
            found[key] = own if low and high else min(threshold, own) if low else max(threshold, own)
        return found

    def repeat(self, id: str, fields: Fields, issued: IssuedAnswer) -> Answer:
        """Give the answer that this prediction was given before. It is read as it was then."""
        score = self.scoring.at(issued.turn)
        output = self.scoring.read(id, fields, score)
        try:
            if crc32(output) != issued.digest and score.config.classes:
                with suppress(Rejected):  # older state does not say whether its left-out classes were known
                    output = type(score)(replace(score.config, classes=()), score.classes).read(id, fields)
            if crc32(output) != issued.digest:
                raise Rejected(Reason.CONFLICT, f"model {show(self.name)} already predicted id {show(id)}, differently")
        except Rejected:
            self.scoring.unread()
            raise
        self.totals.repeats += 1
        return self.answer(score, id, output, issued)

    def answer(self, score: Score, id: str, output: bytes, issued: IssuedAnswer) -> Answer:
        more = self._tags if issued.turn >= self.own_from else self.inherited or self._tags
        return answering.answer(id, self.base, score, output, issued, more)

    def changes(self, issued: IssuedAnswer, output: bytes, label: Any) -> bool:
        """Whether a label says something else than the one that stands, if any. Raises `Rejected` if it is unusable."""
        score = self.scoring.at(issued.turn)
        truth = score.truth(output, label)
        if issued.label is None or truth != score.truth(output, issued.label):
            return True
        return truth is None and bool(label != issued.label)

    def _outcome(
        self, id: str, issued: IssuedAnswer, output: bytes, label: Any, time: float, now: float, old: Outcome | None
    ) -> Outcome:
        """A label, given at `time`, against the answer that was issued."""
        issued_by, present = self.scoring.at(issued.turn), self.scoring.score
        truth, signals = issued_by.truth(output, label), issued_by.signals(output)
        verdict, class_name = answering.verdict(issued_by, output, issued, truth, self.level.alpha), None
        score, trial = verdict.plain, verdict.bounded and issued.turn >= self.since
        delay = time - issued.context.time
        if isinstance(issued_by, ClassScore) and truth is not None:
            class_name = issued_by.classes.names[truth]
        if issued_by is not present:  # kinds of score never share a window
            score = present.score(output, truth) if issued_by.name == present.name and issued.turn >= 0 else math.nan
        return Outcome(
            id,
            issued,
            self.context_of(issued),
            output,
            label,
            truth,
            class_name,
            signals,
            score,
            verdict,
            trial,
            self.censored(),
            delay,
            now,
            old,
        )

    def judge(self, id: str, issued: IssuedAnswer, output: bytes, label: Any, time: float, now: float) -> Outcome:
        """Learn from an answer's first label."""
        outcome = self._outcome(id, issued, output, label, time, now, None)
        if learning := self.frozen is None and not math.isnan(outcome.score):
            self.calibrator.learn(outcome, issued.turn, self.turn, outcome.trial)
            if self.learner is not None:
                self.learner.judged(outcome, self.turn)
            if self.triage is not None:
                self.triage.learn(outcome)
            if self.own_from > self.turn and self.totals.coverage.labels >= 10 * self.config.shortest:
                self._disinherit()
        issued.pending, issued.label, issued.number = False, label, self.totals.coverage.labels
        issued.fit = None if issued.fit is None else issued.fit.judged()
        for observer in self.observers:
            observer.judged(outcome, self.calibrator)
        if learning and self.scoring.is_tuning():
            self._tune([(output, outcome.truth)], temperature.LABELS)
        return outcome

    def correct(self, id: str, issued: IssuedAnswer, output: bytes, label: Any, time: float, now: float) -> Outcome:
        """Put a label in place of the one that an answer was judged by."""
        before = self._outcome(id, issued, output, issued.label, time, now, None)
        outcome, issued.label = self._outcome(id, issued, output, label, time, now, before), label
        if self.frozen is None and not math.isnan(outcome.score):
            self.calibrator.revise(outcome, outcome.score)
            if self.learner is not None:
                self.learner.corrected(outcome, before)
            if self.triage is not None:
                self.triage.learn(outcome)
        for observer in self.observers:
            observer.corrected(outcome, before)
        return outcome

    def inherit(self, other: "Model") -> None:
        """Begin with a sample of another version's scores. What was learned of its errors may not hold for this one."""
        self.calibrator.seed(other.calibrator.sample(8 * self.config.shortest))
        self.inherited, self.own_from = (self._tags or {}) | {"inherited_from": other.name}, limits.ENDLESS
        if self.learner is not None and other.learner is not None:
            self.learner.positive = other.learner.positive

    def _disinherit(self) -> None:
        old, self.calibrator = self.calibrator, new_calibrator(self.config, self.config.by)
        self.calibrator.take_over(old, self.clock(), 0)
        self.own_from = self.turn

    def _tune(self, examples: list[tuple[bytes, Any]], enough: int) -> None:
        """Once the temperature is fitted the windows start again, so they hold no event that it was fitted on."""
        if self.scoring.tune(examples, enough, self.turn):
            self._restart(self.config, "score")

    def _restart(self, config: ModelConfig, changed: str) -> Calibrator:
        """Begin with an empty calibrator and learner, and give the old calibrator."""
        old, self.calibrator = self.calibrator, new_calibrator(config, config.by)
        self.config, self.level, self.since = config, Level(config.alpha), self.turn
        self.learner = self._new_learner(self.since)
        for observer in self.observers:
            observer.restart(config, self.scoring.score, changed)
        return old

    def calibrate(self, examples: list[Example]) -> None:
        """Fill the windows from a calibration set, for which no answers are issued."""
        self.seeded = True
        self.checkpoints.hasten()
        if self.own_from > self.turn:
            self._disinherit()
        if self.scoring.is_tuning():
            step = max(2, len(examples) // temperature.LABELS)  # evenly through the set, which may be sorted
            self._tune([(each.output, each.truth) for each in examples[::step]], 0)
            examples = [example for index, example in enumerate(examples) if index % step]
        score, seeds = self.scoring.score, list[Seed]()
        for output, truth, context in examples:
            class_name = score.classes.names[truth] if isinstance(score, ClassScore) and truth is not None else None
            seeds.append(Seed(score.score(output, truth), context.group, class_name))
        self.calibrator.seed(seeds)
        if self.learner is not None:
            self.learner.seed([Lesson(-1, each.context, each.output, each.truth, None, 0.0, 0.0) for each in examples])
        qhat, outputs = self.calibrator.window().threshold(self.level), [example.output for example in examples]
        foreseeable = qhat != math.inf and not self.config.by and not (self._shaped and isinstance(score, ClassScore))
        sizes = [score.size(output, score.region(output, qhat)) for output in outputs if foreseeable]
        signals = [score.signals(output) for output in outputs]
        if self.triage is not None:
            self.triage.seed(
                [(signal, top == each.truth) for (signal, top), each in zip(signals, examples, strict=True)]
            )
        reference = Reference([seed.score for seed in seeds], signals, [size for size in sizes if size != math.inf])
        for observer in self.observers:
            observer.seed(reference)

    def recalibrate(self, recent: int, examples: list[Example]) -> None:
        """Start the windows and the reference period again: empty, from the `recent` newest labels, or from a set."""
        old, self.seeded, self.commanded = self._restart(self.config, "all"), False, True
        self.own_from = min(self.own_from, self.turn)
        first = min(sorted(old.turns())[-recent:], default=self.since) if recent and not examples else self.since
        self.calibrator.take_over(old, self.clock(), first)
        triage, self.triage = self.triage, self._new_triage()
        if triage is not None and self.triage is not None:
            self.triage.take_over(triage, first)
        if examples:
            self.calibrate(examples)

    def set_alpha(self, alpha: float) -> None:
        """Keep the scores. It lasts until the model's alpha is changed in the settings. Raises `SetupError`."""
        config, self.commanded = replace(self.config, alpha=alpha), self.calibrated()
        old = self._restart(config, "alpha")
        self.calibrator.take_over(old, self.clock(), None)

    def calibration(self) -> bytes:
        """All that answers depend on, for `restore`."""
        origin = self.seeded, self.commanded, self.inherited, self.own_from
        return bundled((self.config.alpha, self.scoring.recipes[-1].measure, origin), self._save_calibration)

    def restore(self, calibration: bytes) -> None:
        """Totals and pending predictions stay as they are. Raises `SetupError`."""
        (alpha, recipe, origin), stored = unbundled(calibration)
        same_score = tuple(recipe[:2]) == self.scoring.recipes[-1].measure
        require(same_score, f"model {self.name!r} has had another score since then")
        self._restart(replace(self.config, alpha=alpha), "alpha")
        self.triage = self._new_triage()
        self._load_calibration(stored, True)
        self.seeded, self.commanded, self.inherited, own_from = origin
        self.own_from = own_from if own_from == limits.ENDLESS else min(self.own_from, self.turn)

    def _save_calibration(self, saver: Saver) -> None:
        self.calibrator.save(saver, "")
        if self.learner is not None:
            self.learner.save(saver)
        if self.triage is not None:
            self.triage.save(saver)

    def _load_calibration(self, stored: Stored, same_alpha: bool) -> None:
        self.calibrator.load(stored, "", self.clock(), same_alpha)
        if self.learner is not None and same_alpha:
            self.learner.load(stored)
        if self.triage is not None:
            self.triage.load(stored)

    def freeze(self, frozen: bool) -> None:
        """While frozen, labels are judged and counted, but the threshold neither learns nor ages."""
        if frozen != (self.frozen is not None):
            self.frozen = self.turn if frozen else None

    def successor(self, inferred: str) -> "Model":
        """The same model under another score. Totals and pending predictions carry over, and the window is empty."""
        scoring = Scoring(self.config, inferred, self.scoring.classes)
        scoring.follow(self.scoring.recipes, self.turn)
        model = Model(self.identity, self.config, scoring)
        model.turn = self.turn
        model._load_observers({each.name: _dump(each) for each in self.observers}, "all")
        model.last, model.frozen, model.configured_alpha = self.last, self.frozen, self.configured_alpha
        model.life = self.life
        return model

    def _load_observers(self, parts: dict[str, Any], changed: str | None) -> None:
        for observer in self.observers:
            if (part := parts[observer.name]) is not None:
                if alarm := part["alarm"]:
                    observer.episodes = {key: Episode(*each) for key, each in alarm["episodes"].items()}
                    observer.begun, observer.evidence = alarm["count"], alarm["evidence"]
                observer.load(part)
        if changed:
            self._restart(self.config, changed)

    def save(self, saver: Saver) -> None:
        alphas = {"alpha": self.config.alpha, "configured_alpha": self.configured_alpha, "by": self.config.by}
        turns = {"predictions": self.turn, "since": self.since, "frozen": self.frozen, "last": self.last}
        flags = {"seeded": self.seeded, "commanded": self.commanded, "undecided": self.undecided}
        origin = {
            "inherited": self.inherited,
            "own_from": self.own_from,
            "life": self.life,
            "learned_at": self.learned_at,
        }
        saver.put("model", "", {"identity": self.identity, **alphas, **turns, **flags, **origin})
        self.scoring.save(saver)
        self._save_calibration(saver)
        self.checkpoints.save(saver)
        for observer in self.observers:
            saver.put_map("observer", observer.name, _dump(observer))


def _dump(observer: Observer) -> dict[str, Any]:
    alarm = {"episodes": observer.episodes, "count": observer.begun, "evidence": observer.evidence}
    return observer.dump() | {"alarm": alarm if observer.alarming else None}


def load_model(stored: Stored, configured: ModelConfig) -> Model:
    """The settings may differ from those under which it was saved. Raises `Rejected` if they do not suit it."""
    head, config = stored.get("model"), configured
    if configured.alpha == head["configured_alpha"]:
        with suppress(SetupError):  # a window that was shortened since may be too short for the alpha of a command
            config = replace(configured, alpha=head["alpha"])
    scoring, same_score = load_scoring(stored, config, head["predictions"])
    model, same_alpha = Model(Identity(*head["identity"]), config, scoring), head["alpha"] == config.alpha
    model.configured_alpha, model.frozen, model.last = configured.alpha, head["frozen"], head["last"] or 0.0
    model.turn = head["predictions"]
    model.since = head["since"] if head["by"] == config.by else head["predictions"]
    model.seeded, model.undecided, model.commanded = head["seeded"], head["undecided"], head["commanded"] and same_score
    parts = {name: stored.get_map("observer", name) for name in OBSERVERS}
    model._load_observers(parts, "all" if not same_score else None if same_alpha else "alpha")
    model.inherited, model.own_from = head.get("inherited"), head.get("own_from", 0)
    model.learner = model._new_learner(head["predictions"])
    model.life, model.learned_at = head.get("life", 0), head.get("learned_at", model.last)
    if same_score:
        model._load_calibration(stored, same_alpha)
        model.checkpoints.load(stored)
    return model

"""One model: its score answers, its calibrator sets the threshold, and its observers watch."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from zlib import crc32

from qhat_core import shaping
from qhat_core.calibrators.base import Calibrator, Query, Seed
from qhat_core.calibrators.mondrian import Mondrian
from qhat_core.calibrators.window import Level
from qhat_core.catalogue import METHODS, OBSERVERS
from qhat_core.config import ModelConfig
from qhat_core.effects import Answer, Outcome, Served
from qhat_core.errors import Reason, Rejected, SetupError, show
from qhat_core.events import Fields
from qhat_core.identity import Identity
from qhat_core.join.rows import Context, IssuedAnswer, Shape
from qhat_core.observers.base import Observer, Reference
from qhat_core.observers.totals import ModelTotals
from qhat_core.scores import temperature
from qhat_core.scores.base import Score
from qhat_core.scores.sets import ClassScore
from qhat_core.scoring import Scoring, load_scoring
from qhat_core.state.parts import Saver, Stored


class Example(NamedTuple):
    """A row of a calibration set."""

    output: bytes
    truth: Any
    group: str | None


def new_calibrator(config: ModelConfig, by: str | None) -> Calibrator:
    method = METHODS[config.method]
    if by is None:
        return method(config)
    inner = "class" if by == "both" else None
    return Mondrian(
        config, "class" if by == "class" else "group", method(config), lambda: new_calibrator(config, inner)
    )


class Model:
    def __init__(self, identity: Identity, config: ModelConfig, scoring: Scoring) -> None:
        self.identity, self.name, self.base = identity, str(identity), identity.model
        self.config, self.configured_alpha = config, config.alpha  # a command can give `config` another
        self.scoring = scoring
        self.level, self.calibrator = Level(config.alpha), new_calibrator(config, config.by)
        self.observers: list[Observer] = [kind(config, scoring.score) for kind in OBSERVERS.values()]
        self.totals = next(each for each in self.observers if isinstance(each, ModelTotals))
        self.since = 0  # the first turn answered under the present alpha and calibration
        self.frozen: int | None = None  # the turn at which learning was stopped
        self.last = 0.0  # when it last predicted
        self.seeded = False  # from a calibration set, which retiring the model would lose
        self.commanded = False  # whether a command has set its windows, which a calibration file must then leave alone
        self.undecided = False  # whether its next event may call for another score, as the field mapping has changed
        self.batch = -1  # the last of the engine's batches to change it
        self._ages = config.window_age is not None
        self._shaped = config.by in ("class", "both") or config.never_empty or config.p_values
        tags = {"model_version": identity.version, "horizon": identity.horizon}
        self._tags: Fields | None = {key: value for key, value in tags.items() if value} or None

    def clock(self) -> int:
        return self.totals.predictions if self.frozen is None else self.frozen

    def calibrated(self) -> bool:
        return self.commanded or self.calibrator.window().added > 0

    def issue(self, id: str, output: bytes, context: Context, now: float) -> tuple[Answer, IssuedAnswer]:
        """Answer a new prediction."""
        score, calibrator, query, self.last = (
            self.scoring.score,
            self.calibrator,
            Query(context, self.level, self.clock()),
            now,
        )
        if self._ages and self.frozen is None:
            calibrator.age(now, query)
        qhat = calibrator.threshold(query)
        if score.ceiling < qhat < math.inf:  # only the window can say that the level is out of reach; feedback cannot
            qhat = max(score.ceiling, calibrator.window(query).threshold(self.level))
        shape: Shape | None = None
        if self._shaped and isinstance(score, ClassScore):
            shape, qhat = shaping.shape(score, output, calibrator, query, qhat)
        tick = calibrator.count(query) if self.frozen is None else 0
        issued = IssuedAnswer(self.name, context, output, crc32(output), qhat, self.totals.predictions, tick, shape)
        answer = self._answer(score, id, output, issued)
        issued.automated = answer.automated is True
        signal, top = score.signals(output)
        served = Served(answer, issued, output, score.size(output, answer.region), signal, top)
        for observer in self.observers:
            observer.answered(served)
        return answer, issued

    def repeat(self, id: str, output: bytes, fields: Fields, issued: IssuedAnswer) -> Answer:
        """Give the answer that this prediction was given before. A former score may read the event differently."""
        score = self.scoring.at(issued.turn)
        if score is not self.scoring.score:
            output = score.read(id, fields)
        if crc32(output) != issued.digest and score.config.classes:
            with suppress(Rejected):  # it may have been answered before its left-out classes were known
                output = type(score)(replace(score.config, classes=()), score.classes).read(id, fields)
        if crc32(output) != issued.digest:
            raise Rejected(Reason.CONFLICT, f"model {show(self.name)} already predicted id {show(id)}, differently")
        self.totals.repeats += 1
        return self._answer(score, id, output, issued)

    def _answer(self, score: Score, id: str, output: bytes, issued: IssuedAnswer) -> Answer:
        qhat, more = issued.qhat, self._tags
        region: Any
        if issued.shape is not None and isinstance(score, ClassScore):
            region, shaped = shaping.fields(score, output, issued.shape)
            more = (more or {}) | shaped
        else:
            region = score.region(output, qhat)
        ok = qhat != math.inf and qhat <= score.ceiling
        status = "ok" if ok else "warming_up" if qhat == math.inf else "unreachable"
        automated = None
        if isinstance(score, ClassScore):
            automated = ok and len(region) == 1 and (more is None or "warming_up" not in more)
        return Answer(id, self.base, score.field, region, qhat if ok else None, status, more, automated)

    def check(self, issued: IssuedAnswer, output: bytes, label: Any) -> None:
        """Raise `Rejected` now if `judge` would later."""
        self.scoring.at(issued.turn).truth(output, label)

    def judge(self, id: str, issued: IssuedAnswer, output: bytes, label: Any, time: float, now: float) -> Outcome:
        """Judge a label, given at `time`, against the answer that was issued, and learn from it."""
        issued_by, present = self.scoring.at(issued.turn), self.scoring.score
        truth = issued_by.truth(output, label)
        score = issued_by.score(output, truth)
        covered, trial = issued_by.covers(output, truth, score, issued.qhat), issued.qhat != math.inf
        class_name = None
        if isinstance(issued_by, ClassScore):
            class_name = None if truth is None else issued_by.classes.names[truth]
            if issued.shape is not None:
                place = issued_by.place(output, truth)
                mark = shaping.OUT if place < 0 else issued.shape.marks[place]
                covered, trial = mark != shaping.OUT, trial and mark != shaping.UNCALIBRATED
        if issued_by is not present:  # kinds of score never share a window
            score = present.score(output, truth) if issued_by.name == present.name else math.nan
        trial, delay, issued.output = trial and issued.turn >= self.since, time - issued.context.time, None
        outcome = Outcome(id, issued, output, label, truth is not None, class_name, score, covered, trial, delay, now)
        learning = self.frozen is None and not math.isnan(score)
        if learning:
            self.calibrator.learn(outcome, issued.turn, self.totals.predictions, trial)
        for observer in self.observers:
            observer.judged(outcome, self.calibrator)
        if learning and self.scoring.is_tuning():
            self._tune([(output, truth)], temperature.LABELS)
        return outcome

    def _tune(self, examples: list[tuple[bytes, Any]], enough: int) -> None:
        """Once the temperature is fitted the windows start again, so they hold no event that it was fitted on."""
        if self.scoring.tune(examples, enough, self.totals.predictions):
            self._restart(self.config, "score")

    def _restart(self, config: ModelConfig, changed: str) -> Calibrator:
        """Begin with an empty calibrator, and give the old one."""
        old, self.calibrator = self.calibrator, new_calibrator(config, config.by)
        self.config, self.level, self.since = config, Level(config.alpha), self.totals.predictions
        for observer in self.observers:
            observer.restart(config, self.scoring.score, changed)
        return old

    def calibrate(self, examples: list[Example]) -> None:
        """Fill the windows from a calibration set, for which no answers are issued."""
        self.seeded = True
        if self.scoring.is_tuning():
            step = max(2, len(examples) // temperature.LABELS)  # evenly through the set, which may be sorted
            self._tune([(each.output, each.truth) for each in examples[::step]], 0)
            examples = [example for index, example in enumerate(examples) if index % step]
        score, seeds = self.scoring.score, list[Seed]()
        for output, truth, group in examples:
            class_name = score.classes.names[truth] if isinstance(score, ClassScore) and truth is not None else None
            seeds.append(Seed(score.score(output, truth), group, class_name))
        self.calibrator.seed(seeds)
        qhat, outputs = self.calibrator.window().threshold(self.level), [example.output for example in examples]
        foreseeable = qhat != math.inf and not self.config.by and not (self._shaped and isinstance(score, ClassScore))
        sizes = [score.size(output, score.region(output, qhat)) for output in outputs if foreseeable]
        signals = [score.signals(output) for output in outputs]
        reference = Reference(
            [seed.score for seed in seeds], signals, [size for size in sizes if size != math.inf], qhat
        )
        for observer in self.observers:
            observer.seed(reference)

    def recalibrate(self, recent: int, examples: list[Example]) -> None:
        """Start the windows and the reference period again: empty, from the `recent` newest labels, or from a set."""
        old, self.seeded, self.commanded = self._restart(self.config, "all"), False, True
        first = min(sorted(old.turns())[-recent:], default=self.since) if recent and not examples else self.since
        self.calibrator.take_over(old, self.clock(), first)
        if examples:
            self.calibrate(examples)

    def set_alpha(self, alpha: float) -> None:
        """Keep the scores. It lasts until the model's alpha is changed in the settings. Raises `SetupError`."""
        config, self.commanded = replace(self.config, alpha=alpha), self.calibrated()
        old = self._restart(config, "alpha")
        self.calibrator.take_over(old, self.clock(), None)

    def freeze(self, frozen: bool) -> None:
        """While frozen, labels are judged and counted, but the threshold neither learns nor ages."""
        if frozen != (self.frozen is not None):
            self.frozen = self.totals.predictions if frozen else None

    def successor(self, inferred: str) -> "Model":
        """The same model under another score. Totals and pending predictions carry over, and the window is empty."""
        scoring = Scoring(self.config, inferred, self.scoring.classes)
        scoring.follow(self.scoring.recipes, self.totals.predictions)
        model = Model(self.identity, self.config, scoring)
        model._load_observers({each.name: _dump(each) for each in self.observers}, "all")
        model.last, model.frozen, model.configured_alpha = self.last, self.frozen, self.configured_alpha
        return model

    def _load_observers(self, parts: dict[str, Any], changed: str | None) -> None:
        for observer in self.observers:
            if (part := parts[observer.name]) is not None:
                observer.load(part)
                if alarm := part["alarm"]:
                    observer.active = observer.announced = alarm["active"]
                    observer.begun, observer.evidence = alarm["count"], alarm["evidence"]
        if changed:
            self._restart(self.config, changed)

    def save(self, saver: Saver) -> None:
        alphas = {"alpha": self.config.alpha, "configured_alpha": self.configured_alpha, "by": self.config.by}
        turns = {"predictions": self.totals.predictions, "since": self.since, "frozen": self.frozen, "last": self.last}
        flags = {"seeded": self.seeded, "commanded": self.commanded, "undecided": self.undecided}
        saver.put("model", "", {"identity": self.identity, **alphas, **turns, **flags})
        self.scoring.save(saver)
        self.calibrator.save(saver, "")
        for observer in self.observers:
            saver.put("observer", observer.name, _dump(observer))


def _dump(observer: Observer) -> dict[str, Any]:
    alarm = {"active": observer.active, "count": observer.begun, "evidence": observer.evidence}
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
    model.since = head["since"] if head["by"] == config.by else head["predictions"]
    model.seeded, model.undecided, model.commanded = head["seeded"], head["undecided"], head["commanded"] and same_score
    parts = {name: stored.get("observer", name) for name in OBSERVERS}
    model._load_observers(parts, "all" if not same_score else None if same_alpha else "alpha")
    if same_score:
        model.calibrator.load(stored, "", model.clock(), same_alpha)
    return model

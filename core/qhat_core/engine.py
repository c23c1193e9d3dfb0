"""The state machine that every front end drives: events in, answers and notices out.

Invariants:
- A rejected event changes nothing but the count of rejects.
- A label is learned at most once per model, and only after that model's answer was issued.
- Results depend on the order and times of the events alone.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec import Struct

from qhat_core import limits
from qhat_core.answer import Answer
from qhat_core.classes import Classes
from qhat_core.config import DEADLINE, WAIT, JoinConfig, ModelConfig, require
from qhat_core.entries import Entry, Issued, Truth
from qhat_core.errors import Reason, Rejected, SetupError, show
from qhat_core.identity import Identity
from qhat_core.join import Join
from qhat_core.model import Example, Model
from qhat_core.scores import SCORES, Event, choose
from qhat_core.table import Table
from qhat_core.totals import StreamTotals
from qhat_core.values import check_label, identifier, optional


class AlarmChange(Struct, frozen=True):
    kind: str
    model: str
    active: bool
    at: int  # predictions read so far


class UnusableLabel(Struct, frozen=True):
    """A label that came early, and proved unusable once its prediction showed what kind of label was due."""

    id: str
    value: Any
    origin: Any
    error: Rejected


Notice = AlarmChange | UnusableLabel


class Engine:
    def __init__(
        self,
        config: ModelConfig,
        overrides: Mapping[str, ModelConfig],
        join: JoinConfig,
        notify: Callable[[Notice], None],
        tables: tuple[Table, Table] | None = None,
        wait: float = WAIT,
    ) -> None:
        """`wait` stands for `max_wait` where neither that nor a default label is set."""
        for each in (config, *overrides.values()):
            require(each.score in (None, *SCORES), f"score must be one of {', '.join(SCORES)}, not {show(each.score)}")
        self.config = config
        self.overrides = overrides
        silent = any(each.default_label is not None for each in (config, *overrides.values()))
        self.join = Join(join, join.max_wait or (DEADLINE if silent else wait), *(tables or (Table(), Table())))
        self.notify = notify
        self._default = join.model
        self.models: dict[str, Model] = {}
        self.totals = StreamTotals()
        self.now = 0.0
        self.retiring = True
        self.mapped: list[str] = []  # the outputs that the caller's field mapping names
        self.renamed: dict[str, str] = {}  # from a model's name in format 1, which its pending answers still bear
        self._round = min(3600.0, join.retire_after / 10)  # seconds between looks for idle models
        self.touched: set[str] = set()  # models that have changed since a caller last cleared this

    def config_of(self, model: str) -> ModelConfig:
        return self.overrides.get(model, self.config)

    def named(self, name: str) -> list[Model]:
        """All versions and horizons of the model of this name, or else the one whose full name it is."""
        models = self.models.values()
        return [m for m in models if m.identity.model == name] or [m for m in models if m.name == name]

    def advance(self, time: float) -> None:
        """Move the clock forward, never back, and expire what has waited too long."""
        if time > self.now:
            before, self.now = self.now, time
            if time // self._round != before // self._round and self.retiring:
                self._expire_due()
                self._retire()
        if self.now > self.join.deadline:
            self._expire_due()

    def predict(self, event: Event, time: float | None = None) -> Answer:
        """Answer a prediction, or raise `Rejected`. `time`, here and in `learn`, only measures label delay."""
        id = identifier(event.get("id"))
        group = optional(event, "group")
        model = self._model(event)
        classes = len(model.classes.names)
        try:
            output = model.score.read(id, event)
            return self.answer(id, model, output, group, self.now if time is None else time, event)
        except Rejected:
            model.forget_classes(classes)
            raise

    def answer(
        self, id: str, model: Model, output: bytes, group: str | None, time: float, event: Event | None
    ) -> Answer:
        """`predict`, once the model's present score has read the output."""
        entry = self._find(id)
        home = self.join.home(entry)
        for issued in entry.issued:
            if issued.model == model.name:
                answer = model.repeat(id, output, event, issued)
                self._admit(model)
                return answer
        self._admit(model)
        self.totals.predictions += 1
        issued = Issued()
        issued.output, issued.group, issued.time = output, group, time
        answer = model.issue(id, issued, self.now)
        entry.issued += (issued,)
        if entry.truths:
            self._use_early_label(id, entry, issued)
        if model.watch.changes:
            self._announce(model)
        if self.join.file(id, entry, home, self.now, True):
            self._expire_due()
        return answer

    def learn(self, event: Event, origin: Any = None, time: float | None = None) -> None:
        """Take a label, or raise `Rejected`."""
        id = identifier(event.get("id"))
        truth = Truth()
        truth.time, truth.value = self.now if time is None else time, check_label(event.get("label"))
        if len(event) > 2:
            truth.model, truth.horizon = optional(event, "model"), optional(event, "horizon")
        self.take(id, truth, origin)

    def take(self, id: str, truth: Truth, origin: Any) -> None:
        """`learn`, once the label has been read."""
        entry = self._find(id)
        home = self.join.home(entry)
        if entry.truths and entry.repeats(truth):
            self.totals.duplicate_labels += 1
            return
        mine = self._answers_for(entry, truth) if truth.model or truth.horizon else entry.issued
        if mine:
            self._judge_all(mine, truth)
        else:
            truth.origin = origin
            self.totals.early_labels += 1
            if entry.truths:
                self._make_room(entry)
        entry.truths += (truth,)
        if self.join.file(id, entry, home, self.now, not mine):
            self._expire_due()

    def _make_room(self, entry: Entry) -> None:
        """Of too many labels that wait under one id, the oldest expires."""
        early = [truth for truth in entry.truths if not truth.used]
        if len(early) >= min(limits.EARLY_LABELS, self.join.config.max_pending):
            entry.truths = tuple([truth for truth in entry.truths if truth is not early[0]])
            self.totals.early_labels -= 1
            self.totals.unmatched_labels += 1

    def calibrate(self, events: Iterable[Event], refuse: Callable[[Event, Rejected], None]) -> None:
        """Fill windows from events that carry both an output and a label. They get no answers."""
        for model, examples in self.examples(events, refuse).items():
            model.calibrate(examples)

    def examples(
        self, events: Iterable[Event], refuse: Callable[[Event, Rejected], None]
    ) -> dict[Model, list[Example]]:
        """By model. Raises `SetupError`, and changes nothing, if most of a model's labels are none of its classes."""
        by_model: dict[Model, list[Example]] = {}
        unknown: dict[Model, list[Any]] = {}
        before = {name: (model, len(model.classes.names)) for name, model in self.models.items()}
        for event in events:
            try:
                model, example, label = self._example(event)
            except Rejected as error:
                refuse(event, error)
                continue
            by_model.setdefault(model, []).append(example)
            if example.truth is None:
                unknown.setdefault(model, []).append(label)
        for model, labels in unknown.items():
            if 2 * len(labels) > len(by_model[model]):
                shown = ", ".join(list(dict.fromkeys(map(show, labels)))[:5])
                message = f"most labels, such as {shown}, are not among the classes {show(model.classes.names)}"
                self.models.clear()
                for name, (old, classes) in before.items():
                    old.forget_classes(classes)
                    self.models[name] = old
                raise SetupError(f"{message}; set classes to match")
        self.touched.update([model.name for model in by_model])
        return by_model

    def _example(self, event: Event) -> tuple[Model, Example, Any]:
        model, label, group = self._model(event), event.get("label"), optional(event, "group")
        classes = len(model.classes.names)
        try:
            output = model.score.read(identifier(event.get("id")), event)
            truth = model.score.truth(output, check_label(model.silence if label is None else label))
        except Rejected:
            model.forget_classes(classes)
            raise
        self.models[model.name], model.undecided = model, False
        return model, Example(output, truth, group), label

    def changed(self, model: Model) -> None:
        """Call after changing a model from outside."""
        self.touched.add(model.name)
        self._announce(model)

    def count_rejected(self, error: Rejected) -> None:
        self.totals.rejected[error.reason.value] = self.totals.rejected.get(error.reason, 0) + 1

    def _model(self, event: Event) -> Model:
        """The event's model. A new one exists only once it is admitted, with its first usable event."""
        key = optional(event, "model") or self._default
        model = self.models.get(key)
        if model is None or model.base != key or "horizon" in event or "model_version" in event:
            identity = Identity.of(event, self._default)
            model = self.models.get(key := str(identity))
            if model is None:
                if len(self.models) >= limits.MODELS:
                    raise Rejected(Reason.TOO_MANY_MODELS, f"model {show(key)} is past the limit of {limits.MODELS:,}")
                config = self.config_of(identity.model)
                return Model(identity, config, choose(event, config), Classes())
        if model.undecided and model.config.score is None:
            natural = choose(event, replace(model.config, classes=()))
            return model if natural == model.natural else model.successor(natural)
        return model

    def _admit(self, model: Model) -> None:
        self.models[model.name], model.undecided = model, False
        self.touched.add(model.name)

    def _find(self, id: str) -> Entry:
        """The entry of an id, or a new one."""
        entry = self.join.find(id)
        if entry is None:
            return Entry()
        if self.renamed:
            self._rename(entry)
        if entry.time + self.join.max_wait >= self.now:
            return entry
        # What is overdue never joins, even if expiry has fallen behind.
        self.join.remove(id, entry)
        self._expire(entry)
        return Entry()

    def _rename(self, entry: Entry) -> None:
        for issued in entry.issued:
            if issued.tick < 0:
                issued.model, issued.tick = self.renamed.get(issued.model, issued.model), 0

    def _answers_for(self, entry: Entry, truth: Truth) -> tuple[Issued, ...]:
        models = self.models
        return tuple(
            each for each in entry.issued if each.model in models and truth.is_for(models[each.model].identity)
        )

    def _judge_all(self, answers: tuple[Issued, ...], truth: Truth) -> None:
        """A label is rejected only if it suits none of the models that wait for it."""
        refusal = None
        for issued in answers:
            if issued.output is not None:
                try:
                    self._judge(issued, truth)
                except Rejected as error:
                    refusal = error
        if not truth.used:
            if refusal:
                raise refusal
            self.totals.duplicate_labels += 1
            truth.used = True

    def _use_early_label(self, id: str, entry: Entry, issued: Issued) -> None:
        judged = False
        for truth in entry.truths_for(self.models[issued.model].identity):
            early = not truth.used
            self.totals.early_labels -= early
            if judged:
                self.totals.duplicate_labels += early
                truth.used = True
                continue
            try:
                self._judge(issued, truth)
                judged = True
            except Rejected as error:
                if early:
                    entry.truths = tuple(other for other in entry.truths if other is not truth)
                    self.count_rejected(error)
                    self.notify(UnusableLabel(id, truth.value, truth.origin, error))

    def _judge(self, issued: Issued, truth: Truth) -> None:
        model = self.models[issued.model]
        if model.silence is None:
            model.judge(issued, truth.value, truth.time, self.now)
        else:  # spoken labels come sooner than silent ones, so to learn them now would bias the window
            model.check(issued, truth.value)
        truth.used, truth.origin = True, None
        model.totals.reported_labels += 1
        self.touched.add(model.name)
        if model.watch.changes:
            self._announce(model)

    def _expire_due(self) -> None:
        for _, entry in self.join.expire(self.now):
            self._rename(entry)
            self._expire(entry)

    def _expire(self, entry: Entry) -> None:
        for issued in entry.issued:
            if issued.output is not None:
                self._settle(self.models[issued.model], issued, entry)
        for truth in entry.truths:
            if not truth.used:
                self.totals.early_labels -= 1
                self.totals.unmatched_labels += 1

    def _settle(self, model: Model, issued: Issued, entry: Entry) -> None:
        """The wait is over. If it was cut short for lack of room, silence means nothing, so no label counts."""
        truth = next(iter(entry.truths_for(model.identity)), None)
        self.touched.add(model.name)
        if entry.time + self.join.max_wait < self.now and (truth or model.silence is not None):
            with suppress(Rejected):
                model.judge(
                    issued, truth.value if truth else model.silence, truth.time if truth else self.now, self.now
                )
                model.totals.default_labels += truth is None
                self._announce(model)
                return
        model.expire()

    def _retire(self) -> None:
        idle_since = self.now - self.join.config.retire_after
        for key, model in list(self.models.items()):
            if model.last and model.last < idle_since and not model.totals.pending and not model.seeded:
                del self.models[key]
                self.touched.add(key)
                self.totals.retired += 1

    def _announce(self, model: Model) -> None:
        while model.watch.changes:
            kind, active = model.watch.changes.pop(0)
            self.notify(AlarmChange(kind, model.name, active, self.totals.predictions))

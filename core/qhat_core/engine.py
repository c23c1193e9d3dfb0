"""The state machine that every front end drives: events in, answers and notices out.

Invariants:
- A rejected event changes nothing but the count of rejects.
- A label is learned at most once per model, and only after that model's answer was issued.
- Results depend on the order and times of the events alone.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct

from qhat_core import limits
from qhat_core.answer import Answer
from qhat_core.classes import Classes
from qhat_core.config import JoinConfig, ModelConfig, require
from qhat_core.errors import Reason, Rejected, show
from qhat_core.join import Entry, Issued, Join, Table, Truth
from qhat_core.model import Model
from qhat_core.scores import SCORES, Event, choose
from qhat_core.totals import StreamTotals
from qhat_core.values import check_label, name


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
    ) -> None:
        for each in (config, *overrides.values()):
            require(each.score in (None, *SCORES), f"score must be one of {', '.join(SCORES)}, not {show(each.score)}")
        self.config = config
        self.overrides = overrides
        self.join = Join(join, *(tables or (Table(), Table())))
        self.notify = notify
        self.models: dict[str, Model] = {}
        self.totals = StreamTotals()
        self.now = 0.0
        self.touched: set[str] = set()  # models that have changed since a caller last cleared this

    def config_of(self, model: str) -> ModelConfig:
        return self.overrides.get(model, self.config)

    def advance(self, time: float) -> None:
        """Move the clock forward, never back, and expire what has waited too long."""
        if time > self.now:
            self.now = time
        if self.join.due(self.now):
            for _, entry in self.join.expire(self.now):
                self._expire(entry)

    def predict(self, event: Event) -> Answer:
        """Answer a prediction, or raise `Rejected`."""
        id = name(event.get("id"), "id", Reason.BAD_ID)
        model, output = self._read(id, event)
        entry, home = self._find(id)
        for issued in entry.issued:
            if issued.model == model.name:
                return model.repeat(id, event, issued)
        self.totals.predictions += 1
        answer, issued = model.issue(id, output, self.now, self.now)
        entry.issued.append(issued)
        if entry.truths:
            self._use_early_label(id, entry, issued)
        self._announce(model)
        self.join.file(id, entry, home, self.now, renew=True)
        self.advance(self.now)
        return answer

    def learn(self, event: Event, origin: Any = None) -> None:
        """Take a label, or raise `Rejected`."""
        id = name(event.get("id"), "id", Reason.BAD_ID)
        named = event.get("model")
        model = None if named is None else name(named, "model", Reason.BAD_FIELD)
        truth = Truth(model, self.now, check_label(event.get("label")))
        entry, home = self._find(id)
        mine = [issued for issued in entry.issued if model is None or issued.model == model]
        if entry.truths and any(other.model == model for other in entry.truths):
            self.totals.duplicate_labels += 1
            return
        if mine:
            self._judge_all([issued for issued in mine if issued.output is not None], truth)
        else:
            truth.origin = origin
            self.totals.early_labels += 1
        entry.truths.append(truth)
        self.join.file(id, entry, home, self.now, renew=not mine)
        self.advance(self.now)

    def calibrate(self, examples: Iterable[Event], refuse: Callable[[Event, Rejected], None]) -> None:
        """Fill windows from events that carry both an output and a label. They get no answers."""
        by_model: dict[Model, list[tuple[bytes, Any]]] = {}
        for event in examples:
            try:
                model, output = self._read(name(event.get("id"), "id", Reason.BAD_ID), event)
                by_model.setdefault(model, []).append((output, model.score.truth(event.get("label"))))
            except Rejected as error:
                refuse(event, error)
        for model, rows in by_model.items():
            model.calibrate(rows)

    def count_rejected(self, error: Rejected) -> None:
        self.totals.rejected[error.reason.value] = self.totals.rejected.get(error.reason, 0) + 1

    def _read(self, id: str, event: Event) -> tuple[Model, bytes]:
        """The event's model and output. A model exists from its first usable event on."""
        named = event.get("model")
        key = self.join.config.model if named is None else name(named, "model", Reason.BAD_FIELD)
        model = self.models.get(key)
        if model is None:
            if len(self.models) >= limits.MODELS:
                raise Rejected(Reason.TOO_MANY_MODELS, f"model {show(key)} is past the limit of {limits.MODELS:,}")
            config = self.config_of(key)
            model = Model(key, config, choose(event, config.score), Classes())
        output = model.score.read(id, event)
        self.models[key] = model
        self.touched.add(key)
        return model, output

    def _find(self, id: str) -> tuple[Entry, Table | None]:
        """An entry that is overdue never joins, even if expiry has fallen behind."""
        entry, home = self.join.find(id)
        if home is None or entry.time + self.join.config.max_wait >= self.now:
            return entry, home
        home.remove(id, entry)
        self._expire(entry)
        return self.join.find(id)

    def _judge_all(self, open_answers: list[Issued], truth: Truth) -> None:
        """A label is rejected only if it suits none of the models that wait for it."""
        errors = []
        for issued in open_answers:
            try:
                self._judge(issued, truth)
            except Rejected as error:
                errors.append(error)
        if errors and not truth.used:
            raise errors[0]
        self.totals.duplicate_labels += not truth.used
        truth.used = True

    def _use_early_label(self, id: str, entry: Entry, issued: Issued) -> None:
        truth = entry.truth_for(issued.model)
        if truth is None:
            return
        for other in entry.truths:
            if not other.used and other.model in (None, issued.model):
                self.totals.early_labels -= 1
                self.totals.duplicate_labels += other is not truth
                other.used = other is not truth
        try:
            self._judge(issued, truth)
        except Rejected as error:
            if not truth.used:
                entry.truths.remove(truth)
                self.count_rejected(error)
                self.notify(UnusableLabel(id, truth.value, truth.origin, error))

    def _judge(self, issued: Issued, truth: Truth) -> None:
        model = self.models[issued.model]
        model.judge(issued, truth.value, truth.time, self.now)
        truth.used, truth.origin = True, None
        self.touched.add(model.name)
        self._announce(model)

    def _expire(self, entry: Entry) -> None:
        for issued in entry.issued:
            if issued.output is not None:
                self.models[issued.model].expire(issued)
                self.touched.add(issued.model)
        for truth in entry.truths:
            if not truth.used:
                self.totals.early_labels -= 1
                self.totals.unmatched_labels += 1

    def _announce(self, model: Model) -> None:
        while model.watch.changes:
            kind, active = model.watch.changes.pop(0)
            self.notify(AlarmChange(kind, model.name, active, self.totals.predictions))

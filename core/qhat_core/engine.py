"""The state machine that every front end drives: a batch of events in, its effects out.

Invariants:
- A rejected event changes nothing but the count of rejects.
- A label is learned at most once per model, and only after that model's answer was issued. One that differs, and was
  not sent earlier, takes its place.
- Results depend on the order and times of the events alone, and not on how they are cut into batches.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress

import msgspec

from qhat_core import commands, limits
from qhat_core.config import EngineConfig
from qhat_core.effects import AlarmChange, Answer, Effects, Outcome, Reject
from qhat_core.errors import Rejected, SetupError
from qhat_core.events import Command, Event, Labelling, Prediction, Skipped, Unreadable
from qhat_core.join.join import Join
from qhat_core.join.overdue import Overdue
from qhat_core.join.rows import Context, IssuedAnswer, JoinRow, Label
from qhat_core.join.table import Table
from qhat_core.model import Model, load_model
from qhat_core.models import Models
from qhat_core.records import record
from qhat_core.report import StreamTotals
from qhat_core.state import format_1, format_2
from qhat_core.state.parts import Key, Saver, by_model, decode, encode
from qhat_core.values import check_label, identifier, optional


class Engine:
    def __init__(self, config: EngineConfig, tables: tuple[Table, Table] | None = None) -> None:
        self.config, self.context = config, config.context
        self.join = Join(config, tables[0], tables[1]) if tables else Join(config, Table(), Table())
        self.models = Models(config)
        self.totals, self._overdue = StreamTotals(), Overdue({})
        self.now = 0.0
        self._round = min(3600.0, config.join.retire_after / 10)  # seconds between looks for idle models
        self._next_round = math.inf if config.finite else 0.0
        self._undoable, self._recording = not config.finite, config.outcomes
        self._renamed: dict[str, str] = {}  # from a model's name in format 1, which its pending answers still bear
        self._effects, self._batch, self._expiries = Effects(), 0, math.inf

    def process(self, events: list[Event], expiries: float = math.inf) -> Effects:
        """At most `expiries` ids expire, so that a caller can spread a large expiry over several commits."""
        self._batch, self._expiries = self._batch + 1, expiries
        for event in events:
            self._advance(event.time)
            try:
                if isinstance(event, Prediction):
                    self._predict(event)
                elif isinstance(event, Labelling):
                    self._label(event)
                else:
                    self._attend_to(event)
            except Rejected as error:
                self._reject(event, error)
            self._expire_due()
        effects, self._effects = self._effects, Effects()
        return effects

    def _predict(self, event: Prediction) -> None:
        fields = event.fields
        id, group = identifier(fields.get("id")), optional(fields, "group")
        model = self.models.find(fields)
        context = Context(self.now if event.at is None else event.at, group, model.context_values(fields))
        row, output, repeated = self._find(id), b"", None
        for earlier in () if row.closed else row.answers:
            if earlier.model == model.name and earlier.life == model.life:
                repeated = model.repeat(id, fields, earlier)
        if repeated is None:
            output = model.scoring.read(id, fields, model.scoring.score)
        if row.closed:
            row = self._reopened(id, row)
        if model.batch < 0 or model.undecided:
            new = not model.turn and not model.calibrated()
            if new and model.config.adapts and (other := self.models.predecessor(model)):
                model.inherit(other)
            self.models.admit(model)
        if repeated is None:
            row.read_at = event.read_at
        self._effects.answered.append(event)
        self._effects.answers.append(repeated or self._issue(id, row, model, output, context))
        self._changed(model)

    def _reopened(self, id: str, closed: JoinRow) -> JoinRow:
        """Past its deadline, an id is free to be used again. Labels that wait for another model go on waiting."""
        self.join.table_of(closed).remove(id, closed)
        row = JoinRow()
        row.labels = tuple([label for label in closed.labels if not label.used])
        return row

    def _issue(self, id: str, row: JoinRow, model: Model, output: bytes, context: Context) -> Answer:
        before = self.join.table_of(row) if row.order else None
        self.totals.predictions += 1
        answer, issued = model.issue(id, output, context, self.now)
        row.answers += (issued,)
        self.join.output_bytes += (float(len(output)) - self.join.output_bytes) / 1000
        if row.labels:
            self._use_early_label(id, row, model, issued)
        self.join.put(id, row, before, self.now, renew=True)
        return answer

    def _label(self, event: Labelling) -> None:
        if event.beside is not None and event.beside.rejected:
            return
        fields = event.fields
        id, value = identifier(fields.get("id")), check_label(fields.get("label"))
        label = Label(
            optional(fields, "model"), optional(fields, "horizon"), self.now if event.at is None else event.at, value
        )
        label.sent = float(event.time)
        row = self._find(id)
        before = self.join.table_of(row) if row.order else None
        answers = self._answers_for(row, label)
        rivals = row.rivals(label) if row.labels else None
        orphaned = not answers and any(self.models.of(issued) is None for issued in row.answers)
        repeats = rivals and not (answers or orphaned) and rivals[-1].value == label.value
        if rivals and (repeats or rivals[-1].sent > label.sent):
            self._pass_over(id, row, rivals[-1], label)
            return
        if answers:
            label.used = True
            if not self._judge_all(id, row, answers, label):
                if rivals:
                    self._pass_over(id, row, rivals[-1], label)
                    return
                self.totals.duplicate_labels += 1
            for rival in rivals or ():
                row.drop(rival)
        elif orphaned:
            self.totals.unmatched_labels += 1  # its model has been removed
            label.used = True
            row.labels = tuple([each for each in row.labels if not (each.used and each in (rivals or ()))])
        else:
            self._hold(id, row, label, event.origin)
            row.read_at = event.read_at
        row.labels += (label,)
        self.join.put(id, row, before, self.now, renew=not label.used)

    def _pass_over(self, id: str, row: JoinRow, standing: Label, label: Label) -> None:
        """A label says nothing new. If it confirms the one that stands, what was sent in between is older news."""
        self.totals.duplicate_labels += 1
        if label.sent > standing.sent:
            standing.sent = label.sent
            self.join.table_of(row).replace(id, row)

    def _attend_to(self, event: Event) -> None:
        if isinstance(event, Unreadable):
            self._reject(event, event.error)
        elif isinstance(event, Skipped):
            self.totals.filtered += event.filtered
            self.totals.lost_input += event.lost
        elif isinstance(event, Command):
            result = commands.apply(event, self.models, self.join.settled, self.now)
            self._effects.notices.append(result)
            self.totals.retired = self.models.retired
            for change in result.changes if result.applied else ():
                self._effects.changed.append(change.model)
                if change.model in self.models.by_name:
                    self._changed(self.models.by_name[change.model])

    def _reject(self, event: Event, error: Rejected) -> None:
        if isinstance(event, Prediction):
            event.rejected = True
        self.totals.rejected[error.reason.value] = self.totals.rejected.get(error.reason, 0) + 1
        self._effects.notices.append(Reject(event, error))

    def _changed(self, model: Model) -> None:
        if model.batch != self._batch:
            model.batch = self._batch
            self._effects.changed.append(model.name)
        while model.news:
            episode, began = model.news.pop(0)
            change = AlarmChange(episode.kind, model.name, began, self.totals.predictions, self.now, episode)
            self._effects.notices.append(change)

    # The join

    def _find(self, id: str) -> JoinRow:
        """The row of an id, or a new one."""
        row = self.join.find(id)
        if row is None:
            return JoinRow()
        self.rename(row)
        if row.time + self.join.max_wait >= self.now:
            return row
        self.join.table_of(row).remove(id, row)  # what is overdue never joins, even if expiry has fallen behind
        self._expire(id, row)
        return self.join.find(id) or JoinRow()

    def rename(self, row: JoinRow) -> None:
        """Give the answers of format 1 the present names of their models."""
        for issued in row.answers:
            if issued.tick < 0:
                issued.model, issued.tick = self._renamed.get(issued.model, issued.model), 0

    def _answers_for(self, row: JoinRow, label: Label) -> tuple[IssuedAnswer, ...]:
        found = []
        for issued in row.answers:
            if (model := self.models.of(issued)) is not None and label.is_for(model.identity):
                found.append(issued)
        return tuple(found)

    def _hold(self, id: str, row: JoinRow, label: Label, origin: object) -> None:
        """An early label waits. Of too many under one id, the oldest expires."""
        if (expired := self._overdue.find(id)) and (model := self.models.by_name.get(expired[0])):
            model.totals.came_late((label.time or self.now) - expired[1])
            self._changed(model)
        early, label.origin = [each for each in row.labels if not each.used], origin
        if len(rivals := [each for each in row.rivals(label) if not each.used]) > 1:
            row.drop(rivals[0])  # the other stays in reserve, as the latest may prove unusable
            self.totals.duplicate_labels += 1
        elif len(early) >= min(limits.EARLY_LABELS, self.join.max_pending):
            row.drop(early[0])
            self.totals.unmatched_labels += 1
        else:
            self.totals.early_labels += 1

    def _judge_all(self, id: str, row: JoinRow, answers: tuple[IssuedAnswer, ...], label: Label) -> bool:
        """Say whether it was news to any model. A label is rejected only if it suits none of those that it is for."""
        refusal, suited, news = None, False, False
        for issued in answers:
            if (model := self.models.of(issued)) is None or issued.output is None:
                continue
            if issued.label is not None and any(
                each.vagueness() < label.vagueness() for each in row.labels_for(model.identity)
            ):
                suited = True
                continue
            try:
                news, suited = self._take(id, model, issued, issued.output, label) or news, True
            except Rejected as error:
                refusal = error
        if refusal and not suited:
            raise refusal
        return news

    def _use_early_label(self, id: str, row: JoinRow, model: Model, issued: IssuedAnswer) -> None:
        """The latest usable one stands."""
        standing: Label | None = None
        for label in row.labels_for(model.identity):
            early, label.used = not label.used, True
            self.totals.early_labels -= early
            if standing is None:
                try:
                    self._take(id, model, issued, issued.output or b"", label)
                    standing, label.origin = label, None
                except Rejected as error:
                    if early:
                        row.drop(label)
                        self._reject(Labelling(label.time, label.origin, None, {"id": id, "label": label.value}), error)
            elif label.vagueness() == standing.vagueness():
                model.totals.corrected_labels += early
                row.drop(label)
            else:
                self.totals.duplicate_labels += early

    def _take(self, id: str, model: Model, issued: IssuedAnswer, output: bytes, label: Label) -> bool:
        """Say whether the label was news."""
        first = issued.label is None
        if first and model.scoring.default_label is None:
            self._judge(id, model, issued, output, label)
        elif not model.changes(issued, output, label.value):
            return False
        elif issued.pending:  # reported labels come sooner than silent ones, so to learn them now would bias the window
            issued.label = label.value
            model.totals.corrected_labels += not first
        else:
            self._emit(model, model.correct(id, issued, output, label.value, label.time, self.now))
        model.totals.reported_labels += 1
        model.totals.label_pulse.beat(self.now)
        self._changed(model)
        return True

    def _judge(self, id: str, model: Model, issued: IssuedAnswer, output: bytes, label: Label) -> None:
        checkpoints, labels = model.checkpoints, model.totals.coverage.labels
        if self._undoable and checkpoints.due(self.now, labels) and model.frozen is None:
            model.changes(issued, output, label.value)  # as a rejected label must change nothing
            checkpoints.add(model.learned_at, model.calibration(), self.now, labels, len(self.models.by_name))
        self._emit(model, model.judge(id, issued, output, label.value, label.time, self.now))

    def _emit(self, model: Model, outcome: Outcome) -> None:
        model.learned_at = self.now
        self._effects.outcomes.append(outcome)
        if self._recording:
            self._effects.records.append(record(model, outcome))

    # Time

    def _advance(self, time: float) -> None:
        """Move the clock forward, never back."""
        self.now = max(self.now, time)
        self._expire_due()
        if self.now >= self._next_round:
            self._next_round = (self.now // self._round + 1) * self._round
            began = self._next_round - self._round
            self.models.retire(idle := self.models.idle(began - self.config.join.retire_after))
            self._effects.changed.extend(idle)
            self.totals.retired = self.models.retired

    def _expire_due(self) -> None:
        while self.now > self.join.deadline and self._effects.expired < self._expiries:
            if (found := self.join.expire_one(self.now)) is not None:
                self._effects.expired += 1
                self.rename(found[1])
                self._expire(found[0], found[1])

    def _expire(self, id: str, row: JoinRow) -> None:
        """A row whose answers were judged at their deadline is kept, as their labels can still be corrected."""
        if self._waits_on(row):
            self.join.put(id, row, None, min(self.now, row.read_at), renew=True)
            return
        judged = False
        for issued in row.answers:
            if issued.pending and (model := self.models.of(issued)) is not None:
                if self._settle(id, row, model, issued, issued.output or b""):
                    judged = True
                else:
                    model.totals.expire()
                self._overdue.note(id, model.name, issued.context.time)
                self._changed(model)
            if issued.pending:
                issued.pending, issued.output = False, None
        unused = [label for label in row.labels if not label.used]
        self.totals.early_labels -= len(unused)
        self.totals.unmatched_labels += len(unused)
        if judged:
            row.labels, row.closed = tuple([label for label in row.labels if label.used]), True
            self.join.put(id, row, None, self.now, renew=True)

    def _waits_on(self, row: JoinRow) -> bool:
        """An event with no time may have come at any point of a backlog, so its wait counts from when it was read."""
        aged = row.time + self.join.max_wait < self.now <= row.read_at + self.join.max_wait
        return aged and row.waits() and row.read_at - row.time > self.join.max_wait / 100

    def _settle(self, id: str, row: JoinRow, model: Model, issued: IssuedAnswer, output: bytes) -> bool:
        """Judge an answer at its deadline, if it can be. If its wait was cut short, silence means nothing."""
        labels, default = row.labels_for(model.identity), model.scoring.default_label
        if row.time + self.join.max_wait < self.now and (labels or default is not None):
            with suppress(Rejected):
                self._judge(id, model, issued, output, labels[0] if labels else Label(None, None, self.now, default))
                model.totals.default_labels += not labels
                return True
        return False

    # State. The rows of the join are stored by whoever holds its tables.

    def save(self, saver: Saver, models: Iterable[str]) -> dict[Key, bytes | None]:
        """The parts that have changed, given the models that have."""
        for name in ["", *models]:
            saver.begin(name)
            if not name:
                head = {
                    "now": self.now,
                    "order": self.join.order,
                    "output_bytes": self.join.output_bytes,
                    "mapped": self.config.mapped,
                    "renamed": self._renamed,
                }
                saver.put("engine", "", head | {"totals": self.totals})
                if saver.last_version("engine", "settings", self) is not self:
                    saver.put("engine", "settings", self.config)
                saver.put_map("engine", "overdue", {"slots": encode(self._overdue.slots)})
            elif name in self.models.by_name:
                self.models.by_name[name].save(saver)
            saver.end()
        return saver.take()

    def load(self, parts: Mapping[Key, bytes]) -> list[str]:
        """Fill a new engine, and give the models to save at the next chance, as their parts may be out of date."""
        stored = by_model(parts)
        if not stored:
            return []
        settings = stored[""].get("engine", "settings")
        head, overdue = stored[""].get("engine"), stored.pop("").get_map("engine", "overdue")
        self._overdue = Overdue(decode(overdue["slots"]) if overdue else {})
        self.now, self.join.order, self._renamed = head["now"], head["order"], head.get("renamed", {})
        self.totals = msgspec.convert(head["totals"], StreamTotals)
        self.models.retired, self.join.output_bytes = self.totals.retired, head.get("output_bytes", 0.0)
        self._next_round = max(self._next_round, (self.now // self._round + 1) * self._round)
        for name, its_parts in sorted(stored.items()):
            if format_1.is_format_1(its_parts):
                format_1.upgrade(its_parts)
            elif settings is not None:
                format_2.add_terms(its_parts, settings)
            try:
                model = load_model(its_parts, self.config.of(its_parts.get("model")["identity"][0]))
            except Rejected as error:
                raise SetupError(f"the settings do not suit the stored model {name!r}: {error}") from None
            model.undecided |= tuple(head.get("mapped", ())) != self.config.mapped
            self.models.by_name[model.name] = model
            if model.name != name:
                self._renamed[name] = model.name
        return sorted({*stored, *self.models.by_name})

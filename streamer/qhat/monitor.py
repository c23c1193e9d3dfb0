"""The Python API: the engine of `run` and `replay`, with no Kafka."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from msgspec import Raw
from numpy.typing import ArrayLike

from qhat.pipeline import Pipeline, log_alarm
from qhat.reading import arrays
from qhat.settings.loading import Settings, known, refuse_unknown
from qhat.web.notebook import Report, shown
from qhat_core.catalogue import EVENT_FIELDS
from qhat_core.commands import ACTIONS
from qhat_core.config import EngineConfig, JoinConfig, ModelConfig, require
from qhat_core.effects import AlarmChange, Answer, Change, Effects, Reject, Result
from qhat_core.errors import Rejected, SetupError
from qhat_core.events import Command, Labelling, Prediction, Unreadable
from qhat_core.identity import Identity
from qhat_core.join.rows import restored_row
from qhat_core.join.table import pack
from qhat_core.report import StreamTotals, report
from qhat_core.state.parts import VERSION, Saver, decode, encode

__all__ = ["Answer", "Monitor", "RejectedRows"]
log = logging.getLogger("qhat")
_BATCH = 100  # rows. So few make too few objects at a time to set off the garbage collector.


def _named(model: str | None) -> str | None:
    """An empty name means every model, as none does."""
    return None if isinstance(model, str) and not model else model


class RejectedRows(Rejected):
    """Some rows of a batch were rejected. All the others took effect."""

    def __init__(self, errors: dict[int, Rejected], answers: list[Answer | None]) -> None:
        row, first = next(iter(errors.items()))
        super().__init__(first.reason, f"{len(errors)} of the rows cannot be used; row {row}: {first}")
        self.errors = errors
        self.answers = answers


class Monitor:
    """Answers predictions and learns from labels.

    Keyword arguments are the settings of the command line. `models` maps a model's name to its own settings, and
    `clock` tells the time in seconds. `outcomes` is called with the record of each judged answer.
    """

    _outcomes: Callable[[dict[str, Any]], object] | None = None

    def __init__(
        self,
        *,
        models: Mapping[str, Mapping[str, Any]] | None = None,
        clock: Callable[[], float] = time.time,
        outcomes: Callable[[dict[str, Any]], object] | None = None,
        **settings: Any,
    ) -> None:
        refuse_unknown(settings, known(ModelConfig, JoinConfig), "Monitor()")
        for model, own in (models or {}).items():
            refuse_unknown(own, known(ModelConfig), f"the settings of model {model!r}")
        self._pipeline = Pipeline(replace(Settings(settings, models or {}).engine(), outcomes=outcomes is not None))
        self._clock, self._outcomes = clock, outcomes

    @property
    def _context(self) -> frozenset[str]:
        return self._pipeline.engine.context

    def __getstate__(self) -> dict[str, Any]:
        """The engine is pickled in the stored format, which is the same whether or not qhat is compiled."""
        state, engine = dict(vars(self)), self._pipeline.engine
        del state["_pipeline"]
        tables = [
            encode({id: Raw(pack(row)) for id, row in each.held.items()})
            for each in (engine.join.waiting, engine.join.settled)
        ]
        settings = engine.config.general, engine.config.own, engine.config.join
        return state | {"_engine": (VERSION, settings, engine.save(Saver({}), engine.models.by_name), tables)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        version, settings, parts, tables = vars(self).pop("_engine")
        require(version <= VERSION, f"this monitor was saved by a newer qhat, in format {version}")
        self._pipeline = Pipeline(replace(EngineConfig(*settings), outcomes=self._outcomes is not None), None, parts)
        join = self._pipeline.engine.join
        for table, stored in zip((join.waiting, join.settled), tables, strict=True):
            for id, row in decode(stored).items():
                table.append(id, restored_row(row))

    def predict_one(self, id: object, **fields: Any) -> Answer:
        """Answer one prediction, given as the fields of an event. Raises `Rejected`."""
        at = None
        if not EVENT_FIELDS.issuperset(fields):
            arrays.check_fields(tuple(fields), self._context)
            at = self._time_in(fields)
        fields["id"] = id
        effects = self._pipeline.run([Prediction(self._now(), None, 0, fields, at)])
        if (effects.notices or effects.records) and (errors := self._errors(effects)):
            raise errors[0]
        return effects.answers[0]

    def _now(self) -> float:
        """If the clock is set back, a correction must still count as later than its label."""
        return max(self._clock(), self._pipeline.engine.now)

    def _time_in(self, fields: dict[str, Any]) -> float | None:
        try:
            return arrays.time_in(fields, self._context)
        except Rejected as error:
            self._pipeline.run([Unreadable(None, None, error)])  # to be counted
            raise

    def learn_one(
        self, id: object, label: Any, model: str | None = None, horizon: object = None, time: object = None
    ) -> None:
        """Take the truth for an id, before or after its prediction. Raises `Rejected`."""
        fields = {
            "id": id,
            "label": label[0] if getattr(label, "shape", None) == (1,) and not hasattr(label, "index") else label,
        }
        if model is not None or horizon is not None:
            fields |= {"model": _named(model), "horizon": horizon}
        at = None if time is None else self._time_in({"time": time})
        effects = self._pipeline.run([Labelling(self._now(), None, 0, fields, at)])
        if (effects.notices or effects.records) and (errors := self._errors(effects)):
            raise errors[0]

    def predict_many(self, ids: ArrayLike, model: str | None = None, **columns: ArrayLike) -> list[Answer]:
        """`predict_one` for each row of the arrays. Raises `RejectedRows` after the last row."""
        return self._many(arrays.Rows({"id": ids, **columns}, model, self._context), labels=False)

    def learn_many(
        self, ids: ArrayLike, labels: ArrayLike, model: str | None = None, time: ArrayLike | None = None
    ) -> None:
        """`learn_one` for each row of the arrays. Raises `RejectedRows` after the last row."""
        columns = {"id": ids, "label": labels} | ({} if time is None else {"time": time})
        self._many(arrays.Rows(columns, _named(model)), labels=True)

    def _many(self, rows: arrays.Rows, labels: bool) -> list[Answer]:
        answers, errors = list[Answer](), dict[int, Rejected]()
        for effects in self._pipeline.pump(rows.events(self._now(), labels), _BATCH):
            answers += effects.answers
            errors |= self._errors(effects)
        if errors:
            rest = iter(answers)
            raise RejectedRows(errors, [None if row in errors else next(rest, None) for row in range(rows.count)])
        return answers

    def calibrate(self, labels: ArrayLike, model: str | None = None, **columns: ArrayLike) -> None:
        """Fill the window from held-out outputs and their labels. Raises `RejectedRows` after the last row."""
        given = arrays.Rows({"label": labels, **columns}, model, self._context)
        rows = [{"id": row, **given.fields(row), "row": row} for row in range(given.count)]
        if (result := self._obey(Command(None, "calibrate", rows=rows))).refused:
            raise RejectedRows({fields["row"]: error for fields, error in result.refused}, [])

    def command(self, action: str, model: str | None = None, **options: Any) -> list[Change]:
        """As on the command line, with `recent`, `alpha`, `to`, `force` and `dry_run`. Raises `SetupError`."""
        require(action in ACTIONS, f"action must be one of {', '.join(ACTIONS)}")
        refuse_unknown(options, ("recent", "alpha", "to", "force", "dry_run"), "command()")
        return self._obey(Command(None, action, model or self._pipeline.engine.config.join.model, **options)).changes

    def _obey(self, command: Command) -> Result:
        self._errors(effects := self._pipeline.run([command]))
        (result,) = (notice for notice in effects.notices if isinstance(notice, Result))
        if result.error:
            raise SetupError(result.error)
        return result

    def report(self, model: str | None = None) -> Report:
        """A model's threshold, totals and alarms. Raises `KeyError` before the model's first event."""
        engine = self._pipeline.engine
        name, models = model or engine.config.join.model, engine.models.by_name
        return shown(report(models.get(str(Identity(name))) or models[name]))

    @property
    def totals(self) -> StreamTotals:
        """The counts that belong to no one model."""
        return self._pipeline.engine.totals

    def _errors(self, effects: Effects) -> dict[int, Rejected]:
        """Those of the caller's own rows, by row. Other notices are logged, and outcomes are handed over."""
        for record in effects.records:
            assert self._outcomes is not None
            self._outcomes(record)
        errors = {}
        for notice in effects.notices:
            if isinstance(notice, AlarmChange):
                log_alarm(notice)
            elif isinstance(notice, Reject) and notice.event.cargo is not None:
                errors[notice.event.cargo] = notice.error
            elif isinstance(notice, Reject) and isinstance(notice.event, Labelling):
                log.warning("the early label for id %r was rejected: %s", notice.event.fields["id"], notice.error)
        return errors

"""The Python API: the engine of `run` and `replay`, with no Kafka."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qhat.notices import log_notice
from qhat.settings import build, known, refuse_unknown
from qhat_core import batch
from qhat_core.answer import Answer
from qhat_core.config import JoinConfig, ModelConfig, require
from qhat_core.engine import Engine
from qhat_core.entries import Entry
from qhat_core.errors import Rejected
from qhat_core.identity import Identity
from qhat_core.record import decode, encode
from qhat_core.report import Report, report
from qhat_core.scores import EVENT_FIELDS
from qhat_core.scores.vectors import class_names
from qhat_core.state import VERSION, Saver, load
from qhat_core.totals import StreamTotals

_WIDE = ("probs", "logits", "box", "answers", "claims")  # fields whose value is a row of several
_OPTIONAL = ("model", "model_version", "horizon", "group", "sigma", "lower", "upper")  # whose absence is no error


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
    `clock` tells the time in seconds.
    """

    def __init__(
        self,
        *,
        models: Mapping[str, Mapping[str, Any]] | None = None,
        clock: Callable[[], float] = time.time,
        **settings: Any,
    ) -> None:
        refuse_unknown(settings, known(ModelConfig, JoinConfig), "Monitor()")
        overrides = {}
        for model, own in (models or {}).items():
            refuse_unknown(own, known(ModelConfig), f"the settings of model {model!r}")
            overrides[model] = build(ModelConfig, {**settings, **own})
        self._engine = Engine(build(ModelConfig, settings), overrides, build(JoinConfig, settings), log_notice)
        self._clock = clock

    def __getstate__(self) -> dict[str, Any]:
        """The engine is pickled in the stored format, which is the same whether or not qhat is compiled."""
        engine = self._engine
        tables = [encode(dict(table.held.items())) for table in (engine.join.waiting, engine.join.settled)]
        settings = engine.config, engine.overrides, engine.join.config
        return vars(self) | {"_engine": (VERSION, settings, Saver({}).changes(engine, engine.models), tables)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version, (config, overrides, join), parts, tables = state["_engine"]
        require(version <= VERSION, f"this monitor was saved by a newer qhat, in format {version}")
        load(engine := Engine(config, overrides, join, log_notice), parts)
        for table, stored in zip((engine.join.waiting, engine.join.settled), tables, strict=True):
            for id, entry in decode(stored, dict[str, Entry]).items():
                table.append(id, entry)
        vars(self).update(state, _engine=engine)

    def predict_one(self, id: object, **event: Any) -> Answer:
        """Answer one prediction, given as the fields of an event. Raises `Rejected`."""
        if not EVENT_FIELDS.issuperset(event):
            _check_fields(tuple(event))
        event["id"] = id
        self._engine.advance(self._clock())
        try:
            return self._engine.predict(event)
        except Rejected as error:
            self._engine.count_rejected(error)
            raise

    def learn_one(self, id: object, label: Any, model: str | None = None, horizon: object = None) -> None:
        """Take the truth for an id, before or after its prediction. Raises `Rejected`."""
        if type(label) is np.ndarray and label.shape == (1,):
            label = label[0]
        self._engine.advance(self._clock())
        try:
            self._engine.learn(
                {"id": id, "label": label, "model": model, "horizon": horizon}
                if model or horizon is not None
                else {"id": id, "label": label}
            )
        except Rejected as error:
            self._engine.count_rejected(error)
            raise

    def predict_many(self, ids: ArrayLike, model: str | None = None, **columns: ArrayLike) -> list[Answer]:
        """`predict_one` for each row of the arrays. Raises `RejectedRows` after the last row."""
        _check_fields(tuple(columns))
        engine, listed, probs = self._engine, _listed("id", ids), columns.get("probs")
        engine.advance(self._clock())
        known = engine.models.get(base := model or engine.join.config.model)
        plain = (
            known
            and known.base == base
            and len(columns) == 1
            and type(probs) is np.ndarray
            and probs.shape[:1] == (len(listed),)
        )
        answers: list[Any] = []
        errors: dict[int, Rejected] = {}
        if known and plain and (outputs := known.score.read_many(np.asarray(probs))):
            answers, errors = batch.predict(engine, known, listed, outputs)
        else:
            for index, row in enumerate(_rows({"id": listed, **columns})):
                try:
                    answers.append(self.predict_one(model=model, **row))
                except Rejected as error:
                    answers.append(None)
                    errors[index] = error
        if errors:
            raise RejectedRows(errors, answers)
        return answers

    def learn_many(self, ids: ArrayLike, labels: ArrayLike, model: str | None = None) -> None:
        """`learn_one` for each row of the arrays. Raises `RejectedRows` after the last row."""
        lists = _lists({"id": ids, "label": labels})
        self._engine.advance(self._clock())
        if errors := batch.learn(self._engine, model, lists["id"], lists["label"]):
            raise RejectedRows(errors, [None] * len(lists["id"]))

    def calibrate(self, labels: ArrayLike, model: str | None = None, **columns: ArrayLike) -> None:
        """Fill the window from held-out outputs and their labels. Raises `RejectedRows` after the last row."""
        _check_fields(tuple(columns))
        errors: dict[int, Rejected] = {}
        rows = ({"id": i, "model": model, **row} for i, row in enumerate(_rows({"label": labels, **columns})))
        self._engine.calibrate(rows, lambda row, error: errors.__setitem__(row["id"], error))
        if errors:
            raise RejectedRows(errors, [])

    def report(self, model: str | None = None) -> Report:
        """A model's threshold, totals and alarms. Raises `KeyError` before the model's first event."""
        name, models = model or self._engine.join.config.model, self._engine.models
        return report(models.get(str(Identity(name))) or models[name])

    @property
    def totals(self) -> StreamTotals:
        """The counts that belong to no one model."""
        return self._engine.totals


@lru_cache(maxsize=256)
def _check_fields(given: tuple[str, ...]) -> None:
    """Unknown fields are ignored, as in any event, but not one that was surely meant to have an effect."""
    for key in set(given) - EVENT_FIELDS:
        require(key not in known(ModelConfig, JoinConfig), f"{key} is a setting, not a field; give it to Monitor()")
        for field in _OPTIONAL:
            require(field in given or not _misspells(key, field), f"{key} is not a field; did you mean {field}?")


def _misspells(key: str, field: str) -> bool:
    """By letter case, by the order of its letters, or by one letter more or less inside it."""
    key, (short, long) = key.lower(), sorted((key.lower(), field), key=len)
    one_off = any(long[:i] + long[i + 1 :] == short for i in range(1, len(long) - (long == field)))
    return one_off or (key[:1] == field[0] and sorted(key) == sorted(field))


def _listed(field: str, column: Any) -> Any:
    """An array or a data frame as a list of rows. The headings of probabilities or logits name their classes."""
    if isinstance(column, list | tuple | range):
        return column
    array = np.atleast_1d(column)
    names = class_names(getattr(column, "columns", ())) if field in ("probs", "logits", "claims") else None
    if names:
        return [dict(zip(names, row, strict=True)) for row in array.tolist()]
    return (array[:, 0] if array.shape[1:] == (1,) and field not in _WIDE else array).tolist()


def _lists(columns: Mapping[str, ArrayLike]) -> dict[str, Sequence[Any]]:
    lists = {key: _listed(key, column) for key, column in columns.items()}
    lengths = {key: len(column) for key, column in lists.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the arrays must have one length, but their lengths are {lengths}")
    return lists


def _rows(columns: Mapping[str, ArrayLike]) -> Iterator[dict[str, Any]]:
    lists = _lists(columns)
    return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))

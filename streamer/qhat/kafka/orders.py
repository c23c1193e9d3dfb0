"""Commands to running shards, and their results. Both are JSON on the commands topic, which is their record."""

import logging
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from qhat.kafka.messages import Message, Record
from qhat_core import control
from qhat_core.engine import Engine
from qhat_core.errors import Rejected, SetupError, show
from qhat_core.report import report
from qhat_core.scores import Event

log = logging.getLogger("qhat")
COMMAND, RESULT, START = b"command", b"result", b"start"  # the keys of the kinds of record
LIMIT = 10 << 20  # bytes in a command, which can carry a calibration set


class Order(Struct, omit_defaults=True):
    id: str
    action: Literal["recalibrate", "set-alpha", "freeze", "resume"]
    model: str  # with all its versions and horizons, unless it names one
    sender: str = ""
    recent: int = 0
    alpha: float = 0.0
    rows: list[dict[str, Any]] = []


class Change(Struct):
    model: str
    before: float | None
    after: float | None
    window: int


class Result(Struct):
    id: str
    shard: int
    changes: list[Change]
    error: str | None = None


class _Named(Struct):
    id: str


def order_id(record: Record) -> str:
    """What the results of a command call it, even if it cannot be read."""
    try:
        return msgspec.json.decode(record.value or b"", type=_Named).id[:100]
    except (ValueError, RecursionError):
        return f"offset {record.offset}"


def obey(records: Iterable[Record], engine: Engine, topic: str, shard: int) -> list[Message]:
    """Apply the commands among the records, and give their results."""
    results = []
    for record in records:
        if record.key not in (RESULT, START):
            result = Result(order_id(record), shard, [])
            try:
                _apply(msgspec.json.decode(record.value or b"", type=Order), engine, result)
            except (ValueError, RecursionError) as error:
                result.error = str(error)[:500]
            results.append(Message(topic, RESULT, msgspec.json.encode(result), (), 0))
    return results


def _apply(order: Order, engine: Engine, result: Result) -> None:
    if not (named := engine.named(order.model)):
        raise SetupError(f"there is no model {show(order.model)}, only {show(list(engine.models))}; set --model")
    if order.recent < 0:
        raise SetupError("recent cannot be negative")
    examples, refusals = {}, list[Rejected]()
    if order.rows:
        rows: list[Event] = []
        for row in order.rows:  # a row that names no version or horizon is for each
            for model in named:
                tags = dict(zip(("model", "model_version", "horizon"), model.identity, strict=True))
                if all(row.get(field) in (None, tags[field]) for field in ("model_version", "horizon")):
                    rows.append(row | tags)
        examples = engine.examples(rows, lambda _, error: refusals.append(error))
        if not examples:
            raise SetupError(f"the file has no usable row for this model{': ' + str(refusals[0]) if refusals else ''}")
    for model in list(examples) or named:
        before = report(model).threshold
        if order.action == "recalibrate":
            control.recalibrate(model, order.recent, examples.get(model, ()))
        elif order.action == "set-alpha":
            control.set_alpha(model, order.alpha)
        else:
            control.freeze(model, order.action == "freeze")
        engine.changed(model)
        after = report(model)
        result.changes.append(Change(model.name, before, after.threshold, after.window))
    if refusals:
        result.error = f"{len(refusals)} rows of the file were left out, such as: {refusals[0]}"


def log_result(message: Message) -> None:
    result = msgspec.json.decode(message.value or b"", type=Result)
    changes = [f"qhat of {each.model!r} went from {each.before} to {each.after}" for each in result.changes]
    log.info(
        "shard %d: command %r: %s",
        result.shard,
        result.id,
        "; ".join(changes + [repr(result.error)] * bool(result.error)),
    )

"""Commands to running shards, and their results. Both are JSON on the commands topic, which is their record."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from qhat.kafka.clients.messages import Message, Record
from qhat_core import effects
from qhat_core.commands import ACTIONS
from qhat_core.errors import show
from qhat_core.events import Command

COMMAND, RESULT, START, LAYOUT = b"command", b"result", b"start", b"layout"  # the keys of the kinds of record
DRY_RUN = "try "
LIMIT = 10 << 20  # bytes in a command, which can carry a calibration set


class Order(Struct, omit_defaults=True):
    id: str
    action: str  # with DRY_RUN before it if it is only to be tried, so that an older qhat refuses it
    model: str  # with all its versions and horizons, unless it names one
    sender: str = ""
    recent: int = 0
    alpha: float = 0.0
    rows: list[dict[str, Any]] = []
    to: float | None = None
    force: bool = False


class Change(Struct):
    model: str
    before: float | None
    after: float | None
    window: int
    sizes: tuple[float | None, float | None] = (None, None)
    coverages: tuple[float | None, float | None] = (None, None)


class Result(Struct):
    id: str
    shard: int
    changes: list[Change]
    error: str | None = None
    applied: bool = True


class _Named(Struct):
    id: str


def order_id(record: Record) -> str:
    """What the results of a command call it, even if it cannot be read."""
    try:
        return msgspec.json.decode(record.value or b"", type=_Named).id[:100]
    except (ValueError, RecursionError):
        return f"offset {record.offset}"


def commands(records: Iterable[Record]) -> Iterator[Command]:
    """Those among the records, each with its id as its origin."""
    for record in records:
        if record.key not in (RESULT, START, LAYOUT):
            try:
                order = msgspec.json.decode(record.value or b"", type=Order)
                action = order.action.removeprefix(DRY_RUN)
                if action not in ACTIONS:
                    raise ValueError(f"{show(action)} is no command")
                given = order.model, order.recent, order.alpha, order.rows, order.to, order.force
                yield Command(order_id(record), action, *given, dry_run=action != order.action)
            except (ValueError, RecursionError) as error:
                yield Command(order_id(record), f"a record that cannot be read ({error})")


def trouble(result: effects.Result) -> str | None:
    left_out = [
        f"{len(result.refused)} rows of the file were left out, such as: {error}" for _, error in result.refused[:1]
    ]
    return (result.error or "".join(left_out))[:500] or None


def result_message(topic: str, shard: int, result: effects.Result) -> Message:
    written = Result(result.origin, shard, [Change(*each) for each in result.changes], trouble(result), result.applied)
    return Message(topic, RESULT, msgspec.json.encode(written), (), 0)

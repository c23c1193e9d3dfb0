"""The records of the commands topic: commands to running shards, the shards' votes on them, and their results."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from qhat.kafka.clients.messages import Record
from qhat_core import effects
from qhat_core.commands import ACTIONS
from qhat_core.errors import show
from qhat_core.events import Command

# The keys of the kinds of record. One with any other key is taken for a command.
COMMAND = b"command"
VOTE = b"vote"
RESULT = b"result"
START = b"start"  # of a shard
LEAVING = b"leaving"  # the old shards, in a change of their number
LAYOUT = b"layout"  # the end of that change
NOT_COMMANDS = (VOTE, RESULT, START, LEAVING, LAYOUT)

DRY_RUN = "try "
LIMIT = 10 << 20  # bytes in a command, which can carry a calibration set
_WORDS = 500  # characters in an error


class Order(Struct, omit_defaults=True):
    """A command, as it is sent."""

    id: str
    action: str  # with DRY_RUN before it if it is only to be tried, so that an older qhat refuses it
    model: str  # with all its versions and horizons, unless it names one
    sender: str = ""
    recent: int = 0
    alpha: float = 0.0
    rows: list[dict[str, Any]] = []
    to: float | None = None
    force: bool = False

    @property
    def dry_run(self) -> bool:
        return self.action.startswith(DRY_RUN)

    @property
    def verb(self) -> str:
        return self.action.removeprefix(DRY_RUN)

    def command(self, dry_run: bool) -> Command:
        return Command(self.id, self.verb, self.model, self.recent, self.alpha, self.rows, self.to, self.force, dry_run)


class Change(Struct):
    """What a command did, or would do, to one model of one shard."""

    model: str
    before: float | None
    after: float | None
    window: int
    sizes: tuple[float | None, float | None] = (None, None)
    coverages: tuple[float | None, float | None] = (None, None)
    alpha: float | None = None


class Result(Struct):
    """One shard's answer to a command."""

    id: str
    shard: int
    changes: list[Change]
    error: str | None = None  # why nothing was done
    applied: bool = True
    absent: bool = False  # whether the shard has never seen the model
    warning: str | None = None  # of rows that were left out of a file


class Vote(Struct):
    """A shard votes twice: once it has routed all its input from before a command, and once it has tried that."""

    command: str
    layout: int  # how often the number of shards had changed
    shard: int
    trial: Result | None = None


class _Named(Struct):
    id: str


def order_id(record: Record) -> str:
    """What the results of a command call it, even if it cannot be read."""
    try:
        return msgspec.json.decode(record.value or b"", type=_Named).id[:100]
    except (ValueError, RecursionError):
        return f"offset {record.offset}"


def read_order(record: Record) -> Order:
    """One that cannot be read has the cause as its action, which the engine then refuses."""
    try:
        order = msgspec.json.decode(record.value or b"", type=Order)
        if order.verb not in ACTIONS:
            raise ValueError(f"{show(order.verb)} is no command")
    except (ValueError, RecursionError) as error:
        return Order(order_id(record), f"a record that cannot be read ({error})", "")
    return msgspec.structs.replace(order, id=order_id(record))


def as_result(shard: int, result: effects.Result, absent: bool) -> Result:
    """The engine's result, in the form that is written."""
    changes = [Change(*each, (result.alphas or {}).get(each.model)) for each in result.changes]
    written = Result(result.origin, shard, changes, result.error and result.error[:_WORDS], result.applied, absent)
    for _, first in result.refused[:1]:
        written.warning = f"{len(result.refused)} rows of the file were left out, such as: {first}"[:_WORDS]
    return written


def may_remove(order: Order, model: str) -> bool:
    """Either name can stand for one version or horizon of the other."""
    return order.action == "remove" and (model.startswith(order.model) or order.model.startswith(model))


def named_shards(numbers: Iterable[int]) -> str:
    listed = [str(number) for number in sorted(numbers)]
    return f"shard{'s' * (len(listed) > 1)} {', '.join(listed)}"


def dissent(order: Order, results: list[Result]) -> str | None:
    """Why a command would not leave these shards alike, naming those that differ. None if it would.

    A shard that has never seen a model has nothing to take back, but it would miss what is meant to last.
    """
    lasting = order.verb in ("set-alpha", "freeze") or bool(order.rows)
    concerned = [each for each in results if lasting or not each.absent] or results
    absent = [each.shard for each in concerned if each.absent and each.error]
    if absent and any(each.changes for each in results):
        return f"{named_shards(absent)}: no prediction of model {order.model!r} has come there yet"
    if refusing := [each for each in concerned if each.error]:
        return f"{named_shards(each.shard for each in refusing)}: {refusing[0].error}"
    alphas: dict[str, dict[int, float | None]] = {}
    for result in concerned:
        for change in result.changes:
            alphas.setdefault(change.model, {})[result.shard] = change.alpha
    for model, by_shard in alphas.items():
        if lasting and (lacking := {each.shard for each in results} - by_shard.keys()):
            return f"{named_shards(lacking)}: no prediction of model {model!r} has come there yet"
        if order.verb == "undo" and len(set(by_shard.values()) - {None}) > 1:
            each_alpha = ", ".join(f"{alpha} in shard {shard}" for shard, alpha in sorted(by_shard.items()))
            return f"model {model!r} would go back to different alphas: {each_alpha}"
    return None

"""The commands to running models: send one through Kafka, and wait for every shard."""

import getpass
import sys
import time
import uuid
from contextlib import closing, suppress
from typing import Any

import msgspec
from rich.console import Console

from qhat.cli.summary import cell, new_table, plain, threshold_cell
from qhat.files.calibration import Refused, read_examples
from qhat.kafka.clients import connect
from qhat.kafka.clients.interface import BrokerError, Client
from qhat.kafka.clients.messages import Message, Partition
from qhat.kafka.commands import COMMAND, DRY_RUN, LAYOUT, LIMIT, RESULT, Order, Result, dissent, named_shards
from qhat.kafka.serving.history import stored_layout
from qhat.kafka.topics import Layout, Topics
from qhat.reading.times import seconds
from qhat.settings.loading import Settings, build, duration
from qhat.settings.options import ControlOptions, MappingOptions, RecalibrateOptions, TopicOptions, UndoOptions
from qhat_core.catalogue import read_fields
from qhat_core.config import JoinConfig, ModelConfig, require
from qhat_core.errors import Rejected, SetupError, show
from qhat_core.identity import identify


def _rows(path: str, settings: Settings, model: str) -> list[dict[str, Any]]:
    """The file is read here and travels in the command, so the running processes need no access to it."""
    refused, rows = Refused(), []
    for row in read_examples(path, settings, model, refused):
        identity = identify(row, row["model"])
        if model in (identity.model, str(identity)) or (
            identity.version is None and model.startswith(f"{identity.model}@")
        ):
            rows.append(read_fields(row) | {"model_version": identity.version, "horizon": identity.horizon})
    bad = [f"{row['where']}: {error}" for row, error in refused]
    require(
        bool(rows), f"{path} has no output with a label for model {model!r}" + "".join(f"; {each}" for each in bad[:1])
    )
    if bad:
        print(f"{len(bad)} rows were left out, such as {bad[0]}", file=sys.stderr)
    return rows


def _moment(text: str, date_order: str | None) -> float:
    """A duration has a unit, so that a bare number is seconds since 1970."""
    try:
        ago = None if text[-1].isdigit() else duration(text)
        moment = seconds(text, date_order) if ago is None else time.time() - ago
    except Rejected:
        raise SetupError(
            f"to must be a duration such as 2h, or a time such as 2026-03-01T14:00Z, not {show(text)}"
        ) from None
    require(moment <= time.time(), f"{text} is in the future; a time with no zone is UTC")
    return moment


def _order(settings: Settings, action: Any, alpha: str | None) -> Order:
    prefix = DRY_RUN * settings.get(ControlOptions).dry_run
    order = Order(uuid.uuid4().hex[:12], prefix + action, settings.get(JoinConfig).model)
    with suppress(KeyError, OSError):  # a container's user may have no name
        order.sender = getpass.getuser()
    if alpha is not None:
        order.alpha = build(ModelConfig, {"alpha": alpha}).alpha
    if action == "recalibrate":
        options = settings.get(RecalibrateOptions)
        order.recent, order.force = options.recent, options.force
        order.rows = _rows(options.from_file, settings, order.model) if options.from_file else []
    if action == "undo" and (to := settings.get(UndoOptions).to):
        order.to = _moment(to, settings.get(MappingOptions).date_order)
    return order


def _send(client: Client, topics: Topics, order: Order, timeout: float) -> list[Result]:
    """The results that came in time. If the number of shards changes meanwhile, `topics` follows."""
    value = msgspec.json.encode(order)
    require(len(value) <= LIMIT, f"the calibration file makes a command of over {LIMIT >> 20} MiB; use fewer rows")
    partition, results = Partition(topics.commands, 0), dict[int, Result]()
    with closing(client.reader()) as reader, closing(client.writer(None)) as writer:
        reader.assign(client.ends([partition]))
        writer.commit([Message(topics.commands, COMMAND, value, (), 0)])
        deadline = time.monotonic() + timeout
        while not results.keys() >= set(range(topics.shards)) and time.monotonic() < deadline:
            for record in reader.poll(0.2).get(partition, ()):
                with suppress(msgspec.DecodeError):
                    if record.key == LAYOUT:
                        topics.use(msgspec.json.decode(record.value or b"", type=Layout))
                    elif record.key == RESULT:
                        result = msgspec.json.decode(record.value or b"", type=Result)
                        if result.id == order.id:
                            results[result.shard] = result
    return [results[shard] for shard in range(topics.shards) if shard in results]


def _print(results: list[Result], tried: bool) -> None:
    more = ("size", "recent coverage") if tried else ()
    table = new_table("model", "shard", "qhat before", "qhat after", "scores", *more)
    for result in results:
        for change in result.changes:
            cells = [*map(threshold_cell, (change.before, change.after)), f"{change.window:,}"]
            for pair, form in ((change.sizes, ".4g"), (change.coverages, ".1%")) if tried else ():
                cells.append(" to ".join(cell(each, form) for each in pair))
            table.add_row(plain(change.model), str(result.shard), *cells)
    if table.rows:
        Console(highlight=False).print(table)


def _troubles(order: Order, results: list[Result], shards: int) -> list[str]:
    """Why the command has not had its effect on every shard."""
    troubles: list[str] = []
    if shards == 1 or not (order.dry_run or order.action == "freeze"):  # the shards have compared their results
        troubles += dict.fromkeys(each.error for each in results if each.error and not each.absent)
        if results and all(each.absent and each.error for each in results):
            troubles.append(str(results[0].error))
    elif objection := dissent(order, results):
        troubles.append(objection)
    if troubles and shards > 1 and not order.dry_run:
        obeying = [each.shard for each in results if each.applied]
        troubles.append(f"it took effect in {named_shards(obeying)}" if obeying else "it took effect in no shard")
    if silent := set(range(shards)) - {each.shard for each in results}:
        later = "" if order.dry_run else ", and will take the command once running and past the input before it"
        troubles.append(f"{len(results)} of {shards} shards have answered; {named_shards(silent)} did not{later}")
    return troubles


def main(settings: Settings, command: str, new_alpha: str | None = None) -> int:
    settings.need("bootstrap", "output")
    topics, order, options = (
        Topics(settings.get(TopicOptions), 1),
        _order(settings, command, new_alpha),
        settings.get(ControlOptions),
    )
    try:
        with closing(connect(settings)) as client:
            if (layout := stored_layout(client, topics)) is None:
                raise SetupError(f"qhat has never run with the output topic {topics.output}")
            topics.use(layout)
            results = _send(client, topics, order, options.timeout)
    except BrokerError as error:
        raise SetupError(str(error)) from None
    changed = [result for result in results if result.changes]
    troubles = _troubles(order, results, topics.shards)
    if command == "remove":
        for name in dict.fromkeys(change.model for result in changed for change in result.changes):
            print(f"{'Would remove' if options.dry_run else 'Removed'} {name!r}.")
    else:
        _print(results, tried=not all(result.applied for result in changed))
    for words in [*dict.fromkeys(result.warning for result in results if result.warning), *troubles]:
        print(f"qhat: {plain(words)}", file=sys.stderr)
    if options.dry_run and changed and len(results) == topics.shards:
        print("This was a dry run, and nothing has changed.")
    return 1 if troubles else 0

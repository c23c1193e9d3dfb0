"""`qhat recalibrate`, `set-alpha`, `freeze` and `resume`: send a command through Kafka, and wait for every shard."""

import getpass
import sys
import time
import uuid
from contextlib import closing, suppress
from typing import Any

import msgspec
from rich.console import Console

from qhat.cli.summary import new_table, plain, threshold_cell
from qhat.files.calibration import Refused, read_examples
from qhat.kafka.clients import connect
from qhat.kafka.clients.interface import BrokerError, Client
from qhat.kafka.clients.messages import Message, Partition
from qhat.kafka.commands import COMMAND, LIMIT, RESULT, Order, Result
from qhat.kafka.topics import Topics
from qhat.settings.loading import Settings, build
from qhat.settings.options import ControlOptions, RecalibrateOptions, TopicOptions
from qhat_core.catalogue import read_fields
from qhat_core.config import JoinConfig, ModelConfig, require
from qhat_core.errors import SetupError
from qhat_core.identity import identify


def _rows(path: str, settings: Settings, model: str) -> list[dict[str, Any]]:
    """The file is read here and travels in the command, so the running processes need no access to it."""
    refused, rows = Refused(), []
    for row in read_examples(path, settings, model, refused):
        identity = identify(row, row["model"])
        if model in (identity.model, str(identity)):
            rows.append(read_fields(row) | {"model_version": identity.version, "horizon": identity.horizon})
    bad = [f"{row['where']}: {error}" for row, error in refused]
    require(
        bool(rows), f"{path} has no output with a label for model {model!r}" + "".join(f"; {each}" for each in bad[:1])
    )
    if bad:
        print(f"{len(bad)} rows were left out, such as {bad[0]}", file=sys.stderr)
    return rows


def _order(settings: Settings, action: Any, alpha: str | None) -> Order:
    order = Order(uuid.uuid4().hex[:12], action, settings.get(JoinConfig).model)
    with suppress(KeyError, OSError):  # a container's user may have no name
        order.sender = getpass.getuser()
    if alpha is not None:
        order.alpha = build(ModelConfig, {"alpha": alpha}).alpha
    if action == "recalibrate":
        options = settings.get(RecalibrateOptions)
        order.recent = options.recent
        order.rows = _rows(options.from_file, settings, order.model) if options.from_file else []
    return order


def _send(client: Client, topics: Topics, order: Order, timeout: float) -> tuple[list[Result], int]:
    """The results that came in time, and how many shards there are."""
    found = client.topics([topics.commands, topics.state])
    require(len(found) == 2, f"qhat has never run with the output topic {topics.output}")
    value = msgspec.json.encode(order)
    require(len(value) <= LIMIT, f"the calibration file makes a command of over {LIMIT >> 20} MiB; use fewer rows")
    partition, shards, results = Partition(topics.commands, 0), found[topics.state].partitions, list[Result]()
    with closing(client.reader()) as reader, closing(client.writer(None)) as writer:
        reader.assign(client.ends([partition]))
        writer.commit([Message(topics.commands, COMMAND, value, (), 0)])
        deadline = time.monotonic() + timeout
        while len(results) < shards and time.monotonic() < deadline:
            for record in reader.poll(0.2).get(partition, ()):
                with suppress(msgspec.DecodeError):
                    if (
                        record.key == RESULT
                        and (result := msgspec.json.decode(record.value or b"", type=Result)).id == order.id
                    ):
                        results.append(result)
    return sorted(results, key=lambda result: result.shard), shards


def main(settings: Settings, command: str, new_alpha: str | None = None) -> int:
    settings.need("bootstrap", "output")
    topics, order = Topics(settings.get(TopicOptions), 1), _order(settings, command, new_alpha)
    try:
        with closing(connect(settings)) as client:
            results, shards = _send(client, topics, order, settings.get(ControlOptions).timeout)
    except BrokerError as error:
        raise SetupError(str(error)) from None
    table = new_table("model", "shard", "qhat before", "qhat after", "scores")
    for result in results:
        for change in result.changes:
            thresholds = map(threshold_cell, (change.before, change.after))
            table.add_row(plain(change.model), str(result.shard), *thresholds, f"{change.window:,}")
    if table.rows:
        Console(highlight=False).print(table)
    for words in dict.fromkeys(result.error for result in results if result.error):
        print(f"qhat: {plain(words)}", file=sys.stderr)
    if len(results) < shards:
        print(
            f"qhat: {len(results)} of {shards} shards have answered; the rest will apply the command when they run",
            file=sys.stderr,
        )
    return 0 if table.rows and len(results) == shards else 1

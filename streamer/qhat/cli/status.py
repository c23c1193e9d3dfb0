"""`qhat status`: a table of the models that running processes serve."""

import re
import urllib.request
from datetime import timedelta

import msgspec
from rich.console import Console

from qhat.cli.summary import cell, new_table, plain, print_troubles, threshold_cell
from qhat.settings.loading import Settings
from qhat.settings.options import RunOptions
from qhat.web.status import Status, merged
from qhat_core.errors import SetupError


class _Reply(msgspec.Struct):
    now: float
    state: str
    shards: int
    served: list[int]
    models: list[Status]


def _url(address: str) -> str:
    """A process that listens on every address is asked on loopback."""
    if address.startswith(("http://", "https://")):
        return address
    return "http://" + re.sub(r"^(0\.0\.0\.0|\[::\]|)(?=:\d)", "127.0.0.1", address)


def _ask(address: str) -> _Reply:
    url = _url(address)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"{url.rstrip('/')}/status.json", timeout=10
        ) as response:
            return msgspec.json.decode(response.read(), type=_Reply)
    except (OSError, ValueError) as error:
        raise SetupError(
            f"no qhat answers at {address} ({getattr(error, 'reason', error)}); give the address of its --metrics"
        ) from None


def main(settings: Settings, addresses: list[str] | None) -> int:
    replies = {address: _ask(address) for address in addresses or [settings.get(RunOptions).metrics]}
    console = Console(highlight=False)
    table = new_table("model", "coverage", "target", "qhat", "size", "pending", "alarms")
    models = merged(each for reply in replies.values() for each in reply.models)
    for name, model in models.items():
        figures = (
            cell(model.coverage, ".1%"),
            f"{model.target:.1%}",
            threshold_cell(model.qhat, model.unreachable) + "\nfrozen" * model.frozen,
            cell(model.size, ".4g"),
        )
        table.add_row(
            plain(name),
            *figures,
            f"{model.pending:,}",
            "\n".join(f"[red]{kind}" for kind in sorted({each.kind for each in model.alarms})) or "none",
        )
    console.print(table)
    for name, model in models.items():
        print_troubles(console, model.alarms, model.findings)
        model.look_for_silence(max(reply.now for reply in replies.values()))
        for what, seconds in model.stopped.items():
            console.print(plain(f"Model {name!r} has had no {what} for {timedelta(seconds=round(seconds))}."))
    for address, reply in replies.items():
        console.print(plain(f"{address}: {reply.state}"))
    served, shards = (
        {shard for reply in replies.values() for shard in reply.served},
        max(reply.shards for reply in replies.values()),
    )
    if len(served) < shards:
        console.print(f"This is {len(served)} of {shards} shards. Name the other processes too, to see all of them.")
    return 0

"""The HTTP server. It answers GET and HEAD on a few exact paths, and changes nothing."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qs

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from qhat.reading.decode import encode
from qhat.web import page, runbook
from qhat.web.board import Board
from qhat.web.history import History
from qhat.web.listener import TEXT, Response, Routes, listen
from qhat.web.metrics import BoardCollector
from qhat.web.status import Status, merged, of_report, segments
from qhat_core.config import require
from qhat_core.errors import SetupError

_HTML = "text/html; charset=utf-8"


def _probe(verdict: tuple[bool, str]) -> Response:
    return 200 if verdict[0] else 503, TEXT, f"{verdict[1]}\n".encode()


def _statuses(board: Board) -> dict[str, Status]:
    return merged(of_report(report) for shard in board.shards().values() for report in shard.reports.values())


def _routes(board: Board, history: History) -> Routes:
    registry = CollectorRegistry()
    registry.register(BoardCollector(board))
    ProcessCollector(registry=registry)

    def status(query: str) -> Response:
        """It has the history and the segments of one model."""
        shards, statuses, now = board.shards(), _statuses(board), time.time()
        for each in statuses.values():
            each.look_for_silence(now)
        name, (ready, state) = parse_qs(query).get("model", [""])[0], board.readiness(time.monotonic())
        data = {
            "title": board.title,
            "live": True,
            "now": now,
            "ready": ready,
            "state": state,
            "shards": board.shard_count,
            "served": list(shards),
            "rejected": sum(sum(view.totals.rejected.values()) for view in shards.values()),
            "unmatched": sum(view.totals.unmatched_labels for view in shards.values()),
            "models": list(statuses.values()),
            "alarms": history.ended.get(name, []) + [alarm for each in statuses.values() for alarm in each.alarms],
            "history": [(name, history.points.get(name, [])[:])],
            "segments": [(name, segments(view.reports[name] for view in shards.values() if name in view.reports))],
        }
        return 200, "application/json", encode(data)

    return {
        "/": lambda _: (200, _HTML, page.live()),
        "/runbook": lambda _: (200, _HTML, runbook.render()),
        "/status.json": status,
        "/metrics": lambda _: (200, "text/plain; version=0.0.4; charset=utf-8", generate_latest(registry)),
        "/healthz": lambda _: _probe(board.health(time.monotonic())),
        "/readyz": lambda _: _probe(board.readiness(time.monotonic())),
    }


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    require(port.isdecimal() and int(port) < 65536, f"metrics must be HOST:PORT, not {address!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


def _bound(host: str, port: int) -> socket.socket:
    """`::` stands for every address that the machine has, of IPv6 and of IPv4."""
    if host != "::":
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    if socket.has_dualstack_ipv6():
        return socket.create_server((host, port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("0.0.0.0", port))


@contextmanager
def serve(address: str, board: Board, every: float = 5.0) -> Iterator[int]:
    """Serve until the block ends, and note a point of history `every` so many seconds. Yields the port."""
    history, ended = History(live=True), threading.Event()
    host, port = split_address(address)

    def sample() -> None:
        while not ended.wait(every):
            if board.shards():
                history.add(time.time(), _statuses(board))

    try:
        listening = _bound(host, port)
    except OSError as error:
        raise SetupError(f"cannot serve on {address}: {error.strerror}; choose another with --metrics") from None
    with listening, listen(listening, _routes(board, history), quick=("/healthz", "/readyz")):
        threading.Thread(target=sample, daemon=True, name="history").start()
        try:
            yield listening.getsockname()[1]
        finally:
            ended.set()

"""The HTTP server. It answers GET on a few exact paths, and changes nothing."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from qhat.web.board import Board
from qhat.web.metrics import BoardCollector
from qhat_core.config import require
from qhat_core.errors import SetupError

Response = tuple[int, str, bytes]
_TEXT = "text/plain; charset=utf-8"


def _probe(verdict: tuple[bool, str]) -> Response:
    return 200 if verdict[0] else 503, _TEXT, f"{verdict[1]}\n".encode()


def _routes(board: Board) -> dict[str, Callable[[], Response]]:
    registry = CollectorRegistry()
    registry.register(BoardCollector(board))
    ProcessCollector(registry=registry)
    return {
        "/metrics": lambda: (200, "text/plain; version=0.0.4; charset=utf-8", generate_latest(registry)),
        "/healthz": lambda: _probe(board.health(time.monotonic())),
        "/readyz": lambda: _probe(board.readiness(time.monotonic())),
    }


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    require(port.isdecimal() and int(port) < 65536, f"metrics must be HOST:PORT, not {address!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


@contextmanager
def serve(address: str, board: Board) -> Iterator[int]:
    """Serve until the block ends. Yields the port."""
    routes = _routes(board)
    host, port = split_address(address)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            route = routes.get(self.path.partition("?")[0])
            status, kind, body = route() if route else (404, _TEXT, b"not found\n")
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            try:
                self.wfile.write(body)
            except ConnectionError:
                self.close_connection = True

        def log_message(self, format: str, *args: Any) -> None:
            """Scrapes are not worth a log line."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise SetupError(f"cannot serve on {address}: {error.strerror}; choose another with --metrics") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True, name="http").start()
        try:
            yield server.server_port
        finally:
            server.shutdown()

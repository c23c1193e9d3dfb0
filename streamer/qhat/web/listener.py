"""Answering GET and HEAD over HTTP within fixed memory, however many clients there are and however slow."""

import asyncio
import re
import socket
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from email.utils import formatdate
from urllib.parse import unquote

import h11

Response = tuple[int, str, bytes]  # a status, a content type and a body
Routes = Mapping[str, Callable[[str], Response]]  # by path; each takes the query string
TEXT = "text/plain; charset=utf-8"
_HEAD_BYTES = 32 * 1024  # of a request
_ASKING, _ANSWERING = 10.0, 120.0  # seconds that a client has to send its request, and to take the response
_CONNECTIONS = 200
_HELD_BYTES = 48 << 20  # of responses that their clients have yet to take
_PIECE = 64 * 1024
_ORIGIN = re.compile(r"^https?://[^/?]*", re.IGNORECASE)  # which a target in absolute form begins with


class _Listener:
    """A connection serves one request. When there are too many, the oldest make room, so a new one is always heard."""

    def __init__(self, routes: Routes, quick: Collection[str]) -> None:
        self._routes, self._quick = routes, quick
        self._asking: dict[asyncio.Task[None], int] = {}
        self._answering: dict[asyncio.Task[None], int] = {}  # with the bytes that each holds
        self._threads = ThreadPoolExecutor(2, "http")

    async def run(self, listening: socket.socket, ended: threading.Event) -> None:
        async with await asyncio.start_server(self._connected, sock=listening, limit=_HEAD_BYTES, backlog=64):
            listening.listen(1024)  # the kernel may hold more than are accepted at a time
            while not ended.is_set():
                await asyncio.sleep(0.1)
            for task in (*self._asking, *self._answering):
                task.cancel()
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._make_room()
        self._asking[task] = 0
        try:
            with suppress(OSError, asyncio.CancelledError):
                await self._converse(task, reader, writer)
        finally:
            self._asking.pop(task, None)
            self._answering.pop(task, None)
            writer.transport.abort()

    def _make_room(self) -> None:
        if len(self._asking) + len(self._answering) >= _CONNECTIONS:
            crowd = max(self._asking, self._answering, key=len)
            del crowd[oldest := next(iter(crowd))]
            oldest.cancel()
        while sum(held := [size for size in self._answering.values() if size]) > _HELD_BYTES and len(held) > 1:
            del self._answering[oldest := next(task for task, size in self._answering.items() if size)]
            oldest.cancel()

    async def _converse(
        self, task: asyncio.Task[None], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        http = h11.Connection(h11.SERVER, max_incomplete_event_size=_HEAD_BYTES)
        only_head = False
        try:
            async with asyncio.timeout(_ASKING):
                while (request := http.next_event()) is h11.NEED_DATA:
                    http.receive_data(await reader.read(_HEAD_BYTES))
        except h11.RemoteProtocolError as error:
            status, kind, body = error.error_status_hint, TEXT, b"not a request that qhat can read\n"
        else:
            if not isinstance(request, h11.Request):
                return
            self._answering[task] = self._asking.pop(task, 0)
            status, kind, body = await self._respond(request)
            only_head = request.method == b"HEAD"
            self._answering[task] = 0 if only_head else len(body)
            self._make_room()
        headers = {"Content-Type": kind, "Content-Length": str(len(body)), "X-Content-Type-Options": "nosniff"}
        headers |= {"Date": formatdate(usegmt=True), "Allow": "GET, HEAD", "Connection": "close"}
        body = b"" if only_head else body
        writer.transport.set_write_buffer_limits(0)
        async with asyncio.timeout(_ANSWERING):
            writer.write(http.send(h11.Response(status_code=status, headers=list(headers.items()))) or b"")
            await writer.drain()
            for low in range(0, len(body), _PIECE):
                writer.write(body[low : low + _PIECE])
                await writer.drain()

    async def _respond(self, request: h11.Request) -> Response:
        path, _, query = _ORIGIN.sub("", request.target.decode()).partition("?")
        path = unquote(path) or "/"
        if request.method not in (b"GET", b"HEAD"):
            return 405, TEXT, b"only GET and HEAD are served\n"
        if path not in self._routes:
            return 404, TEXT, b"not found\n"
        if path in self._quick:
            return self._routes[path](query)
        return await asyncio.wrap_future(self._threads.submit(self._routes[path], query))


@contextmanager
def listen(listening: socket.socket, routes: Routes, quick: Collection[str]) -> Iterator[None]:
    """Serve until the block ends. The `quick` paths never wait for the others."""
    ended = threading.Event()
    thread = threading.Thread(
        target=asyncio.run, args=(_Listener(routes, quick).run(listening, ended),), daemon=True, name="http"
    )
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(5)

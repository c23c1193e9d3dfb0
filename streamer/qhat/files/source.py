"""An event log or a table, read row by row in constant memory."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any

from qhat.decode import decode
from qhat.files import table
from qhat.options import FileOptions
from qhat_core import limits
from qhat_core.errors import Reason, Rejected, SetupError

Row = tuple[int, dict[str, Any] | Rejected]  # a line's number, and its event or what is wrong with it
_HEAD = 50  # lines in which a table's header must come


class Source(ExitStack):
    """A file's rows. Whether it is a log or a table, and whether it is gzipped, is told from its content."""

    def __init__(self, path: str, options: FileOptions) -> None:
        super().__init__()
        self.name = "standard input" if path == "-" else path
        self._options = options
        try:
            self._raw = self.enter_context(open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-"))  # noqa: SIM115
        except OSError as error:
            raise SetupError(f"cannot read {path}: {error.strerror}") from None
        self.size = os.fstat(self._raw.fileno()).st_size if self._raw.seekable() else None

    def position(self) -> int:
        """Bytes read, out of `size`."""
        return self._raw.tell() if self.size else 0

    def rows(self) -> Iterator[Row]:
        lines = self._lines()
        head = list(islice(lines, _HEAD))
        if header := table.find_header(head, self.name):
            yield from table.rows(header, chain(head[header.line :], lines), self._options.decimal, self.name)
            return
        for number, line in enumerate(chain(head, lines), 1):
            if line == table.OVERSIZED:
                yield number, Rejected(Reason.TOO_LARGE, "the line is longer than the limit of 4 MiB")
            elif line.strip():
                try:
                    yield number, decode(line.rstrip("\r\n").encode(errors="surrogateescape"))
                except Rejected as error:
                    yield number, error

    def _lines(self) -> Iterator[str]:
        data: Any = gzip.GzipFile(fileobj=self._raw) if self._raw.peek(2)[:2] == b"\x1f\x8b" else self._raw
        text = self.enter_context(io.TextIOWrapper(data, encoding="utf-8-sig", errors="surrogateescape"))
        try:
            while line := text.readline(limits.EVENT_BYTES + 1):
                if len(line) > limits.EVENT_BYTES and not line.endswith("\n"):
                    self._skip_line(text)
                    line = table.OVERSIZED
                yield line
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise SetupError(f"{self.name} is a damaged gzip file: {error}") from None

    def _skip_line(self, text: io.TextIOWrapper) -> None:
        for _ in range(16):
            if text.readline(limits.EVENT_BYTES)[-1:] in ("", "\n"):
                return
        raise SetupError(f"{self.name} has a line of over 64 MiB; the limit for an event is 4 MiB")

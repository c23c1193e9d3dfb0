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
from qhat.files import parquet, table
from qhat.files.arrival import Row
from qhat.options import FileOptions, MappingOptions
from qhat.reading.mapping import Mapper
from qhat.settings import Settings
from qhat_core import limits
from qhat_core.errors import Reason, Rejected, SetupError

_HEAD = 50  # lines in which a table's header must come
_BLANK = 2_000_000  # empty lines in a row; a spreadsheet pads with up to half as many


class Source(ExitStack):
    """A file's rows. Whether it is a log, a table or Parquet, and whether it is gzipped, is told from its content."""

    def __init__(self, path: str, settings: Settings) -> None:
        super().__init__()
        self.name = "standard input" if path == "-" else path
        self.filtered = 0
        self._decimal = settings.get(FileOptions).decimal
        self._mapper = Mapper(settings.get(MappingOptions))
        try:
            self._raw = self.enter_context(open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-"))  # noqa: SIM115
        except OSError as error:
            raise SetupError(f"cannot read {path}: {error.strerror}") from None
        self.size = os.fstat(self._raw.fileno()).st_size if self._raw.seekable() else None

    def position(self) -> int:
        """Bytes read, out of `size`."""
        return self._raw.tell() if self.size else 0

    def rows(self, predictions: bool = True, labels: bool = True) -> Iterator[Row]:
        for number, value in self._values((predictions, labels)):
            where = f"{self.name}, line {number}"
            try:
                pairs = [value] if isinstance(value, Rejected) else self._mapper.pairs(value, {}, predictions, labels)
            except Rejected as error:
                pairs = [error]
            except SetupError as error:
                raise SetupError(f"{where}: {error}") from None
            self.filtered += not pairs
            for pair in pairs:
                yield where, pair

    def _values(self, sides: tuple[bool, bool]) -> Iterator[tuple[int, Any]]:
        start = self._raw.peek(4)[:4]
        if start == b"PAR1":
            yield from parquet.rows(self._raw, self._mapper, self.name, sides)
            return
        if start == b"PK\x03\x04":
            raise SetupError(f"{self.name} is a workbook or a zip file; save it as CSV UTF-8")
        lines = self._lines()
        head = list(islice(lines, 1))
        while (
            head
            and len(head) < _HEAD
            and not head[-1].startswith("{")
            and sum(map(len, head)) < 2 * limits.EVENT_BYTES
            and (line := next(lines, None))
        ):
            head.append(line)
        if header := table.find_header(head, self._mapper.names(), self.name):
            yield from table.rows(
                header, chain(head[header.line :], lines), self._decimal, self._mapper, self.name, sides
            )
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
        blank = 0
        try:
            while line := text.readline(limits.EVENT_BYTES + 1):
                if len(line) > limits.EVENT_BYTES and not line.endswith("\n"):
                    self._skip_line(text)
                    line = table.OVERSIZED
                blank = blank + 1 + len(line) // 100 if line.isspace() else 0
                if blank > _BLANK:
                    raise SetupError(f"{self.name} has more than the limit of {_BLANK:,} empty lines in a row")
                yield line
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise SetupError(f"{self.name} is a damaged gzip file: {error}") from None

    def _skip_line(self, text: io.TextIOWrapper) -> None:
        for _ in range(16):
            if text.readline(limits.EVENT_BYTES)[-1:] in ("", "\n"):
                return
        raise SetupError(f"{self.name} has a line of over 64 MiB; the limit for an event is 4 MiB")

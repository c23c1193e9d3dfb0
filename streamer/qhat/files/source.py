"""An event log or a table, read row by row in constant memory."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, count, islice, pairwise
from typing import Any

import jiter

from qhat.files import pairing, parquet, table
from qhat.files.arrival import Row, as_forecasts
from qhat.files.fitting import Fitting
from qhat.files.parts import partition_of, parts_of
from qhat.files.templates import Pairs
from qhat.reading.decode import decode
from qhat.reading.rows import pairs as row_pairs
from qhat.settings.loading import Settings
from qhat_core import limits
from qhat_core.errors import Reason, Rejected, SetupError

_HEAD = 50  # lines in which a table's header must come
_BLANK = 2_000_000  # empty lines in a row; a spreadsheet pads with up to half as many
_LOOK = 100  # lines of a log whose keys stand for its headings
_LONGEST = 64 << 20  # characters in a line, or in a file that is one JSON array
_ARRAY = re.compile(r"\s*\[\s*(\{|$)")
Values = Iterable[tuple[int, Any]]  # each with its line or row


class Source(ExitStack):
    """A file's rows. Whether it is a log, a table or Parquet, and whether it is gzipped, is told from its content.

    The file can be in parts, which a folder or a pattern names.
    """

    def __init__(self, path: str, settings: Settings, look_ahead: int = 0) -> None:
        """With `look_ahead`, the file need not fit the field mapping, and so many lines of a log show if it does."""
        super().__init__()
        self.name = _shown(path)
        self.filtered = 0
        self._fitting, self._look_ahead = Fitting(settings, optional=bool(look_ahead)), look_ahead
        self._unit = "line"
        self._parts = parts_of(path)
        self._named = partition_of(os.path.join(path, "*") if os.path.isdir(path) else path)  # so no column
        self._done = 0  # bytes in the parts before this one
        self._part = self.enter_context(ExitStack())
        self._begin(self._parts[0])
        self.size: int | None = None
        if self._raw.seekable():
            self.size = os.fstat(self._raw.fileno()).st_size + sum(map(_size, self._parts[1:]))

    def _begin(self, path: str) -> None:
        self._part.close()
        self._part_name = _shown(path)
        self._partition = dict(partition_of(path).items() - self._named.items())
        try:
            file = open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-")  # noqa: SIM115
        except OSError as error:
            raise SetupError(f"cannot read {self._part_name}: {error.strerror}") from None
        self._raw = self._part.enter_context(file)

    def position(self) -> int:
        """Bytes read, out of `size`."""
        return self._done + self._raw.tell() if self.size else 0

    def headings(self) -> set[str]:
        """Those of a table, or the keys of a log's first lines. The rows cannot be read after this."""
        opened = self._open()
        if isinstance(opened, table.Table):
            return set(opened.names)
        return {key for _, value in islice(opened, _LOOK) if isinstance(value, dict) for key in value}

    def rows(self, predictions: bool = True, labels: bool = True) -> Iterator[Row]:
        return as_forecasts(self._rows((predictions, labels)), self._fitting.models)

    def _rows(self, sides: tuple[bool, bool]) -> Iterator[Row]:
        counts = count(1)
        yield from self._rows_of_part(sides, counts)
        for before, path in pairwise(self._parts):
            self._done += os.path.getsize(before)
            self._begin(path)
            yield from self._rows_of_part(sides, counts)

    def _rows_of_part(self, sides: tuple[bool, bool], counts: Iterator[int]) -> Iterator[Row]:
        opened = _with_columns(self._open(), self._partition) if self._partition else self._open()
        found = (
            pairing.pairs(opened, self._fitting, self._part_name, sides, counts)
            if isinstance(opened, table.Table)
            else self._log(opened, sides, counts)
        )
        for number, pairs in found:
            where = f"{self._part_name}, {self._unit} {number}"
            if isinstance(pairs, SetupError):
                raise SetupError(f"{where}: {pairs}")
            if not pairs:
                self.filtered += 1
            for pair in pairs:
                yield where, pair

    def _open(self) -> table.Table | Values:
        start = self._raw.peek(4)[:4]
        if start == b"PAR1":
            cells = parquet.rows(self._raw, self._part_name)
            return table.Table(next(cells), enumerate(cells, 1))
        if start == b"PK\x03\x04":
            raise SetupError(f"{self._part_name} is a workbook or a zip file; save it as CSV UTF-8")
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
        filled = [line for line in head if line.strip()]
        # A log's lines can be lists too, but then each is whole.
        if filled and _ARRAY.match(filled[0]) and (len(filled) == 1 or not filled[0].rstrip().endswith("]")):
            return self._array(chain(head, lines))
        if header := table.find_header(head, self._fitting.names(), self._part_name):
            return table.read(header, chain(head[header.line :], lines))
        return _decoded(chain(head, lines))

    def _log(self, values: Values, sides: tuple[bool, bool], counts: Iterator[int]) -> Iterator[tuple[int, Pairs]]:
        head = list(islice(values := iter(values), self._look_ahead))
        rows = (row for _, value in head for row in (value if isinstance(value, list) else [value]))
        mapper = self._fitting.for_log({key for row in rows if isinstance(row, dict) for key in row})
        for (number, value), row_count in zip(chain(head, values), counts, strict=False):
            try:
                yield (
                    number,
                    [value]
                    if isinstance(value, Rejected)
                    else row_pairs(mapper, value, {"_index": row_count - 1}, *sides),
                )
            except Rejected as error:
                yield number, [error]

    def _array(self, lines: Iterable[str]) -> table.Table | Values:
        """A file that is one JSON array: the rows of a table if they all have the same keys, and otherwise events."""
        text = io.StringIO()
        for line in lines:
            if text.write(line) and text.tell() > _LONGEST:
                raise SetupError(f"{self._part_name} is one JSON array of over 64 MiB; save it as JSON Lines or CSV")
        try:
            rows = jiter.from_json(text.getvalue().encode(errors="surrogateescape"))
        except ValueError as error:
            raise SetupError(f"{self._part_name} starts as a JSON array, but is not JSON in UTF-8: {error}") from None
        self._unit, options = "row", self._fitting.options
        alike = all(isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows)
        if rows and alike and not (options.preset or "rows" in options.prediction_fields):
            return table.Table(list(rows[0]), enumerate(([row[key] for key in rows[0]] for row in rows), 1))
        return enumerate(rows, 1)

    def _lines(self) -> Iterator[str]:
        data: Any = gzip.GzipFile(fileobj=self._raw) if self._raw.peek(2)[:2] == b"\x1f\x8b" else self._raw
        text = self._part.enter_context(io.TextIOWrapper(data, encoding="utf-8-sig", errors="surrogateescape"))
        blank = 0
        try:
            while line := text.readline(_LONGEST + 1):
                if len(line) > _LONGEST:
                    raise SetupError(f"{self._part_name} has a line of over 64 MiB; the limit for an event is 4 MiB")
                if len(line) > limits.EVENT_BYTES + 1 and not _ARRAY.match(line):
                    line = table.OVERSIZED
                blank = blank + 1 + len(line) // 100 if line.isspace() else 0
                if blank > _BLANK:
                    raise SetupError(f"{self._part_name} has more than the limit of {_BLANK:,} empty lines in a row")
                yield line
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise SetupError(f"{self._part_name} is a damaged gzip file: {error}") from None


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError as error:
        raise SetupError(f"cannot read {_shown(path)}: {error.strerror}") from None


def _with_columns(opened: table.Table | Values, columns: dict[str, str | None]) -> table.Table | Values:
    """Each row with these values too, where it has no such column of its own."""
    if not isinstance(opened, table.Table):
        return ((number, columns | value if isinstance(value, dict) else value) for number, value in opened)
    added = {name: value or "" for name, value in columns.items() if name not in opened.names}
    records = (
        (number, cells if isinstance(cells, Rejected) else [*cells, *added.values()])
        for number, cells in opened.records
    )
    return opened._replace(names=[*opened.names, *added], records=records)


def _shown(path: str) -> str:
    """A file's name can hold bytes that are not text."""
    return "standard input" if path == "-" else os.fsencode(path).decode(errors="backslashreplace")


def _decoded(lines: Iterable[str]) -> Values:
    for number, line in enumerate(lines, 1):
        if line == table.OVERSIZED:
            yield number, Rejected(Reason.TOO_LARGE, "the line is longer than the limit of 4 MiB")
        elif line.strip():
            try:
                yield number, decode(line.rstrip("\r\n").encode(errors="surrogateescape"))
            except Rejected as error:
                yield number, error

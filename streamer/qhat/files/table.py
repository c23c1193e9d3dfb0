"""Tables as spreadsheets and data frames save them."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from qhat.files.columns import names_an_event
from qhat.files.formulas import unguarded
from qhat_core import limits
from qhat_core.errors import Reason, Rejected, SetupError

OVERSIZED = "\0"  # stands in for a line that is past the limit
_JSON = re.compile(r"\s*(\[\s*)?\{")
_SPAN = 200  # lines that one row may take
csv.field_size_limit(limits.EVENT_BYTES)


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


class Table(NamedTuple):
    names: list[str]
    records: Iterator[tuple[int, Any]]  # each line or row number with its cells, or with what is wrong with it
    delimiter: str | None = None  # None if the cells have types already


def _split(line: str, delimiter: str) -> list[str]:
    if '"' in line:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    else:
        cells = line.split(delimiter)
    cells = [cell.strip() for cell in cells]
    return [unguarded(cell) for cell in cells] if "'" in line else cells


def find_header(head: Sequence[str], mapped: Collection[str], file: str) -> Header | None:
    """The first line that names qhat's columns, or else the first of the widest. None for an event log."""
    found = []
    for number, line in enumerate(head, 1):
        if _JSON.match(line):
            return None
        for delimiter in ",;\t|":
            header = Header(number, delimiter, _split(line, delimiter))
            if len(header.names) > 1 and names_an_event(header.names, mapped):
                return header
            found.append(header)
    first = next((line.strip() for line in head if line.strip()), "")
    if "\0" in first[:100] and first != OVERSIZED:
        raise SetupError(f"{file} is not UTF-8 text; save it as CSV UTF-8 or as JSON Lines")
    full = [each for each in found if sum(map(bool, each.names)) >= max(2, len(each.names) - 1)]
    return None if first.startswith("[") else max(full, key=lambda each: sum(map(bool, each.names[1:])), default=None)


def read(header: Header, lines: Iterable[str]) -> Table:
    return Table(header.names, _records(header, lines), header.delimiter)


def _joined(lines: Iterator[tuple[int, str]], header: Header) -> Iterator[tuple[int, str]]:
    """A quoted cell may span lines. If those make no row, the quote was a stray one, and spoils only its own line."""
    ahead: deque[tuple[int, str]] = deque()
    while first := ahead.popleft() if ahead else next(lines, None):
        number, text = first
        taken: list[tuple[int, str]] = []
        while text.count('"') % 2 and len(taken) < _SPAN and len(text) < limits.EVENT_BYTES // 2:
            if (more := ahead.popleft() if ahead else next(lines, None)) is None:
                break
            taken.append(more)
            text += more[1]
        if taken and not _is_one_row(text, header):
            ahead.extendleft(reversed(taken))
            text = first[1]
        yield number, text


def _is_one_row(text: str, header: Header) -> bool:
    try:
        rows = list(
            csv.reader(text.splitlines(keepends=True), delimiter=header.delimiter, skipinitialspace=True, strict=True)
        )
    except csv.Error:
        return False
    return len(rows) == 1 and len(rows[0]) == len(header.names)


def _records(header: Header, lines: Iterable[str]) -> Iterator[tuple[int, list[str] | Rejected]]:
    """Rows of the header's width, without empty rows and repeated headers."""
    width = len(header.names)
    named = max(i for i, name in enumerate(header.names) if name) + 1
    row_names = None  # R's write.table puts row names first, and gives them no heading
    for number, line in _joined(enumerate(lines, header.line + 1), header):
        if line == OVERSIZED:
            yield number, Rejected(Reason.TOO_LARGE, "the line is longer than the limit of 4 MiB")
            continue
        cells = _split(line, header.delimiter)
        if not any(cells) or cells == header.names:
            continue
        if row_names is None:
            row_names = len(cells) == width + 1 and bool(cells[-1]) and line.startswith('"')
        cells = cells[1:] if row_names else cells
        if len(cells) < named or any(cells[width:]):
            yield number, Rejected(Reason.MALFORMED, f"the row has {len(cells)} cells, but the header has {width}")
        else:
            yield number, cells

"""Tables as spreadsheets and data frames save them."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from qhat.files.columns import Columns, names_an_event
from qhat.files.numbers import Numbers
from qhat.reading.mapping import Mapper
from qhat_core import limits
from qhat_core.errors import Reason, Rejected, SetupError, show

OVERSIZED = "\0"  # stands in for a line that is past the limit
_JSON = re.compile(r"\s*(\[\s*)?\{")
_SPAN = 200  # lines that one row may take
_SAMPLE = 200_000  # characters to read ahead to learn the decimal mark
csv.field_size_limit(limits.EVENT_BYTES)


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def find_header(head: Sequence[str], mapped: Collection[str], file: str) -> Header | None:
    """The first line that names qhat's columns, whatever stands above it. None for an event log."""
    for number, line in enumerate(head, 1):
        if _JSON.match(line):
            return None
        for delimiter in ",;\t|":
            names = _split(line, delimiter)
            if len(names) > 1 and names_an_event(names, mapped):
                return Header(number, delimiter, names)
    first = next((line.strip() for line in head if line.strip()), "")
    if "\0" in first[:100] and first != OVERSIZED:
        raise SetupError(f"{file} is not UTF-8 text; save it as CSV UTF-8 or as JSON Lines")
    if any(delimiter in first for delimiter in ",;\t") and not first.startswith("["):
        raise SetupError(
            f"{file} has no header with two of the columns id, label, prediction and p_<class> "
            "(for other names, set prediction_fields and label_fields); "
            f"it starts {show(first)}"
        )
    return None


def rows(
    header: Header, lines: Iterable[str], decimal: str | None, mapper: Mapper, file: str, sides: tuple[bool, bool]
) -> Iterator[tuple[int, Any]]:
    records, sample, size = _records(header, lines), [], 0
    for record in records:
        sample.append(record)
        if (
            size := size + (100 if isinstance(record[1], Rejected) else sum(map(len, record[1])) + len(record[1]))
        ) > _SAMPLE:
            break
    columns = Columns(header.names, mapper, file, sides)
    good = [cells for _, cells in sample if not isinstance(cells, Rejected)]
    numbers = Numbers(decimal, header.delimiter, columns.numeric_cells(good))
    columns.drop_strays(good, numbers)
    for count, (number, cells) in enumerate(chain(sample, records), 1):
        if isinstance(cells, Rejected):
            yield number, cells
        else:
            yield (
                number,
                (not "".join(cells).isascii() and columns.undecodable(cells)) or columns.row(cells, numbers, count),
            )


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

"""Tables whose cells have types already: Parquet, and a JSON array of rows."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from qhat.files.columns import Columns
from qhat.files.numbers import Numbers

_SAMPLE = 64  # rows


def rows(columns: Columns, cells: Iterable[Sequence[Any]]) -> Iterator[tuple[int, Any]]:
    cells, numbers = iter(cells), Numbers(".", ",", ())
    sample = list(islice(cells, _SAMPLE))
    columns.drop_strays(sample, numbers)
    for count, row in enumerate(chain(sample, cells), 1):
        yield count, columns.row(row, numbers, count)

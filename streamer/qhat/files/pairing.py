"""From the cells of a table to predictions and labels."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any

from qhat.files import guessing, pooling
from qhat.files.columns import Columns
from qhat.files.fitting import Fitting
from qhat.files.numbers import Numbers
from qhat.files.table import Table
from qhat.files.templates import Pairs, Templates
from qhat.reading.mapping import Mapper
from qhat.reading.times import AmbiguousDate
from qhat_core.errors import Rejected, SetupError

log = logging.getLogger("qhat")

FRAME = "the frame"  # as a table's name, it has advice given as Python
_SAMPLE = 200_000  # characters to read ahead, to learn the decimal mark and what the columns hold


def pairs(
    table: Table, fitting: Fitting, name: str, sides: tuple[bool, bool], counts: Iterator[int] | None = None
) -> Iterator[tuple[int, Pairs | SetupError]]:
    """For each line or row. `sides` says whether the table is read for predictions, and whether for labels.

    The parts of one table share `counts`, which numbers the rows from 1.
    """
    sample, size = [], 0
    for record in table.records:
        sample.append(record)
        if (size := size + (100 if isinstance(record[1], Rejected) else len(str(record[1])))) > _SAMPLE:
            break
    good = [cells for _, cells in sample if not isinstance(cells, Rejected)]
    mapper, columns = _understood(table, good, fitting, name, sides)
    text = table.delimiter is not None
    numbers = Numbers(
        fitting.decimal if text else ".", table.delimiter or ",", columns.numeric_cells(good) if text else ()
    )
    columns.drop_strays(good, numbers)

    def mapped(cells: Sequence[Any], count: int) -> Pairs:
        return mapper.mapped(columns.row(cells, numbers, count), {"_index": count - 1}, *sides)

    read = Templates(columns, numbers, mapped).pairs
    guards = pooling.guards(table.names, fitting) if sides[0] else []
    for (number, cells), row_count in zip(chain(sample, table.records), counts or count(1), strict=False):
        try:
            if isinstance(cells, Rejected):
                raise cells
            if text and not "".join(cells).isascii() and (error := columns.undecodable(cells)):
                raise error
            for guard in guards:
                guard.check(cells)
            found = read(cells, row_count)
            if isinstance(doubt := next(iter(found), None), AmbiguousDate):
                raise SetupError(str(doubt))
            yield number, found
        except Rejected as error:
            yield number, [error]
        except SetupError as error:
            yield number, error


def _understood(
    table: Table, sample: list[Any], fitting: Fitting, name: str, sides: tuple[bool, bool]
) -> tuple[Mapper, Columns]:
    """By the settings, or else as the export of a known tool. Raises `SetupError` with what it may be."""
    columns = Columns(table.names, mapper := fitting.for_table(table.names), name, sides)
    unlabelled = sides[1] and not columns.has_labels
    if not sides[0] or fitting.options.preset or (columns.predicts and not (unlabelled or columns.bare_prediction)):
        return mapper, columns
    guess = guessing.Guess(table, sample, fitting, sides[1])
    if columns.predicts and not (columns.bare_prediction and guess.has_probabilities()):
        for label in guess.named_labels[: int(unlabelled)]:
            log.warning(
                "%s has no label column; if that is %r, add %s",
                name,
                label,
                guessing.Reading({}, {"label": label}).flags(),
            )
        return mapper, columns
    if (reading := guess.certain()) is None:
        raise SetupError(guess.advice(name, name == FRAME))
    log.info("%s is read as with %s", name, reading.keywords() if name == FRAME else reading.flags())
    fitting.add(reading.predictions, reading.labels)
    return (mapper := fitting.for_table(table.names)), Columns(table.names, mapper, name, sides)

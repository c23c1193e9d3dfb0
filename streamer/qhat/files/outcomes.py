"""Writing the records of outcomes, as JSON Lines, CSV or Parquet."""

import csv
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from qhat.files import parquet
from qhat.files.formulas import guarded
from qhat.reading.decode import decode, encode
from qhat_core.config import require
from qhat_core.events import Fields

ENDINGS = (".jsonl", ".ndjson", ".csv", ".parquet")
_TIMES = ("prediction_time", "label_time")


class OutcomeFile(ExitStack):
    """Models differ in their columns, so the records wait in a temporary file until all of those are known."""

    def __init__(self, path: str) -> None:
        super().__init__()
        require(path.lower().endswith(ENDINGS), f"outcomes must be a file that ends in one of {', '.join(ENDINGS)}")
        if path.lower().endswith(".parquet"):
            parquet.library(path)
        self._path, self._spool = path, self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._kinds: dict[str, set[type]] = {}  # of the values in each column

    def add(self, records: list[Fields]) -> None:
        for record in records:
            self._spool.write(encode(record) + b"\n")
            for key, value in record.items():
                self._kinds.setdefault(key, set()).add(type(value))

    def _rows(self, kinds: dict[str, type]) -> Iterator[list[Any]]:
        for record in map(decode, self._spool):
            yield [_cell(record.get(key), kind) for key, kind in kinds.items()]

    def write(self) -> None:
        self._spool.seek(0)
        kinds = {key: datetime if key in _TIMES else _kind(seen - {type(None)}) for key, seen in self._kinds.items()}
        if self._path.lower().endswith(".parquet"):
            rows = self._rows(kinds)
            parquet.write(self._path, kinds, iter(lambda: list(islice(rows, 20_000)), []))
        elif self._path.lower().endswith(".csv"):
            with open(self._path, "w", encoding="utf-8", newline="") as table:
                csv.writer(table).writerow(map(_as_text, kinds))
                csv.writer(table).writerows(map(_as_text, row) for row in self._rows(kinds))
        else:
            with open(self._path, "wb") as file:
                file.writelines(self._spool)


def _kind(seen: set[type]) -> type:
    return bool if seen == {bool} else float if seen and seen <= {int, float} else str


def _cell(value: Any, kind: type) -> Any:
    """In a column of text, all else is JSON."""
    if value is None or isinstance(value, kind):
        return value
    return datetime.fromtimestamp(value, UTC) if kind is datetime else encode(value).decode() if kind is str else value


def _as_text(cell: Any) -> Any:
    return guarded(cell) if isinstance(cell, str) else cell

"""The few cells that an event falls in, each with a row of weights. An effect is the sum of its cells' weights."""

from typing import Final
from zlib import crc32

import numpy as np
from librt.vecs import append, vec
from mypy_extensions import i64

from qhat_core.join.rows import Context
from qhat_core.state.parts import Saver, Stored, as_bytes, doubles

# Bins are finer in the tails, where one may span orders of magnitude.
_QUANTILES: Final = [0.01, 0.04, 0.1, 0.17, 0.25, 0.33, 0.41, 0.5, 0.59, 0.67, 0.75, 0.83, 0.9, 0.96, 0.99]
BINS: Final = 16
_SAMPLE: Final = 512  # outputs, from which the bins are cut
_SPAN: Final = 128  # samples' worth of outputs that the sample is drawn from, at most
_BUCKETS: Final = 4096  # for the values of one field, which share them by hash
PRIOR: Final = 20.0  # labels' worth of belief in no effect
MEMORY: Final = 1000.0  # labels that a weight remembers
_OF_BIN: Final = 3.0  # steps for a bin to another cell's one, as errors can differ a hundredfold between bins
# Places among an event's cells.
_BIN: Final = 1
GROUP_AND_DAY: Final = 6
_GROUP_AND_BIN: Final = 7
GROUP_AND_TIME: Final = 8
KINDS: Final = 9  # before those of the context


class Bins:
    """Quantiles of the outputs, from a sample that is even over time, so the order of a batch does not matter."""

    def __init__(self) -> None:
        self.seen = self._taken = self._cut = 0
        self._due = 0.0
        self._sample, self._edges = vec[float](), vec[float]()

    def add(self, value: float) -> None:
        self.seen += 1
        self._due += min(1.0, max(float(_SAMPLE) / float(self.seen), 1 / _SPAN))
        if self._due < 1:
            return
        self._due, self._taken = self._due - 1, self._taken + 1
        if len(self._sample) < _SAMPLE:
            self._sample = append(self._sample, value)
        else:
            self._sample[crc32(self._taken.to_bytes(8, "little")) % _SAMPLE] = value

    def cut(self) -> None:
        """Only as labels are learned, so that the bins do not move under their weights in the middle of a batch."""
        if self._taken >= self._cut + 32:
            ordered, self._cut = vec[float](np.sort(np.asarray(self._sample))), self._taken
            self._edges = vec[float]([ordered[i64(share * float(len(ordered)))] for share in _QUANTILES])

    def of(self, value: float) -> i64:
        found: i64 = 0
        for edge in self._edges:
            found += 1 if value > edge else 0
        return found

    def save(self, saver: Saver, brief: bool) -> None:
        saver.put("bins", "count", [self.seen, self._taken, self._cut, self._due, list(self._edges)])
        if not brief:
            saver.put_array("bins", "sample", as_bytes(self._sample))

    def load(self, stored: Stored) -> None:
        self.seen, self._taken, self._cut, self._due, edges = stored.get("bins", "count")
        self._edges, self._sample = vec[float](edges), doubles(stored.joined("bins", "sample"))


class Cells:
    """One cell of each kind: everything, the output's bin, the time, the group, pairs of those, and each field.

    The first number of a row counts its labels.
    """

    def __init__(self, width: int) -> None:
        self.width, self.memory = width, MEMORY
        self.weights = vec[float]()
        self._rows: dict[int, int] = {}
        self._time: i64 = -1  # of the last event, whose rows are `_shared`
        self._bucket: i64 = 0
        self._group: str | None = None
        self._shared = vec[i64]()

    def find(self, context: Context, bin: i64) -> vec[i64]:
        """Where the event's rows begin in `weights`. Rows of a calibration set have no time, and share their own."""
        hour: i64 = 24
        day: i64 = 7
        if 0 < context.time < 1e15:
            hour, day = i64(context.time / 3600) % 24, i64(context.time / 86400) % 7
        if hour * 8 + day != self._time or context.group != self._group:  # the next event mostly shares both
            self._time, self._group, self._bucket = hour * 8 + day, context.group, _bucket(context.group)
            group = self._bucket
            values = vec[i64](
                [
                    0,
                    0,
                    hour,
                    day,
                    hour // 3 * 8 + day,
                    group,
                    group * 7 + day,
                    group * 17,
                    (group * 201 + self._time) % (_BUCKETS // 2),
                ]
            )
            self._shared = vec[i64]([self._row(kind, values[kind]) for kind in range(KINDS)])
        rows = self._shared[:]
        rows[_BIN], rows[_GROUP_AND_BIN] = self._row(_BIN, bin), self._row(_GROUP_AND_BIN, self._bucket * 17 + bin)
        for value in context.values:
            rows = append(rows, self._row(len(rows), _bucket(value)))
        return rows

    def _row(self, kind: i64, value: i64) -> i64:
        row = self._rows.get(key := kind * _BUCKETS + value % _BUCKETS)
        if row is None:
            row = self._rows[key] = len(self.weights)
            for _ in range(self.width):
                self.weights = append(self.weights, 0.0)
        return row

    def total(self, rows: vec[i64], column: i64) -> float:
        weights, found = self.weights, 0.0
        for row in rows:
            found += weights[row + column]
        return found

    def count(self, rows: vec[i64], index: i64) -> float:
        """Note a label in one of an event's cells, and give the size of that cell's step."""
        self.weights[rows[index]] += 1
        share = (_OF_BIN if index == _BIN else 1.0) / float(len(rows))
        return share / min(self.weights[rows[index]] + PRIOR, self.memory)

    def widen(self, width: int) -> None:
        table = np.asarray(self.weights).reshape(-1, self.width)
        self.weights = vec[float](np.pad(table, ((0, 0), (0, width - self.width))).ravel())
        self._time = -1
        self.width, self._rows = width, {key: index * width for index, key in enumerate(self._rows)}

    def save(self, saver: Saver) -> None:
        if saver.last_version("cells", "keys", version := (self, len(self.weights))) != version:
            saver.put("cells", "keys", [self.width, list(self._rows)])
        saver.put_array("cells", "weights", as_bytes(self.weights))

    def load(self, stored: Stored) -> None:
        self.width, keys = stored.get("cells", "keys")
        self._rows = {key: index * self.width for index, key in enumerate(keys)}
        self.weights = doubles(stored.joined("cells", "weights"))


def _bucket(value: str | None) -> i64:
    return 0 if value is None else 1 + crc32(value.encode()) % (_BUCKETS - 1)

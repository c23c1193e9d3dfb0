"""The order-statistic buffer, and the split conformal threshold that is read from it."""

import math
from fractions import Fraction
from typing import Any, Final

import numpy as np
from librt.vecs import vec
from mypy_extensions import i64

from qhat_core.calibrators.ranks import Ranks
from qhat_core.state.parts import Saver, Stored

UNDATED: Final = -math.inf  # the time of a calibration score, whose age counts from its first use
ROW: Final = np.dtype([("score", "<f8"), ("time", "<f8"), ("turn", "<i8")])  # the turn of a calibration score is -1
_NEAR: Final = 256  # rows, which numpy compares as quickly as one
_CHUNK: Final = 64  # rows in one stored part, so that a commit never rewrites the window


class Level:
    """The finite-sample rank for a miss rate alpha (Vovk, Gammerman and Shafer 2005).

    It is computed in integers from alpha as written, since floats get it wrong:

    >>> import math
    >>> Level(0.18).rank(149), math.ceil(150 * (1 - 0.18))
    (123, 124)
    """

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha
        self._covered, self._whole = (1 - Fraction(str(alpha))).as_integer_ratio()

    def rank(self, n: int) -> int:
        """ceil((n + 1)(1 - alpha)). A rank above n means that n scores are too few."""
        return -(-(n + 1) * self._covered // self._whole)


class Window:
    """The last `capacity` scores, in arrival order and in sorted order. Every operation is about O(log n).

    The sorted order is brought up to date when it is asked for, so a run of additions costs one sort.

    >>> window = Window(3)
    >>> for score in (5.0, 1.0, 3.0, 1.0):
    ...     window.add(score)
    >>> window.kth(1), window.kth(3), window.rank(1.0)
    (1.0, 3.0, 2)
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.added = 0  # scores ever added
        self.length = self._revised = 0
        # A ring, which grows to the capacity as it fills.
        self._scores, self._times, self._turns = vec[float](), vec[float](), vec[i64]()
        self._oldest = 0  # its place in the ring
        self._sorted: Ranks | None = None
        self._entered: list[float] = []  # since `_sorted` was last right
        self._left: list[float] = []
        self._level: Level | None = None  # for which `_threshold` is still right
        self._threshold = math.inf

    def add(self, score: float, time: float = 0.0, turn: int = -1) -> None:
        if self.length == self.capacity:
            left, threshold = self._evict(), self._threshold
            if not ((left < threshold and score < threshold) or (left > threshold and score > threshold)):
                self._level = None
        else:
            self._level = None
            if self.length == len(self._scores):
                self._grow()
        place = self._place(self.length)
        self._scores[place], self._times[place], self._turns[place] = score, time, turn
        self.length += 1
        self.added += 1
        self._enter(score)

    def _enter(self, score: float) -> None:
        """Note a score for the sorted order. After many with no question asked, it is cheaper to sort anew."""
        if self._sorted is not None:
            self._entered.append(score)
            if len(self._entered) > 32 + self.length // 256:
                self._sorted, self._entered, self._left = None, [], []

    def _grow(self) -> None:
        rows, self._oldest = np.resize(self.rows(), min(self.capacity, 2 * self.length + 16)), 0
        self._scores, self._times = vec[float](rows["score"].copy()), vec[float](rows["time"].copy())
        self._turns = vec[i64](rows["turn"].copy())

    def _place(self, index: int) -> int:
        place = self._oldest + index
        return place if place < len(self._scores) else place - len(self._scores)

    def score(self, index: int) -> float:
        """Counting from the oldest, as `time` and `turn` do."""
        return self._scores[self._place(index)]

    def time(self, index: int) -> float:
        return self._times[self._place(index)]

    def turn(self, index: int) -> int:
        return self._turns[self._place(index)]

    def _column(self, ring: Any, start: int, stop: int) -> Any:
        values, first = np.asarray(ring), self._place(start)
        end = first + stop - start
        return np.concatenate((values[first:end], values[: max(0, end - len(values))]))

    def scores(self) -> Any:
        return self._column(self._scores, 0, self.length)

    def turns(self) -> Any:
        return self._column(self._turns, 0, self.length)

    def rows(self, start: int = 0) -> Any:
        """From an index on, oldest first, each as a `ROW`."""
        rows = np.empty(self.length - start, ROW)
        for field, ring in (("score", self._scores), ("time", self._times), ("turn", self._turns)):
            rows[field] = self._column(ring, start, self.length)
        return rows

    def rows_since(self, turn: int) -> Any:
        rows = self.rows()
        return rows[rows["turn"] >= turn]

    def extend(self, rows: Any) -> None:
        for score, time, turn in rows.tolist():
            self.add(score, time, turn)

    def drop_before(self, time: float) -> None:
        """Evict the scores that arrived before `time`."""
        while self.length and self.time(0) < time:
            self._evict()
            self._level = None

    def dated(self, now: float) -> "Window":
        """A copy in which the undated scores arrived just now."""
        copy, rows = Window(self.capacity), self.rows()
        rows["time"][rows["time"] == UNDATED] = now
        copy.extend(rows)
        return copy

    def revise(self, turn: int, score: float, mask: int = -1) -> bool:
        """Give a turn another score, or with NaN none, and say if it had one. Only `mask`'s bits count."""
        if (index := self._find(turn & mask, mask)) < 0:
            return False
        self._level = None
        self._revised += 1
        if self._sorted is not None:
            self._left.append(self.score(index))
        if math.isnan(score):
            self._close_gap(index)
        else:
            self._scores[self._place(index)] = score
            self._enter(score)
        return True

    def _find(self, turn: int, mask: int) -> int:
        """Its index, or -1. Labels come roughly in order of turn, so the search widens from where that puts it."""
        low, high = 0, self.length
        while high - low > _NEAR:
            middle = (low + high) // 2
            low, high = (middle, high) if self.turn(middle) & mask <= turn else (low, middle)
        reach = _NEAR
        while True:
            start, stop = max(0, low - reach), min(self.length, high + reach)
            (found,) = (self._column(self._turns, start, stop) & mask == turn).nonzero()
            if len(found):
                return start + int(found[-1])
            if stop - start == self.length:
                return -1
            reach *= 8

    def _close_gap(self, index: int) -> None:
        """Drop one row, by moving up those on its shorter side."""
        step, last = (1, self.length - 1) if 2 * index > self.length else (-1, 0)
        while index != last:
            to, source = self._place(index), self._place(index + step)
            self._scores[to] = self._scores[source]
            self._times[to] = self._times[source]
            self._turns[to] = self._turns[source]
            index += step
        if step < 0:
            self._oldest = self._place(1)
        self.length -= 1

    def _evict(self) -> float:
        score = self._scores[self._oldest]
        self._oldest = self._place(1)
        self.length -= 1
        if self._sorted is not None:
            self._left.append(score)
        return score

    def _ordered(self) -> Ranks:
        if self._sorted is None:
            self._sorted = Ranks(self.scores())
        while self._entered:
            self._sorted.add(self._entered.pop())
        while self._left:
            self._sorted.remove(self._left.pop())
        return self._sorted

    def kth(self, k: int) -> float:
        """The k-th smallest score, counting from 1; infinite past the largest."""
        return self._ordered().at(k - 1) if k <= self.length else math.inf

    def rank(self, score: float) -> int:
        """How many scores are at most `score`."""
        return self._ordered().up_to(score)

    def p_value(self, score: float) -> float:
        """The share of the scores, this one included, that are at least `score`."""
        count = self.length + 1
        return (count - self._ordered().below(score)) / count

    def threshold(self, level: Level) -> float:
        """It stays the same while each new score falls on the same side of it as the one that it evicts."""
        if level is not self._level:
            self._level, self._threshold = level, self.kth(level.rank(self.length))
        return self._threshold

    def dump(self) -> dict[str, Any]:
        return {"capacity": self.capacity, "added": self.added, "length": self.length}

    def save(self, saver: Saver, stratum: str) -> bool:
        """Say whether it had changed. Score number i is in chunk i // _CHUNK, which is rewritten while it fills."""
        first, version = self.added - self.length, (self, self.added, self.length, self._revised)
        if (before := saver.last_version("scores", stratum, version)) == version:
            return False
        start = (
            max(first, before[1] // _CHUNK * _CHUNK)
            if before and before[0] is self and before[3] == self._revised
            else first
        )
        rows, end = self.rows(start - first), -(-self.added // _CHUNK)
        changed = {
            chunk: rows[max(0, chunk * _CHUNK - start) : (chunk + 1) * _CHUNK - start].tobytes()
            for chunk in range(start // _CHUNK, end)
        }
        saver.put_chunks("scores", stratum, range(first // _CHUNK, end), changed)
        return True

    def load(self, stored: Stored, stratum: str, dumped: dict[str, Any]) -> None:
        rows = np.frombuffer(stored.joined("scores", stratum), ROW)
        self.extend(rows[len(rows) - dumped["length"] :])
        self.added = dumped["added"]

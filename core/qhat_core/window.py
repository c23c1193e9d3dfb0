"""The order-statistic buffer, and the split conformal threshold that is read from it."""

import math
from array import array
from bisect import bisect_left, bisect_right, insort
from collections import deque
from fractions import Fraction

import numpy as np
from sortedcontainers import SortedList

UNDATED = -math.inf  # the time of a calibration score, whose age counts from its first use


class Level:
    """The finite-sample rank for a miss rate alpha (Vovk, Gammerman and Shafer 2005).

    It is computed in integers from alpha as written, since floats get it wrong:

    >>> Level(0.18).rank(149), math.ceil(150 * (1 - 0.18))
    (123, 124)
    """

    def __init__(self, alpha: float) -> None:
        self._covered, self._whole = (1 - Fraction(str(alpha))).as_integer_ratio()

    def rank(self, n: int) -> int:
        """ceil((n + 1)(1 - alpha)). A rank above n means that n scores are too few."""
        return -(-(n + 1) * self._covered // self._whole)


class _Flat:
    """What `Window` needs of a `SortedList`. Up to `MOST` scores, moving memory beats that class's bookkeeping."""

    MOST = 20_000

    def __init__(self, scores: deque[float]) -> None:
        self._scores = array("d", np.sort(np.fromiter(scores, float, len(scores))).tobytes())

    def __getitem__(self, index: int) -> float:
        return self._scores[index]

    def add(self, score: float) -> None:
        insort(self._scores, score)

    def remove(self, score: float) -> None:
        del self._scores[bisect_left(self._scores, score)]

    def bisect_left(self, score: float) -> int:
        return bisect_left(self._scores, score)

    def bisect_right(self, score: float) -> int:
        return bisect_right(self._scores, score)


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
        self.scores: deque[float] = deque()
        self.times: deque[float] = deque()
        self.turns: deque[int] = deque()  # the number of each score's prediction, or -1
        self._sorted: SortedList[float] | _Flat | None = None
        self._entered: list[float] = []  # since `_sorted` was last right
        self._left: list[float] = []
        self._level: Level | None = None  # for which `_threshold` is still right
        self._threshold = math.inf

    def __len__(self) -> int:
        return len(self.scores)

    def add(self, score: float, time: float = 0.0, turn: int = -1) -> None:
        self.added += 1
        scores = self.scores
        scores.append(score)
        self.times.append(time)
        self.turns.append(turn)
        if len(scores) > self.capacity:
            left, threshold = self._evict(), self._threshold
            if not (left < threshold > score or left > threshold < score):
                self._level = None
        else:
            self._level = None
        if self._sorted is not None:
            self._entered.append(score)
            if len(self._entered) > 64 + len(scores) // 32:
                self._sorted, self._entered, self._left = None, [], []

    def drop_before(self, time: float) -> None:
        """Evict the scores that arrived before `time`."""
        while self.times and self.times[0] < time:
            self._evict()
            self._level = None

    def dated(self, now: float) -> "Window":
        """A copy in which the undated scores arrived just now."""
        copy = Window(self.capacity)
        for score, time, turn in zip(self.scores, self.times, self.turns, strict=True):
            copy.add(score, now if time == UNDATED else time, turn)
        return copy

    def _evict(self) -> float:
        self.times.popleft()
        self.turns.popleft()
        score = self.scores.popleft()
        if self._sorted is not None:
            self._left.append(score)
        return score

    def _ordered(self) -> "SortedList[float] | _Flat":
        if self._sorted is None:
            self._sorted = _Flat(self.scores) if self.capacity <= _Flat.MOST else SortedList(self.scores)
        while self._entered:
            self._sorted.add(self._entered.pop())
        while self._left:
            self._sorted.remove(self._left.pop())
        return self._sorted

    def kth(self, k: int) -> float:
        """The k-th smallest score, counting from 1; infinite past the largest."""
        return self._ordered()[k - 1] if k <= len(self.scores) else math.inf

    def rank(self, score: float) -> int:
        """How many scores are at most `score`."""
        return self._ordered().bisect_right(score)

    def p_value(self, score: float) -> float:
        """The share of the scores, this one included, that are at least `score`."""
        count = len(self.scores) + 1
        return (count - self._ordered().bisect_left(score)) / count

    def threshold(self, level: Level) -> float:
        """It stays the same while each new score falls on the same side of it as the one that it evicts."""
        if level is not self._level:
            self._level, self._threshold = level, self.kth(level.rank(len(self.scores)))
        return self._threshold

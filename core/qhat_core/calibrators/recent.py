"""The latest scores in order of prediction, so that a straggler or a sorted burst does not pass for news."""

import math
from typing import Any

import numpy as np
from librt.vecs import append, extend, vec
from mypy_extensions import i64


class Recent:
    """Enough of them for a window of each length.

    >>> recent = Recent([2, 3])
    >>> for turn, score in (0, 5.0), (2, 9.0), (3, 1.0), (1, 7.0):
    ...     recent.add(score, turn)
    >>> list(recent.ordered(2)), list(recent.ordered(3))
    ([1.0, 9.0], [1.0, 7.0, 9.0])
    """

    def __init__(self, lengths: list[int]) -> None:
        self.held = 0
        self._needed = max(lengths, default=0)
        self._scores, self._turns = vec[float](), vec[i64]()

    def add(self, score: float, turn: i64) -> None:
        if not self._needed or (self.held >= self._needed and turn < self._turns[self.held - self._needed]):
            return
        scores, turns = append(self._scores, score), append(self._turns, turn)
        place = len(turns) - 1
        while place and turn < turns[place - 1]:
            scores[place], turns[place] = scores[place - 1], turns[place - 1]
            place -= 1
        scores[place], turns[place] = score, turn
        if len(turns) > self._needed + self._needed // 8:
            scores, turns = scores[len(turns) - self._needed :], turns[len(turns) - self._needed :]
        self._scores, self._turns, self.held = scores, turns, len(turns)

    def revise(self, turn: int, score: float) -> None:
        """NaN forgets the turn's score."""
        start = max(0, self.held - self._needed)
        place = int(np.asarray(self._turns).searchsorted(turn, "right")) - 1
        if place < start or self._turns[place] != turn:
            return
        if not math.isnan(score):
            self._scores[place] = score
            return
        scores, turns = self._scores[start:place], self._turns[start:place]
        self._scores = extend(scores, self._scores[place + 1 :])
        self._turns = extend(turns, self._turns[place + 1 :])
        self.held = len(self._turns)

    def fill(self, scores: Any, turns: Any) -> None:
        """Hold what adding just these would leave."""
        latest = np.argsort(turns, kind="stable")[max(0, len(turns) - self._needed) :]
        self._scores, self._turns, self.held = vec[float](scores[latest]), vec[i64](turns[latest]), len(latest)

    def contents(self) -> tuple[Any, Any]:
        """The scores that a window can still reach, and their turns."""
        start = max(0, self.held - self._needed)
        return np.asarray(self._scores, "<f8")[start:], np.asarray(self._turns, "<i8")[start:]

    def dump(self) -> list[bytes]:
        return [each.tobytes() for each in self.contents()]

    def load(self, part: list[bytes]) -> None:
        self.fill(np.frombuffer(part[0], "<f8"), np.frombuffer(part[1], "<i8"))

    def ordered(self, length: int) -> vec[float]:
        """The window of that length, which must be full, sorted."""
        scores = np.array(self._scores[self.held - length :])
        scores.sort()
        return vec[float](scores)

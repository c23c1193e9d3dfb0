"""How much of a stream's past counts as usual, and a sample of that past."""

import math
from typing import Any, Final

import numpy as np
from librt.vecs import append, vec
from mypy_extensions import i64

from qhat_core.calibrators.rolling import GOLDEN
from qhat_core.state.parts import as_bytes, doubles

HOUR: Final = 3600.0
DAY: Final = 86400.0
WEEK: Final = 604800.0
EVENTS: Final = 8192.0
SAMPLE: Final = 256
_DATED: Final = 600.0  # seconds. A stream that spans less, such as a file with no times, is counted in events alone.
_MOVED: Final = 0.25  # the share of a sample that must cross a cut, for the cuts to be placed anew
_ROOT_2: Final = 1.4142135623730951


class Memory:
    """Two weeks or 8,192 events, whichever is more. So it spans a weekly cycle, and enough events, at any rate."""

    def __init__(self) -> None:
        self.weight = 0.0  # events, of which the older count for less
        self.span = 0.0  # seconds since the first
        self._start = self._first = self._now = 0.0
        self._kept = 0.0

    def dated(self) -> bool:
        return self.span > _DATED

    def add(self, count: float, time: float, now: float) -> None:
        """Of events that were predicted at about `time`. Labels can come in a burst, when `now` stands still."""
        if not self._start:
            self._start, self._first, self._now = now, time, now
        self.span = max(self.span, max(now - self._start, abs(time - self._first)))
        self._kept = 0.0 if not self.dated() else max(0.0, 1 - (now - self._now) / (2 * WEEK))
        self.weight, self._now = self.faded(self.weight, EVENTS) + count, now

    def faded(self, weight: float, least: float) -> float:
        """What the last step has left of a weight."""
        return max(min(weight, least), weight * self._kept)

    def dump(self) -> list[float]:
        return [self.weight, self.span, self._start, self._first, self._now]

    def load(self, part: list[float]) -> None:
        self.weight, self.span, self._start, self._first, self._now = part


class Sample:
    """Values from all through the memory, in order, with cuts at some quantiles of them.

    The cuts stay where they are while they still divide the values, so that shares of them can be compared over time.
    """

    def __init__(self, quantiles: list[float]) -> None:
        self.values, self.cuts = vec[float](), vec[float]()  # no cuts until there are enough values
        self.memory = Memory()
        self._quantiles, self._ranks, self._seen = quantiles, vec[float](), 0.0

    def add(self, value: float, time: float, now: float) -> bool:
        """Say whether the cuts were placed anew."""
        self.memory.add(1.0, time, now)
        self._seen += 1
        if len(self.values) < SAMPLE:
            self.values = append(self.values, value)
            place = len(self.values) - 1
        elif _fraction(self._seen * GOLDEN) * self.memory.weight < SAMPLE:
            place = i64(_fraction(self._seen * _ROOT_2) * SAMPLE)
        else:
            return False
        values = self.values
        while place and values[place - 1] > value:
            values[place], place = values[place - 1], place - 1
        while place + 1 < len(values) and values[place + 1] < value:
            values[place], place = values[place + 1], place + 1
        values[place] = value
        if len(values) < SAMPLE or (len(self.cuts) == len(self._quantiles) and not self._moved()):
            return False
        self._cut(values)
        return True

    def seed(self, values: list[float]) -> None:
        """Begin with a calibration set of at least `SAMPLE` values."""
        ordered = np.sort(values)
        self.values = vec[float](ordered[((np.arange(SAMPLE) + 0.5) * len(values) / SAMPLE).astype(int)])
        self.memory.weight = float(len(values))
        self._cut(vec[float](ordered))

    def adopt(self, cuts: list[float], count: float) -> None:
        """Begin with cuts that are all that is known of `count` values."""
        self.seed(np.interp((np.arange(SAMPLE) + 0.5) / SAMPLE, self._quantiles, cuts).tolist())
        self.cuts, self.memory.weight = vec[float](cuts), count

    def _cut(self, ordered: vec[float]) -> None:
        self.cuts = vec[float]([ordered[i64(share * float(len(ordered)))] for share in self._quantiles])
        self._ranks = vec[float]([self.rank(cut) for cut in self.cuts])

    def _moved(self) -> bool:
        return any(abs(self.rank(self.cuts[i]) - self._ranks[i]) > _MOVED for i in range(len(self._ranks)))

    def _below(self, value: float) -> i64:
        low, high = i64(0), len(self.values)
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if self.values[middle] < value else (low, middle)
        return low

    def rank(self, value: float) -> float:
        """The share of the sample that is smaller, with ties counting half."""
        below = end = self._below(value)
        if below < len(self.values) and self.values[below] == value:
            end = self._below(math.nextafter(value, math.inf))
        return float(below + end) / float(2 * len(self.values))

    def bin(self, value: float) -> i64:
        """How many cuts lie below it."""
        found: i64 = 0
        for cut in self.cuts:
            found += 1 if value > cut else 0
        return found

    def dump(self, name: str) -> dict[str, Any]:
        arrays = as_bytes(self.cuts) + as_bytes(self._ranks) + as_bytes(self.values)
        return {name: arrays, f"{name} counts": [self._seen, len(self.cuts), self.memory.dump()]}

    def load(self, part: dict[str, Any], name: str) -> None:
        arrays, (self._seen, cuts, memory) = doubles(part[name]), part[f"{name} counts"]
        self.cuts, self._ranks, self.values = arrays[:cuts], arrays[cuts : 2 * cuts], arrays[2 * cuts :]
        self.memory.load(memory)


def _fraction(value: float) -> float:
    return value - float(i64(value))

"""A sequential test of whether the shares of some regions are unusual for their stream."""

import math
from typing import Any, Final

from librt.vecs import append, vec
from mypy_extensions import i64

from qhat_core.observers.base import CLEAR
from qhat_core.observers.memory import DAY, HOUR, WEEK, Memory
from qhat_core.scores.vectors import zeros
from qhat_core.state.parts import as_bytes, doubles

BLOCK: Final = 32.0  # events between tests
QUICK: Final = 80.0  # events behind the first chart
STEADY: Final = 320.0  # and the second
LIMIT: Final = 17.0  # of the log likelihood ratio against chance
DEVIATIONS: Final = 3.75  # of the stream's own swings
LEAST: Final = 0.06  # the smallest change of a share that matters
GRADUAL: Final = 0.15  # and the smallest that does when it comes slowly
UNFAMILIAR: Final = 0.2  # and at an hour of the week that has not been seen before
HOLD: Final = 512.0  # events after which a change becomes the usual, if it has also lasted a day
_FIRST: Final = 256.0  # events that are only learned
_SETTLED: Final = 2048.0  # events behind the reference of the slow test
_LAG: Final = 400.0  # events
_YOUNG: Final = 2000.0  # events, within which a stream has shown only some of its swings
_UNKNOWN: Final = -1.0  # a usual share that is to be taken from the next events
_PRIOR: Final = 128.0  # events' worth of belief in what is assumed of an hour

# The rows of `_table`, each with a number for every region.
_LEVEL: Final = 0  # the usual share, to which an hour of the week adds its effect
_LONG: Final = 1  # the share over the whole memory
_REFERENCE: Final = 2  # and what that once was
_SEEN: Final = 3  # events of the block in progress
_DUE: Final = 4  # and how many were expected
_EXPECTED: Final = 5  # the expected share, lately
_CHART: Final = 6  # two rows: how far the share has lately been from that
_SQUARE: Final = 8  # two rows: the mean squares of those
_BEFORE: Final = 10  # two rows: the same some time ago, so that a change is not taken for a swing while it comes
_ROWS: Final = 12
# An hour's row begins with these, and goes on with its effects.
_KEY: Final = 0
_WEIGHT: Final = 1
_SWING: Final = 2  # the furthest that a share strayed within this hour, in earlier weeks
_EFFECTS: Final = 3


class Swings:
    """Two EWMA charts (Roberts 1959) for each region, of its share less the share expected at that hour of the week.

    A deviation counts if it is beyond chance, beyond the stream's own swings, and large enough to matter. A slow test
    compares the long-run shares with a reference. While the alarm is up, what is usual is not learned.
    """

    def __init__(self, rooms: list[float], related: int) -> None:
        """`rooms` says for each region how far its share may move on the first day, when no cycle is known.

        The first `related` regions are cuts of one quantity.
        """
        self._related = related
        self._rooms, self._width = vec[float](rooms), i64(len(rooms))
        self.tally = zeros(self._width)  # for the caller to count an event in, between `enter` and `leave`
        self.evidence, self.up = 0.0, False
        self.region, self.usual, self.recent, self.gradual = 0, 0.0, 0.0, False  # of the alarm, at its worst
        self._table, self._hours, self._rows = zeros(_ROWS * self._width), vec[float](), dict[int, int]()
        self._memory = Memory()
        self._run = self._block = 0.0  # events in the tally, and in the rest of the block
        self._key = self._row = -1  # of the hour that the tally is for, and of the last that was learned
        self._weight = self._swung = 0.0  # events behind the level, and behind the mean squares
        self._fixed = -1.0  # the stream's span when the reference was taken; infinite for a calibration set
        self._swing = self._widest = 0.0  # in the present hour, and in any
        self._peak = self._held = self._since = 0.0

    def seed(self, count: float) -> None:
        """Take the tally of a calibration set as what is usual."""
        for region in range(self._width):
            for row in (_LEVEL, _LONG, _REFERENCE, _EXPECTED):
                self._table[row * self._width + region] = self.tally[region] / count
        self.tally, self._weight, self._memory.weight, self._fixed = zeros(self._width), count, count, math.inf

    def adopt(self, usual: list[float], recent: list[float], count: float, up: bool) -> None:
        """Begin with the shares of `count` events, and how they have been lately. One of -1 is not known."""
        for region in range(min(len(usual), self._width)):
            self.tally[region] = usual[region] * count
            self._table[(_CHART + 1) * self._width + region] = recent[region] - usual[region]
        self.seed(count)
        self.up, self._fixed = up, 0.0

    def renewed(self) -> "Swings":
        """For regions that have been cut anew. Only the size of the swings carries over."""
        fresh = Swings(list(self._rooms), self._related)
        for place in range(_SQUARE * self._width, len(self._table)):
            fresh._table[place] = self._table[place]
        fresh._swung, fresh._widest = self._swung, self._widest
        return fresh

    def enter(self, time: float) -> None:
        """Before an event that was predicted at `time` is counted."""
        key = int(i64(time / HOUR) % 168) if self._memory.dated() and 0 < time < 1e15 else -1
        if key != self._key:
            self._flush()
            self._key = key

    def leave(self, time: float, now: float) -> bool:
        """Say whether the event has completed a block, which has then been tested."""
        self._run += 1
        if self._run + self._block < BLOCK:
            return False
        whole, dated = self._run == BLOCK, self._memory.dated()
        self._flush()
        self._memory.add(BLOCK, time, now)
        self._test(self._row if whole and self._key >= 0 else -1, now)
        if self._memory.dated() and not dated:
            self._allow_for_cycles()
        return True

    def _hour(self) -> int:
        """The row of the tally's hour. A new one starts as the last, or as yesterday's if that fits better."""
        if (row := self._rows.get(self._key, -1)) < 0:
            row, like = len(self._hours), self._rows.get((self._key + 144) % 168, -1)
            like = like if like >= 0 and self._misfit(like) < self._misfit(self._row) else self._row
            self._rows[self._key] = row
            for value in (float(self._key), _PRIOR, -1.0):
                self._hours = append(self._hours, value)
            for region in range(self._width):
                self._hours = append(self._hours, 0.0 if like < 0 else self._hours[like + _EFFECTS + region])
        if row != self._row and self._row >= 0:
            self._hours[self._row + _SWING] = max(self._hours[self._row + _SWING] * 0.75, self._swing)
            self._widest, self._swing = max(self._widest, self._swing), 0.0
        self._row = row
        return row

    def _expected(self, row: i64, region: i64) -> float:
        share = self._table[region] + (0.0 if row < 0 else self._hours[row + _EFFECTS + region])
        return min(max(share, 0.0), 1.0)

    def _misfit(self, row: i64) -> float:
        return sum([abs(self.tally[each] - self._run * self._expected(row, each)) for each in range(self._width)])

    def _flush(self) -> None:
        """Move the tally into the block. The level and the hour share what it teaches, by how unsure each is."""
        if not (run := self._run):
            return
        table, width, row = self._table, self._width, i64(-1 if self._key < 0 else self._hour())
        of_level, of_hour = 1 / (self._weight + 1e-9), 0.0 if row < 0 else 1 / self._hours[row + _WEIGHT]
        gain = 0.0 if self.up else 1 / (1 + run * (of_level + of_hour))
        for region in range(width):
            if table[region] == _UNKNOWN:
                table[region] = table[_LONG * width + region] = table[_REFERENCE * width + region] = (
                    self.tally[region] / run
                )
            seen, due = self.tally[region], run * self._expected(row, region)
            table[_SEEN * width + region] += seen
            table[_DUE * width + region] += due if self._weight >= _FIRST else seen
            table[region] += gain * of_level * (seen - due)
            if row >= 0:
                self._hours[row + _EFFECTS + region] += gain * of_hour * (seen - due)
            self.tally[region] = 0.0
        if not self.up:
            self._weight = min(self._weight + run, max(self._memory.weight, 2 * _FIRST))
            if row >= 0:
                self._hours[row + _WEIGHT] = min(self._hours[row + _WEIGHT] + run, max(self._weight / 100, _PRIOR))
        self._block, self._run = self._block + run, 0.0

    def _least(self, row: i64, region: i64) -> float:
        """Within one hour a cycle moves the shares too, so what matters there depends on what it did before."""
        span = self._memory.span
        if row >= 0 and span > WEEK and self._hours[row + _SWING] >= 0:
            return max(LEAST, 1.5 * self._hours[row + _SWING])
        if not self._memory.dated() or (row < 0 and span > WEEK):
            return LEAST
        return max(
            self._rooms[region] if span < DAY + HOUR else max(UNFAMILIAR, 0.7 * self._rooms[region]), 1.5 * self._widest
        )

    def _test(self, row: i64, now: float) -> None:
        """`row` is that of the hour in which the whole block lies, if it does."""
        table, width, self._block, self.evidence = self._table, self._width, 0.0, 0.0
        quick, steady = self._restlessness(0, QUICK), self._restlessness(1, STEADY)
        self._swung = min(self._swung + BLOCK, max(self._memory.weight, self._swung))
        for region in range(width):
            seen, due = table[_SEEN * width + region] / BLOCK, table[_DUE * width + region] / BLOCK
            table[_SEEN * width + region] = table[_DUE * width + region] = 0.0
            place = _EXPECTED * width + region
            table[place] += (due - table[place]) * BLOCK / min(self._memory.weight, QUICK)
            if not self.up:
                place = _LONG * width + region
                table[place] += (seen - table[place]) * BLOCK / self._memory.weight
            least = self._least(row, region)
            self._chart(0, QUICK, region, seen - due, max(least, quick if region < self._related else 0.0))
            self._chart(1, STEADY, region, seen - due, max(least, steady if region < self._related else 0.0))
            if row >= 0 and not self.up:
                self._swing = max(self._swing, abs(table[(_CHART + 1) * width + region]))
        self._test_slowly()
        if self.evidence < (CLEAR if self.up else 1.0):
            self.up, self._peak = False, 0.0
        elif not self.up:
            self.up, self._held, self._since = True, 0.0, now
        else:
            self._held += BLOCK
            lasted = not self._memory.dated() or now - self._since >= DAY
            quick, steady = table[_CHART * width + self.region], table[(_CHART + 1) * width + self.region]
            holds = self.gradual or abs(quick) > 0.7 * abs(steady)  # or it is passing by itself
            if lasted and holds and self._held >= HOLD * (0.25 if self.gradual else max(1.0, 8 * self._peak - 3)):
                self._accept()

    def _restlessness(self, chart: i64, events: float) -> float:
        """A stream that swings beyond chance in one region will, now and then, do so in the others.

        Chance gives a mean square of at most 1/8 over the chart's events.
        """
        square = 0.0
        for place in range((_BEFORE + chart) * self._width, (_BEFORE + chart) * self._width + self._related):
            square = max(square, self._table[place])
        return 0.85 * DEVIATIONS * math.sqrt(max(0.0, square - 0.15 / events) * (1 + _YOUNG / (self._swung + BLOCK)))

    def _chart(self, chart: i64, events: float, region: i64, surprise: float, least: float) -> None:
        table, place, square = (
            self._table,
            (_CHART + chart) * self._width + region,
            (_SQUARE + chart) * self._width + region,
        )
        deviation = table[place] = table[place] + (surprise - table[place]) * BLOCK / (events + BLOCK / 2)
        before = square + (_BEFORE - _SQUARE) * self._width
        bound = max(least, DEVIATIONS * math.sqrt(table[before]))
        if not self.up:
            table[before] += (table[square] - table[before]) * BLOCK / _LAG
        if not self.up or self._held < HOLD:  # one incident must not make the next look usual
            table[square] += (min(deviation * deviation, 4 * bound * bound) - table[square]) * BLOCK / self._swung
        if (evidence := abs(deviation) / bound) > min(self.evidence, CLEAR):
            usual = min(max(table[_EXPECTED * self._width + region], 0.0), 1.0)
            count = 1 / (1 / (2 * events) + 1 / self._weight)
            evidence = min(evidence, math.sqrt(count * _divergence(usual + deviation, usual) / LIMIT))
            self._weigh(evidence, region, usual, deviation, abs(deviation) - 0.5 / math.sqrt(events), False)

    def _test_slowly(self) -> None:
        """It compares whole weeks, or else takes no notice of time."""
        table, width, memory = self._table, self._width, self._memory
        if memory.weight < _SETTLED or (memory.dated() and memory.span < WEEK):
            return
        if self._fixed < 0 or (memory.dated() and self._fixed < WEEK):
            self._fixed = memory.span
            for region in range(width):
                table[_REFERENCE * width + region] = table[_LONG * width + region]
        for region in range(width):
            usual = table[_REFERENCE * width + region]
            deviation = table[_LONG * width + region] - usual
            if abs(deviation) >= GRADUAL:
                self._weigh(abs(deviation) / GRADUAL, region, usual, deviation, abs(deviation), True)

    def _weigh(self, evidence: float, region: i64, usual: float, deviation: float, size: float, gradual: bool) -> None:
        self.evidence = max(self.evidence, evidence)
        if evidence >= 1 and size > self._peak:
            self._peak, self.region, self.gradual = size, region, gradual
            self.usual, self.recent = usual, min(max(usual + deviation, 0.0), 1.0)

    def _accept(self) -> None:
        """The change becomes the usual."""
        table, width = self._table, self._width
        for region in range(width):
            change = table[(_CHART + 1) * width + region]
            for row in (_LEVEL, _LONG, _REFERENCE, _EXPECTED):
                table[row * width + region] += change
            table[_CHART * width + region] = table[(_CHART + 1) * width + region] = 0.0
            if self.gradual:
                table[_REFERENCE * width + region] = table[_LONG * width + region]
        self.up, self.evidence, self._peak = False, 0.0, 0.0

    def _allow_for_cycles(self) -> None:
        """The stream turns out to have a clock, so how it differs from a calibration set may be only the hour."""
        against_set = self._fixed == math.inf and (not self.up or self._swung - self._held < 2 * _FIRST)
        if against_set or (self.up and self._peak < self._rooms[self.region]):
            self.up, self.evidence, self._peak, self._weight = False, 0.0, 0.0, 0.0
            for place in range(_CHART * self._width, _SQUARE * self._width):
                self._table[place] = 0.0

    def shift(self) -> tuple[int, float]:
        """The region whose recent share is furthest from what was expected, and by how much."""
        first, found = (_CHART + 1) * self._width, i64(0)
        for region in range(self._width):
            found = region if abs(self._table[first + region]) > abs(self._table[first + found]) else found
        return found, self._table[first + found]

    def dump(self) -> dict[str, Any]:
        return {
            "table": as_bytes(self._table) + as_bytes(self.tally),
            "hours": as_bytes(self._hours),
            "memory": self._memory.dump(),
            "learning": [self._run, self._block, self._key, self._row, self._weight, self._swung, self._fixed],
            "swings": [self._swing, self._widest],
            "test": [self.evidence, self.up, self._peak, self._held, self._since],
            "worst": [self.region, self.usual, self.recent, self.gradual],
        }

    def load(self, part: dict[str, Any]) -> None:
        table, self._hours = doubles(part["table"]), doubles(part["hours"])
        self._table, self.tally = table[: len(self._table)], table[len(self._table) :]
        self._rows = {int(self._hours[row]): row for row in range(0, len(self._hours), _EFFECTS + self._width)}
        self._memory.load(part["memory"])
        self._run, self._block, self._key, self._row, self._weight, self._swung, self._fixed = part["learning"]
        self._swing, self._widest = part["swings"]
        self.evidence, self.up, self._peak, self._held, self._since = part["test"]
        self.region, self.usual, self.recent, self.gradual = part["worst"]


def _divergence(share: float, usual: float) -> float:
    """Kullback and Leibler's, which bounds the chance of such a share (Chernoff 1952). No share is surely 0 or 1."""
    share, usual = min(max(share, 0.01), 0.99), min(max(usual, 0.01), 0.99)
    return max(0.0, share * math.log(share / usual) + (1 - share) * math.log((1 - share) / (1 - usual)))

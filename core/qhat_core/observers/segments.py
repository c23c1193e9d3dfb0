"""Which groups, context values, predicted classes or ranges of predictions have got much worse than the rest."""

import math
from typing import Any, ClassVar, Final, NamedTuple

import numpy as np
from librt.vecs import append, vec
from mypy_extensions import i64

from qhat_core import limits
from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Episode, Outcome
from qhat_core.errors import show
from qhat_core.observers.base import CLEAR, Observer
from qhat_core.observers.memory import SAMPLE, WEEK, Sample
from qhat_core.scores.base import Score
from qhat_core.state.parts import as_bytes, decode, doubles, encode

RECENT: Final = 64.0  # labels of a segment, behind its chart
LEAST: Final = 0.15  # the smallest rise of its mean rank that matters. Doubled errors give about 0.2.
DEVIATIONS: Final = 3.0  # of its own swings
DERIVED: Final = 1.5  # times as much is asked of a class or a range, whose events change with the model's outputs
HOLD: Final = 1024.0  # labels of the model after which a change becomes the usual, if it has also lasted a week
_CHANCE: Final = 6.0  # standard errors
_PRIOR: Final = 128.0  # labels' worth of belief that a segment swings as others do
_AROUND: Final = 128.0  # labels behind the model's own recent excess
_FADE: Final = 1 - 1 / _AROUND
_ALARMS: Final = 10  # at a time
_TENTHS: Final = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
_CLASS: Final = "predicted_class"

# A segment's row. A rank is that of a plain score among the model's usual ones, and an excess is a rank less the usual.
_LABELS: Final = 0
_MISSES: Final = 1
_COVERAGE: Final = 2  # of about the last 200
_WEIGHT: Final = 3  # labels behind the next two
_RANK: Final = 4
_SCORE: Final = 5
_RECENT_SCORE: Final = 6
_CHART: Final = 7  # the recent excess, less that of the other labels at the time
_SQUARE: Final = 8
_OWN_SUM: Final = 9  # its part in the model's recent excess, and in the labels behind that
_OWN_COUNT: Final = 10
_LAST: Final = 11  # the model's count of labels at its own last one
_BEGAN: Final = 12  # and when its alarm began; 0 if none is up
_BEFORE: Final = 13  # the mean square, as it was before the chart began to rise
_WIDTH: Final = 14


class Segment(NamedTuple):
    field: str
    value: str
    labels: int
    misses: int
    coverage: float  # of about its last 200 labels
    order: int  # of a range among the ranges; otherwise -1


class SegmentTable(NamedTuple):
    """A frozen copy, which is cheap to make."""

    names: tuple[tuple[str, str, int], ...]
    numbers: bytes

    def rows(self) -> list[Segment]:
        table = np.frombuffer(self.numbers).reshape(-1, _WIDTH).tolist()
        return [
            Segment(field, value, int(row[_LABELS]), int(row[_MISSES]), row[_COVERAGE], order)
            for (field, value, order), row in zip(self.names, table, strict=True)
        ]


class Segments(Observer):
    """An EWMA chart for each segment, of the ranks of its plain scores. The learned score would hide a break.

    A recalibration leaves it alone, as that mends no segment.
    """

    name: ClassVar[str] = "segment_drop"
    rank: ClassVar[int] = 13
    alarming: ClassVar[bool] = True

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._score, self._context = score, config.context
        self._scores, self._signals = Sample([]), Sample(_TENTHS)
        self._labels = self._sum = self._count = self._square = 0.0
        self._index((), vec[float]())

    def _index(self, names: tuple[tuple[str, str, int], ...], table: vec[float]) -> None:
        self._names, self._table, self._encoded = list(names), table, b""
        self._rows: dict[str, dict[str, int]] = {field: {} for field in ("group", _CLASS, *self._context)}
        self._ranges = vec[i64]([-1] * (len(_TENTHS) + 1))
        for index, (field, value, order) in enumerate(names):
            if order >= 0:
                self._ranges[order] = index * _WIDTH
            else:
                self._rows.setdefault(field, {})[value] = index * _WIDTH

    def _add(self, field: str, value: str, order: int) -> i64:
        self._names.append((field, value, order))
        self._encoded = b""
        for _ in range(_WIDTH):
            self._table = append(self._table, 0.0)
        return len(self._table) - _WIDTH

    def _row(self, field: str, value: str) -> i64:
        rows = self._rows[field]
        if (row := rows.get(value, -1)) < 0:
            row = rows[value] = self._add(field, value, -1)
        return row

    def _range(self, signal: float) -> i64:
        cuts, bin = self._signals.cuts, self._signals.bin(signal)
        if self._ranges[bin] < 0:
            low, high = f"{cuts[max(bin - 1, 0)]:.4g}", f"{cuts[min(bin, len(cuts) - 1)]:.4g}"
            value = f"up to {high}" if not bin else f"over {low}" if bin == len(cuts) else f"{low} to {high}"
            self._ranges[bin] = self._add(self._score.signal_name, value, bin)
        return self._ranges[bin]

    def _keep(self, kept: Any) -> None:
        """Given a flag for each segment."""
        for index in np.flatnonzero(~kept).tolist():
            self.clear(self._key(index * _WIDTH))
        table = np.asarray(self._table).reshape(-1, _WIDTH)[kept].ravel()
        self._index(
            tuple([name for name, keep in zip(self._names, kept.tolist(), strict=True) if keep]), vec[float](table)
        )

    def _make_room(self) -> None:
        """Keep the half that has had the most labels for the time since their last, and all whose alarm is up."""
        table = np.asarray(self._table).reshape(-1, _WIDTH)
        worth = table[:, _LABELS] * np.exp((table[:, _LAST] - self._labels) / (64 * limits.SEGMENTS))
        worth[table[:, _BEGAN] > 0] = math.inf
        self._keep(np.argsort(np.argsort(-worth, kind="stable")) < limits.SEGMENTS // 2)

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        context, now = outcome.context, outcome.time
        if len(self._names) + len(context.values) + 3 > limits.SEGMENTS:
            self._make_room()
        if self._signals.add(outcome.signal, context.time, now):
            self._keep(np.array([order < 0 for _, _, order in self._names], bool))
        rows = vec[i64](capacity=4)
        if context.group is not None:
            rows = append(rows, self._row("group", context.group))
        for index in range(len(context.values)):
            if (value := context.values[index]) is not None and self._context[index] != "group":
                rows = append(rows, self._row(self._context[index], value))
        given = len(rows)
        if outcome.top >= 0:
            rows = append(rows, self._row(_CLASS, self._score.classes.names[outcome.top]))
        if len(self._signals.cuts):
            rows = append(rows, self._range(outcome.signal))
        table, miss = self._table, 0.0 if outcome.covered else 1.0
        for row in rows:
            table[row + _LABELS] += 1
            table[row + _MISSES] += miss
            table[row + _COVERAGE] += (1 - miss - table[row + _COVERAGE]) / min(table[row + _LABELS], 200.0)
        if not math.isnan(outcome.score):
            self._watch(rows, given, outcome.score, context.time, now)

    def corrected(self, outcome: Outcome, before: Outcome) -> None:
        """Only the counts. The charts go by labels as they first came."""
        change, context = float(before.covered - outcome.covered), outcome.context
        named = [("group", context.group), *zip(self._context, context.values, strict=True)]
        named.append((_CLASS, self._score.classes.names[outcome.top] if outcome.top >= 0 else None))
        rows = {self._rows[field].get(value, -1) for field, value in named if value is not None}
        for row in (rows | {int(self._ranges[self._signals.bin(outcome.signal)])}) - {-1}:
            self._table[row + _MISSES] = min(max(self._table[row + _MISSES] + change, 0.0), self._table[row + _LABELS])

    def _watch(self, rows: vec[i64], given: i64, score: float, time: float, now: float) -> None:
        """The first `given` rows are those that the event names. They explain a change best, so they come first."""
        table, blamed = self._table, i64(-1)
        for index in range(len(rows)):
            blamed = index if blamed < 0 and table[rows[index] + _BEGAN] else blamed
        if blamed < 0:
            self._scores.add(score, time, now)
        if len(self._scores.values) < SAMPLE or not len(rows):
            return
        rank, first = self._scores.rank(score), rows[0]
        excess = rank - table[first + _RANK] if table[first + _WEIGHT] >= 16 and blamed < 0 else 0.0
        self._labels, self._sum, self._count = self._labels + 1, _FADE * self._sum + excess, _FADE * self._count + 1
        for index in range(len(rows)):
            row = rows[index]
            if blamed < 0 or table[row + _BEGAN] or index < given <= blamed:  # one broken segment taints no other
                self._test(row, index < given, rank, score, excess, now)
        if self.episodes and not self._labels % RECENT:
            self._review(now)

    def _test(self, row: i64, given: bool, rank: float, score: float, excess: float, now: float) -> None:
        table, fade = self._table, math.pow(_FADE, self._labels - self._table[row + _LAST])
        own = table[row + _OWN_COUNT] = fade * table[row + _OWN_COUNT] + 1
        table[row + _OWN_SUM], table[row + _LAST] = fade * table[row + _OWN_SUM] + excess, self._labels
        rest, weight = (self._sum - table[row + _OWN_SUM]) / (self._count - own + 8), table[row + _WEIGHT]
        if weight >= 16:
            table[row + _CHART] += (rank - table[row + _RANK] - rest - table[row + _CHART]) / RECENT
        table[row + _RECENT_SCORE] += (score - table[row + _RECENT_SCORE]) / min(weight + 1, RECENT / 4)
        chart, evidence = table[row + _CHART], 0.0
        if chart > CLEAR * LEAST:
            evidence = chart / self._bound(row) / (1.0 if given else DERIVED)
        if table[row + _BEGAN]:
            if evidence < CLEAR:
                self._end(row)
            return
        if (
            evidence >= 1
            and rest < LEAST
            and table[row + _LABELS] < 0.9 * self._labels
            and len(self.episodes) < _ALARMS
        ):
            self._begin(row, given, now)
            return
        weight = table[row + _WEIGHT] = min(weight + 1, max(self._scores.memory.weight / 8, 2 * _PRIOR))
        slowly = weight + (0.0 if chart < LEAST / 2 else 4 * RECENT)  # or a rare segment's break would become its usual
        table[row + _RANK] += (rank - table[row + _RANK]) / slowly
        table[row + _SCORE] += (score - table[row + _SCORE]) / slowly
        table[row + _SQUARE] += (chart * chart - table[row + _SQUARE]) / weight
        if chart < LEAST / 2:
            table[row + _BEFORE] = table[row + _SQUARE]
        if weight > RECENT:
            self._square += (chart * chart - self._square) / self._scores.memory.weight

    def _bound(self, row: i64) -> float:
        weight = self._table[row + _WEIGHT]
        square = (weight * self._table[row + _BEFORE] + _PRIOR * self._square) / (weight + _PRIOR)
        chance = math.sqrt((1 / (2 * RECENT) + 1 / (4 * weight)) / 12)
        return max(LEAST, max(_CHANCE * chance, DEVIATIONS * math.sqrt(square)))

    def _key(self, row: i64) -> str:
        field, value, _ = self._names[row // _WIDTH]
        return f"{field}\x1f{value}"

    def _overlapping(self, row: i64) -> list[int]:
        """The rows of other fields."""
        own = self._names[row // _WIDTH][0]
        return [index * _WIDTH for index, (field, _, _) in enumerate(self._names) if field != own]

    def _begin(self, row: i64, given: bool, now: float) -> None:
        """What other segments have seen may all be this one's doing, so they start again."""
        for other in self._overlapping(row):
            field, _, order = self._names[other // _WIDTH]
            derived = order >= 0 or field == _CLASS
            if derived and given:
                self._end(other)
            if (derived or given) and not self._table[other + _BEGAN]:
                self._table[other + _CHART] = 0.0
        self._table[row + _BEGAN], self.evidence = self._labels, 1.0
        self._report(row, now)

    def _end(self, row: i64) -> None:
        self._table[row + _BEGAN] = 0.0
        self.clear(self._key(row))
        self.evidence = 1.0 if self.episodes else 0.0

    def _report(self, row: i64, now: float) -> None:
        """At its worst."""
        field, value, order = self._names[row // _WIDTH]
        usual, recent, before = (
            self._table[row + _SCORE],
            self._table[row + _RECENT_SCORE],
            self.episodes.get(self._key(row)),
        )
        if before is None or recent > before.recent:
            measure = "error" if self._score.name == "residual" else f"{self._score.name} score"
            message = (
                f"For {field.replace('_', ' ')} {value if order >= 0 else show(value)}, the model is doing much worse "
                f"than for the rest: the mean {measure} went from {usual:.3g} to {recent:.3g}."
            )
            self.sound(self._key(row), Episode(self.name, now, "up", usual, recent, message, {field: value}))

    def _review(self, now: float) -> None:
        """A change that has lasted becomes the usual, also where the segment has no traffic any more."""
        table = self._table
        for row in range(0, len(table), _WIDTH):
            if table[row + _BEGAN]:
                self._report(row, now)
                lasted = not self._scores.memory.dated() or now - self.episodes[self._key(row)].since >= WEEK
                if lasted and self._labels - table[row + _BEGAN] >= HOLD:
                    self._end(row)
                    for other in [row, *self._overlapping(row)]:  # its labels count in those again
                        if not table[other + _BEGAN]:
                            table[other + _WEIGHT] = table[other + _CHART] = 0.0

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        """Scores of another kind cannot be ranked among the old ones."""
        super().restart(config, score, changed)
        self._score = score
        if changed == "score":
            self._scores = Sample([])
            self._keep(np.zeros(len(self._names), bool))

    def distance(self) -> float | None:
        return max([self._table[row + _CHART] for row in range(0, len(self._table), _WIDTH)], default=None)

    def table(self) -> SegmentTable:
        return SegmentTable(tuple(self._names), as_bytes(self._table))

    def dump(self) -> dict[str, Any]:
        self._encoded = self._encoded or encode(self._names)
        about = {"counts": [self._labels, self._sum, self._count, self._square], "score": self._score.name}
        arrays = {"names": self._encoded, "table": as_bytes(self._table)}
        return about | arrays | self._scores.dump("scores") | self._signals.dump("signals")

    def load(self, part: dict[str, Any]) -> None:
        if part["score"] == self._score.name:
            self._labels, self._sum, self._count, self._square = part["counts"]
            self._index(tuple([(each[0], each[1], each[2]) for each in decode(part["names"])]), doubles(part["table"]))
            self._scores.load(part, "scores")
            self._signals.load(part, "signals")
        else:
            self.episodes = {}

"""Holding a batch of labels until it ends, and handing it over well mixed, as it may be sorted."""

import math
from typing import Any, Final

from mypy_extensions import mypyc_attr

from qhat_core.calibrators.rolling import GOLDEN
from qhat_core.join.rows import Context, Fit, restored_fit
from qhat_core.state.parts import Saver, Stored, decode, encode

_BURST: Final = 16  # labels between two predictions, past which they are a batch
_ROOM: Final = 4 << 20  # bytes. Of a larger batch, an even sample is held.
_CHUNK: Final = 32  # lessons in one stored part
_MEMORY: Final = 2000.0  # labels behind the mean lateness
_SETTLED: Final = 8.0  # times the mean lateness, by when nearly all labels have come


@mypyc_attr(acyclic=True)
class Lesson:
    """A labelled event. It has no fit if this learner did not see its prediction."""

    def __init__(
        self, turn: int, context: Context, output: bytes, truth: Any, fit: Fit | None, score: float, harm: float
    ) -> None:
        self.turn: Final = turn  # -1 in a calibration set
        self.context: Final = context
        self.output: Final = output
        self.truth: Final = truth
        self.fit: Final = fit
        self.score: Final = score  # as issued
        self.harm: Final = harm  # 1 if the plain answer was the better, and -1 if it was the worse

    def size(self) -> int:
        return 150 + len(self.output) + (0 if self.fit is None else len(self.fit.form) + len(self.fit.notes))

    def stored(self) -> Any:
        context = self.context.time, self.context.group, self.context.values
        fit = None if self.fit is None else self.fit.stored()
        return self.turn, context, self.output, self.truth, fit, self.score, self.harm


def _restored(row: list[Any]) -> Lesson:
    context = Context(row[1][0], row[1][1], tuple(row[1][2]))
    return Lesson(row[0], context, row[2], row[3], restored_fit(row[4]), row[5], row[6])


def mixed(lessons: list[Lesson]) -> list[Lesson]:
    """So that each stretch is spread evenly over the whole."""
    count = len(lessons)
    stride = max(1, round(count * GOLDEN))
    while math.gcd(stride, count) > 1:
        stride += 1
    return [lessons[index * stride % count] for index in range(count)]


class Gate:
    def __init__(self) -> None:
        self._held: list[Lesson] = []
        self._bytes = self._run = self._newest = 0  # `_run` counts the labels since the last prediction
        self._places: dict[int, int] | None = None  # of the held lessons by turn, once a correction has asked
        self._revised = 0
        self._kept = 1.0  # the share of the batch that there is room for
        self._labels = self._lateness = 0.0

    def passes(self, lesson: Lesson) -> bool:
        """Whether it can be learned at once. If not, it is held."""
        self._run, self._newest = self._run + 1, max(self._newest, lesson.turn)
        self._labels = min(self._labels + 1, _MEMORY)
        self._lateness += (float(self._newest - lesson.turn) - self._lateness) / self._labels
        if self._run <= _BURST:
            return True
        if self._sampled(lesson):
            if self._places is not None:
                self._places[lesson.turn] = len(self._held)
            self._held.append(lesson)
            self._bytes += lesson.size()
        while self._bytes > _ROOM:
            self._kept *= 0.75
            self._hold([each for each in self._held if self._sampled(each)])
        return False

    def revise(self, turn: int, truth: Any, score: float) -> bool:
        """Say whether the lesson of a corrected label was still held."""
        if self._places is None:
            self._places = {each.turn: index for index, each in enumerate(self._held)}
        if (index := self._places.get(turn)) is not None:
            old, self._revised = self._held[index], self._revised + 1
            self._held[index] = Lesson(turn, old.context, old.output, truth, old.fit, score, 0.0)
        return index is not None

    def _sampled(self, lesson: Lesson) -> bool:
        return float(lesson.turn + 1) * GOLDEN % 1 < self._kept

    def _hold(self, lessons: list[Lesson]) -> None:
        self._held, self._bytes, self._places = lessons, sum([each.size() for each in lessons]), None

    def release(self, pending: int) -> list[Lesson] | None:
        """Before each prediction, with the number that still wait for labels."""
        run, self._run = self._run, 0
        if not self._held or (run > _BURST and pending > run):  # more of the batch may come
            return None
        due, self._kept = self._held, 1.0
        self._hold([])
        return mixed(due)

    def censored(self, pending: int) -> bool:
        """Whether the stream is too young for its slow labels to have come. The quick ones may be of one kind.

        A label is as late as the predictions after its own whose labels overtook it.
        """
        return 5 * pending > self._newest and _SETTLED * self._lateness > float(self._newest)

    def save(self, saver: Saver) -> None:
        saver.put("gate", "", [self._run, self._newest, self._kept, self._labels, self._lateness])
        held, end = self._held, -(-len(self._held) // _CHUNK)
        before = saver.last_version("gate", "held", (held, len(held), self._revised))
        chunks = range(before[1] // _CHUNK if before and before[0] is held and before[2] == self._revised else 0, end)
        changed = {at: encode([each.stored() for each in held[at * _CHUNK : (at + 1) * _CHUNK]]) for at in chunks}
        saver.put_chunks("gate", "held", range(end), changed)

    def load(self, stored: Stored) -> None:
        self._run, self._newest, self._kept, self._labels, self._lateness = stored.get("gate")
        chunks = sorted(stored.chunks.get(("gate", "held"), {}).items())
        self._hold([_restored(row) for _, chunk in chunks for row in decode(chunk)])

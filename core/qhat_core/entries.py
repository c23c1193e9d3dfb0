"""What is remembered about one id.

These hold plain data and never form a cycle. So their compiled forms are hidden from the garbage collector, which
would otherwise walk millions of them again and again. Their fields are set after they are made, as compiled code
would have to box each number that it passed to a constructor.
"""

from typing import Any, Self

import cython

from qhat_core.identity import Identity
from qhat_core.record import Record
from qhat_core.shaping import Shape


@cython.no_gc
@cython.cclass
class Issued(Record):
    """One model's answer for an id, in the form that its label is judged against."""

    __slots__ = ("model", "time", "output", "digest", "qhat", "turn", "group", "automated", "shape", "tick")

    def __init__(self) -> None:
        self.model = ""
        self.time = self.qhat = 0.0
        self.output: bytes | None = None  # dropped once it has been judged
        self.digest = 0  # of the output, to tell a repeat from a conflict
        self.turn = 0  # its number among the model's predictions
        self.group: str | None = None
        self.automated = False
        self.shape: Shape | None = None
        self.tick = 0  # its number among its stratum's predictions; -1 if it was stored in format 1

    def stored(self) -> Any:
        return (
            self.model,
            self.time,
            self.output,
            self.digest,
            self.qhat,
            self.turn,
            self.group,
            self.automated,
            self.shape,
            self.tick,
        )


@cython.no_gc
@cython.cclass
class Truth(Record):
    """A label. It is kept after use, for a challenger that predicts the same id later."""

    __slots__ = ("model", "horizon", "time", "value", "used", "origin")

    def __init__(self) -> None:
        self.model: str | None = None
        self.horizon: str | None = None
        self.time = 0.0
        self.value: Any = None
        self.used = False
        self.origin: Any = None  # where an early label came from, should it turn out to be unusable

    def stored(self) -> Any:
        return self.model, self.horizon, self.time, self.value, self.used, self.origin

    def is_for(self, identity: Identity) -> bool:
        return self.model in (None, identity.model) and self.horizon in (None, identity.horizon)


@cython.no_gc
@cython.cclass
class Entry(Record):
    __slots__ = ("order", "time", "issued", "truths")

    def __init__(self) -> None:
        self.order = 0  # counts from 1, so it is 0 until the entry is filed
        self.time = 0.0
        self.issued: tuple[Issued, ...] = ()
        self.truths: tuple[Truth, ...] = ()

    def stored(self) -> Any:
        answers, labels = [], []
        for issued in self.issued:
            answers.append(issued.stored())
        for truth in self.truths:
            labels.append(truth.stored())
        return self.order, self.time, answers, labels

    @classmethod
    def restored(cls, stored: Any) -> Self:
        entry = cls()
        entry.order, entry.time, answers, labels = stored
        for row in answers:
            i = Issued()
            i.model, i.time, i.output, i.digest, i.qhat, i.turn, i.group, i.automated, shape = row[:9]
            i.tick = row[9] if len(row) > 9 else -1
            i.shape = None if shape is None else Shape(*shape)
            entry.issued += (i,)
        for row in labels:
            t = Truth()
            t.model, t.horizon, t.time, t.value, t.used, t.origin = row
            entry.truths += (t,)
        return entry

    def waits(self) -> bool:
        for issued in self.issued:
            if issued.output is not None:
                return True
        for truth in self.truths:  # noqa: SIM110 (a generator costs more than the rest of this hot function)
            if not truth.used:
                return True
        return False

    def repeats(self, truth: Truth) -> bool:
        """An early label may yet prove unusable, so one that differs from it is no repeat, but is kept in reserve."""
        rivals = [other for other in self.truths if (other.model, other.horizon) == (truth.model, truth.horizon)]
        return bool(rivals) and (len(rivals) > 1 or rivals[0].used or rivals[0].value == truth.value)

    def truths_for(self, identity: Identity) -> list[Truth]:
        """The labels for a model: first those that name it most exactly, and among those the first to come."""
        suited = (truth for truth in self.truths if truth.is_for(identity))
        return sorted(suited, key=lambda truth: (truth.model is None, truth.horizon is None))

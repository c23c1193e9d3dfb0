"""What comes out of the engine."""

import math
from typing import Any, Final, NamedTuple, TypedDict

from mypy_extensions import mypyc_attr

from qhat_core.classes import Classes
from qhat_core.errors import Reason, Rejected
from qhat_core.events import Event, Fields, Prediction
from qhat_core.join.rows import Context, IssuedAnswer
from qhat_core.values import name, number

# Every field that an answer can have in JSON, besides its region.
AnswerFields = TypedDict(
    "AnswerFields",
    {
        "id": str,
        "model": str,
        "qhat": float | None,
        "status": str,
        "model_version": str,
        "horizon": str,
        "inherited_from": str,
        "levels": dict[str, Any],
        "probs": dict[str, float],
        "p_values": dict[str, float],
        "warming_up": list[str],
        "class": str,
        "automated": bool,
        "audit": bool,
    },
    total=False,
)


@mypyc_attr(acyclic=True)
class Answer:
    """What a prediction is answered with."""

    def __init__(
        self,
        id: str,
        model: str,
        field: str,
        region: Any,
        qhat: float | None,
        status: str,
        more: Fields | None,
        automated: bool | None,
    ) -> None:
        self.id: Final = id
        self.model: Final = model
        self.field: Final = field  # the name of the region in JSON: set, interval, box, answers or claims
        self.region: Final = region
        self.qhat: Final = qhat  # None unless the status is ok
        self.status: Final = status  # ok, warming_up or unreachable
        self.more: Final = more  # further fields, such as horizon or p_values
        self.automated: Final = automated  # whether the model can act alone; None if no set

    @property
    def set(self) -> list[str] | None:
        """The classes, likeliest first. None for other tasks."""
        return self.region if self.field == "set" else None

    @property
    def interval(self) -> list[float | None] | None:
        """The two ends, None where unbounded. None when empty, and for other tasks."""
        return self.region if self.field == "interval" else None

    def __contains__(self, label: Any) -> bool:
        """Whether its set or interval holds a label, in any of the spellings that an event may give it."""
        if self.field == "set":
            return Classes(self.region).find(name(label, "label", Reason.BAD_LABEL)) is not None
        if self.field != "interval":
            raise TypeError(f"`in` is for sets and intervals, and this answer has {self.field}")
        value, (low, high) = number(label, "label", Reason.BAD_LABEL), self.region or (math.inf, -math.inf)
        return bool((low is None or low <= value) and (high is None or value <= high))

    def to_dict(self) -> Fields:
        """The answer as it is written to a topic or file."""
        fields = {"id": self.id, "model": self.model, self.field: self.region, "qhat": self.qhat, "status": self.status}
        return fields | self.more if self.more else fields

    def __reduce__(self) -> tuple[Any, ...]:
        return Answer, (self.id, self.model, self.field, self.region, self.qhat, self.status, self.more, self.automated)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Answer) and self.__reduce__() == other.__reduce__()

    def __repr__(self) -> str:
        return f"Answer({', '.join([f'{key}={value!r}' for key, value in self.to_dict().items()])})"


@mypyc_attr(acyclic=True)
class Served:
    """A new answer, as observers see it before any label."""

    def __init__(
        self, answer: Answer, issued: IssuedAnswer, output: bytes, size: float, signal: float, top: int, time: float
    ) -> None:
        self.answer: Final = answer
        self.issued: Final = issued
        self.output: Final = output  # as its score packed it
        self.size: Final = size  # a count or a width; infinite if unbounded
        self.signal: Final = signal  # the predicted value, or the model's confidence
        self.top: Final = top  # the number of the predicted class; -1 if there is none
        self.time: Final = time  # the engine's clock


@mypyc_attr(acyclic=True)
class Verdict:
    """How a label fared against its answer."""

    def __init__(
        self,
        covered: bool,
        bounded: bool,
        plain: float,
        plain_hit: bool,
        learned: float,
        loss: float,
        levels: dict[str, bool] | None,
    ) -> None:
        self.covered: Final = covered
        self.bounded: Final = bounded  # False if it was covered only for want of labels
        self.plain: Final = plain  # its plain score
        self.plain_hit: Final = plain_hit  # whether the plain answer, given or not, held it
        self.learned: Final = learned  # its learned score as issued; NaN with no learner
        self.loss: Final = loss  # the interval score (Winkler 1972); not finite unless both ends were bounded
        self.levels: Final = levels  # whether each further level held it


@mypyc_attr(acyclic=True)
class Outcome:
    """An answer and its label. Totals, alarms and calibrators all learn from these."""

    def __init__(
        self,
        id: str,
        issued: IssuedAnswer,
        context: Context,
        output: bytes,
        label: Any,
        truth: Any,
        class_name: str | None,
        signals: tuple[float, int],
        score: float,
        verdict: Verdict,
        trial: bool,
        censored: bool,
        delay: float,
        time: float,
        replaces: "Outcome | None" = None,
    ) -> None:
        self.id: Final = id
        self.issued: Final = issued  # with the model's name and the threshold
        self.context: Final = context  # with a value for each field that the `context` setting names now
        self.output: Final = output
        self.label: Final = label
        self.truth: Final = truth  # the label as its score reads it; None for a class that the model never offered
        self.class_name: Final = class_name  # of the label, for a classifier
        self.signal: Final = signals[0]  # as in `Served`
        self.top: Final = signals[1]
        self.score: Final = score  # the plain one; NaN if the model now has another kind of score
        self.verdict: Final = verdict
        self.covered: Final = verdict.covered
        self.trial: Final = trial  # whether it tests the present calibration: bounded, and issued under it
        self.censored: Final = censored  # whether only the quick labels can have come so far, as the stream is young
        self.delay: Final = delay  # seconds from the prediction to its label
        self.time: Final = time  # the engine's clock
        self.replaces: Final = replaces  # what the label that this one corrects had made of the answer


class Reject(NamedTuple):
    event: Event  # for an early label that proved unusable, a likeness of it
    error: Rejected


class Episode(NamedTuple):
    """An alarm while it is up."""

    kind: str
    since: float  # the engine's clock, which is 0 if the events have no times
    direction: str  # up or down
    usual: float  # what the message speaks of, as it usually is
    recent: float  # and as it is now, or was at its worst
    message: str
    where: dict[str, str] | None  # the field and value of a segment


class AlarmChange(NamedTuple):
    kind: str
    model: str
    active: bool
    at: int  # predictions read so far
    time: float
    episode: Episode


class Change(NamedTuple):
    """What a command did, or would do, to one model. Sizes and coverages are for its latest labelled events."""

    model: str
    before: float | None  # the threshold
    after: float | None
    window: int
    sizes: tuple[float | None, float | None] = (None, None)  # before and after
    coverages: tuple[float | None, float | None] = (None, None)


class Result(NamedTuple):
    origin: Any  # of its command
    changes: list[Change]
    refused: list[tuple[Fields, Rejected]]  # rows of its calibration set
    error: str | None  # why nothing was done
    applied: bool
    alphas: dict[str, float] | None = None  # of the models that it changed, afterwards


@mypyc_attr(acyclic=True)
class Effects:
    """All that came of one batch of events, each list in order."""

    def __init__(self) -> None:
        self.answers: Final[list[Answer]] = []
        self.answered: Final[list[Prediction]] = []  # the event of each answer
        self.outcomes: Final[list[Outcome]] = []
        self.records: Final[list[Fields]] = []  # each outcome as flat data, if the settings ask for that
        self.notices: Final[list[Reject | AlarmChange | Result]] = []
        self.changed: Final[list[str]] = []  # the models whose state must be stored again, or deleted
        self.expired = 0  # ids

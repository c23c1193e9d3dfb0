"""What is remembered about one id. Each is stored as a list, to which a later format may add."""

from typing import Any, Final, NamedTuple

from mypy_extensions import mypyc_attr

from qhat_core.identity import Identity

# The routes of triage.
REVIEWED: Final = 0
AUTOMATED: Final = 1
AUDITED: Final = 2  # automated, and also sent to review


@mypyc_attr(acyclic=True)
class Context:
    """What is known of a prediction besides its output. Calibrators may fit their thresholds to it."""

    def __init__(self, time: float, group: str | None, values: tuple[str | None, ...] = ()) -> None:
        self.time: Final = time
        self.group: Final = group
        self.values: Final = values  # of the fields that the `context` setting names


@mypyc_attr(acyclic=True)
class Fit:
    """What a learner made of one event."""

    def __init__(self, form: bytes, notes: bytes) -> None:
        self.form: Final = form  # with a threshold, it gives the region
        self.notes: Final = notes  # what the form was made from, to learn by
        self.threshold = 0.0
        self.used = False  # whether it was the answer, or only ran beside the plain one
        self.positive = False  # whether no label had been negative
        self.stratum = self.lessons = 0  # how many labels had been learned

    def stored(self) -> Any:
        return self.form, self.notes, self.threshold, self.used, self.positive, self.stratum, self.lessons

    def judged(self) -> "Fit":
        """Only what it takes to repeat the answer, and to judge a corrected label."""
        fit = Fit(self.form, b"")
        fit.threshold, fit.used, fit.positive, fit.stratum = self.threshold, self.used, self.positive, self.stratum
        return fit


def restored_fit(row: list[Any] | None) -> Fit | None:
    if row is None:
        return None
    fit = Fit(row[0], row[1])
    fit.threshold, fit.used, fit.positive, fit.stratum, fit.lessons = row[2], row[3], row[4], row[5], row[6]
    return fit


class Shape(NamedTuple):
    """A set that one threshold does not determine."""

    marks: bytes  # one for each class offered
    p_values: list[float] | None


@mypyc_attr(acyclic=True)
class IssuedAnswer:
    """One model's answer for an id, in the form that its label is judged against."""

    def __init__(
        self,
        model: str,
        context: Context,
        output: bytes | None,
        digest: int,
        qhat: float,
        turn: int,
        tick: int,
        shape: Shape | None,
    ) -> None:
        self.model = model
        self.context: Final = context
        self.output = output  # None if it has expired, or was judged in format 1
        self.pending = output is not None
        self.digest: Final = digest  # of the output, to tell a repeat from a conflict
        self.qhat: Final = qhat  # of the plain score
        self.turn = turn  # its number among the model's predictions
        self.tick = tick  # and among those of its calibrator; -1 if it was stored in format 1
        self.shape: Final = shape
        self.life = 0  # of its model, to tell that from a later one of the same name
        self.label: Any = None  # that stands for it
        self.number = 0  # of that label among the model's, once it is judged
        self.route = -1  # where triage sent it, if the model has any
        self.automated = False
        self.guess = 0.0  # a number that grows with the error that the answer expects of the model
        self.fit: Fit | None = None
        self.levels: dict[str, float] | None = None  # the threshold of each further level

    def threshold(self) -> float:
        """The one that the answer was formed with."""
        return self.fit.threshold if self.fit is not None and self.fit.used else self.qhat

    def stored(self) -> Any:
        time, group = self.context.time, self.context.group
        return (
            self.model,
            time,
            self.output,
            self.digest,
            self.qhat,
            self.turn,
            group,
            self.automated,
            self.shape,
            self.tick,
            None if self.fit is None else self.fit.stored(),
            self.levels,
            self.context.values,
            self.guess,
            (self.pending, self.life, self.label, self.number, self.route),
        )


def _restored_answer(row: list[Any]) -> IssuedAnswer:
    shape, tick = None if row[8] is None else Shape(*row[8]), row[9] if len(row) > 9 else -1
    context = Context(row[1], row[6], tuple(row[12]) if len(row) > 10 else ())
    issued = IssuedAnswer(row[0], context, row[2], row[3], row[4], row[5], tick, shape)
    if len(row) > 10:
        issued.fit, issued.levels, issued.guess = restored_fit(row[10]), row[11], row[13]
        more = row[14]
        issued.pending, issued.life, issued.label, issued.number, issued.route = (
            more[0],
            more[1],
            more[2],
            more[3],
            more[4],
        )
    issued.automated = row[7]
    return issued


@mypyc_attr(acyclic=True)
class Label:
    """It is kept after use, for a challenger that predicts the same id later."""

    def __init__(
        self, model: str | None, horizon: str | None, time: float, value: Any, used: bool = False, origin: Any = None
    ) -> None:
        self.model: Final = model
        self.horizon: Final = horizon
        self.time: Final = time
        self.value: Final = value
        self.used = used
        self.origin = origin  # where an early label came from, should it turn out to be unusable
        self.sent = 0.0  # the time of its event. Of two labels for one answer, the one that was sent later stands.

    def stored(self) -> Any:
        return self.model, self.horizon, self.time, self.value, self.used, self.origin, self.sent

    def vagueness(self) -> int:
        """Of two labels for one answer, the one that names its model more exactly stands."""
        return 2 * (self.model is None) + (self.horizon is None)

    def is_for(self, identity: Identity) -> bool:
        return self.model in (None, identity.model) and self.horizon in (None, identity.horizon)


@mypyc_attr(acyclic=True)
class JoinRow:
    def __init__(self) -> None:
        self.order = 0  # counts from 1, so it is 0 until the row is put in a table
        self.time = 0.0
        self.answers: tuple[IssuedAnswer, ...] = ()
        self.labels: tuple[Label, ...] = ()
        self.closed = False  # whether it has passed its deadline, and is kept only for corrections
        self.read_at = 0.0  # of the event that began its wait, if that had no time

    def stored(self) -> Any:
        return (
            self.order,
            self.time,
            [each.stored() for each in self.answers],
            [each.stored() for each in self.labels],
            self.closed,
            self.read_at,
        )

    def waits(self) -> bool:
        return any(issued.pending for issued in self.answers) or any(not each.used for each in self.labels)

    def rivals(self, label: Label) -> list[Label]:
        """Those that it would replace, the oldest first."""
        return [other for other in self.labels if other.model == label.model and other.horizon == label.horizon]

    def labels_for(self, identity: Identity) -> list[Label]:
        """First those that name the model most exactly, and among those the latest."""
        return sorted([label for label in self.labels[::-1] if label.is_for(identity)], key=Label.vagueness)

    def drop(self, label: Label) -> None:
        self.labels = tuple([other for other in self.labels if other is not label])


def _restored_label(stored: list[Any]) -> Label:
    label = Label(stored[0], stored[1], stored[2], stored[3], stored[4], stored[5])
    label.sent = stored[6] if len(stored) > 6 else 0.0
    return label


def restored_row(stored: list[Any]) -> JoinRow:
    row = JoinRow()
    row.order, row.time, row.closed = stored[0], stored[1], len(stored) > 4 and stored[4]
    row.answers = tuple([_restored_answer(each) for each in stored[2]])
    row.labels = tuple([_restored_label(each) for each in stored[3]])
    row.read_at = stored[5] if len(stored) > 5 else 0.0
    return row

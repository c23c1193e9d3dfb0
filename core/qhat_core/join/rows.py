"""What is remembered about one id. Each is stored as a list, to which a later format may add."""

from typing import Any, Final, NamedTuple

from mypy_extensions import mypyc_attr

from qhat_core.identity import Identity


@mypyc_attr(acyclic=True)
class Context:
    """What is known of a prediction besides its output. Calibrators may fit their thresholds to it."""

    def __init__(self, time: float, group: str | None) -> None:
        self.time: Final = time
        self.group: Final = group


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
        self.output = output  # dropped once it has been judged
        self.digest: Final = digest  # of the output, to tell a repeat from a conflict
        self.qhat: Final = qhat
        self.turn: Final = turn  # its number among the model's predictions
        self.tick = tick  # and among those of its calibrator; -1 if it was stored in format 1
        self.shape: Final = shape
        self.automated = False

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
        )


def _restored_answer(row: list[Any]) -> IssuedAnswer:
    shape, tick = None if row[8] is None else Shape(*row[8]), row[9] if len(row) > 9 else -1
    issued = IssuedAnswer(row[0], Context(row[1], row[6]), row[2], row[3], row[4], row[5], tick, shape)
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

    def stored(self) -> Any:
        return self.model, self.horizon, self.time, self.value, self.used, self.origin

    def is_for(self, identity: Identity) -> bool:
        return self.model in (None, identity.model) and self.horizon in (None, identity.horizon)


@mypyc_attr(acyclic=True)
class JoinRow:
    def __init__(self) -> None:
        self.order = 0  # counts from 1, so it is 0 until the row is put in a table
        self.time = 0.0
        self.answers: tuple[IssuedAnswer, ...] = ()
        self.labels: tuple[Label, ...] = ()

    def stored(self) -> Any:
        return self.order, self.time, [each.stored() for each in self.answers], [each.stored() for each in self.labels]

    def waits(self) -> bool:
        return any(issued.output is not None for issued in self.answers) or any(not each.used for each in self.labels)

    def repeats(self, label: Label) -> bool:
        """An early label may yet prove unusable, so one that differs from it is no repeat, but is kept in reserve."""
        rivals = [other for other in self.labels if other.model == label.model and other.horizon == label.horizon]
        return bool(rivals) and (len(rivals) > 1 or rivals[0].used or bool(rivals[0].value == label.value))

    def labels_for(self, identity: Identity) -> list[Label]:
        """First those that name the model most exactly, and among those the first to come."""
        suited = [label for label in self.labels if label.is_for(identity)]
        return sorted(suited, key=lambda label: (label.model is None, label.horizon is None))

    def drop(self, label: Label) -> None:
        self.labels = tuple([other for other in self.labels if other is not label])


def restored_row(stored: list[Any]) -> JoinRow:
    row = JoinRow()
    row.order, row.time = stored[0], stored[1]
    row.answers = tuple([_restored_answer(each) for each in stored[2]])
    row.labels = tuple([Label(each[0], each[1], each[2], each[3], each[4], each[5]) for each in stored[3]])
    return row

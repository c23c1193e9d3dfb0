"""What goes into the engine."""

from collections.abc import Sequence
from typing import Any, Final

from mypy_extensions import mypyc_attr

from qhat_core.errors import Rejected

Fields = dict[str, Any]


@mypyc_attr(acyclic=True)
class Event:
    """By itself, only the passing of time. `origin` says where it came from, in plain data that can be stored.

    `cargo` is for whoever writes its answer or its rejection. The engine never looks into either.
    """

    def __init__(self, time: float, origin: Any = None, cargo: Any = None) -> None:
        self.time: Final = time
        self.origin: Final = origin
        self.cargo: Final = cargo
        self.read_at = 0.0  # if its source gave no time, and `time` is only the earliest that it can have come


@mypyc_attr(acyclic=True)
class Prediction(Event):
    """`at` is when it was made, if its source says so."""

    def __init__(self, time: float, origin: Any, cargo: Any, fields: Fields, at: float | None = None) -> None:
        super().__init__(time, origin, cargo)
        self.fields: Final = fields
        self.at: Final = at
        self.rejected = False  # set by the engine


@mypyc_attr(acyclic=True)
class Labelling(Event):
    """A label. If it stood in one row `beside` a prediction, it is dropped when that is rejected."""

    def __init__(
        self,
        time: float,
        origin: Any,
        cargo: Any,
        fields: Fields,
        at: float | None = None,
        beside: Prediction | None = None,
    ) -> None:
        super().__init__(time, origin, cargo)
        self.fields: Final = fields
        self.at: Final = at
        self.beside: Final = beside


@mypyc_attr(acyclic=True)
class Unreadable(Event):
    """Input that was refused before it could become an event. It does not move the clock."""

    def __init__(self, origin: Any, cargo: Any, error: Rejected) -> None:
        super().__init__(0.0, origin, cargo)
        self.error: Final = error


@mypyc_attr(acyclic=True)
class Skipped(Event):
    """Input that a filter passed over, or that its source lost before it was read."""

    def __init__(self, filtered: int = 0, lost: int = 0) -> None:
        super().__init__(0.0)
        self.filtered: Final = filtered
        self.lost: Final = lost


@mypyc_attr(acyclic=True)
class Command(Event):
    """One of `commands.ACTIONS`, for a model with all its versions and horizons. `rows` are a calibration set."""

    def __init__(
        self,
        origin: Any,
        action: str,
        model: str = "",
        recent: int = 0,
        alpha: float = 0.0,
        rows: Sequence[Fields] = (),
        to: float | None = None,
        force: bool = False,
        dry_run: bool = False,
    ) -> None:
        super().__init__(0.0, origin)
        self.action: Final = action
        self.model: Final = model
        self.recent: Final = recent
        self.alpha: Final = alpha
        self.rows: Final = rows
        self.to: Final = to  # the time that an undo goes back to
        self.force: Final = force
        self.dry_run: Final = dry_run

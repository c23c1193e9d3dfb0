"""Which calibration an event belongs to."""

from typing import NamedTuple

from qhat_core.errors import Reason
from qhat_core.scores import Event
from qhat_core.values import name


class Identity(NamedTuple):
    """Each version and each horizon of a model is calibrated, counted and watched as a model of its own."""

    model: str
    version: str | None = None
    horizon: str | None = None

    def __str__(self) -> str:
        """
        >>> str(Identity("eta", "v2", "3"))
        'eta@v2+3'
        """
        return self.model + (f"@{self.version}" if self.version else "") + (f"+{self.horizon}" if self.horizon else "")


def optional(event: Event, field: str) -> str | None:
    value = event.get(field)
    return None if value is None else name(value, field, Reason.BAD_FIELD)

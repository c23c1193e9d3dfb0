"""Which calibration an event belongs to."""

from typing import NamedTuple

from qhat_core.events import Fields
from qhat_core.values import optional


class Identity(NamedTuple):
    """Each version and each horizon of a model is calibrated, counted and watched as a model of its own."""

    model: str
    version: str | None = None
    horizon: str | None = None

    def __str__(self) -> str:
        """No two identities have one name, as a part that could be misread is quoted.

        >>> print(Identity("eta", "v2", "3"), Identity("eta+3"), Identity("eta", "v2+3"))
        eta@v2+3 "eta+3" eta@"v2+3"
        """
        version = f"@{_quoted(self.version, '+')}" if self.version else ""
        return _quoted(self.model, "@+") + version + (f"+{self.horizon}" if self.horizon else "")


def identify(fields: Fields, default: str) -> Identity:
    """`default` is the model of an event that names none."""
    return Identity(
        optional(fields, "model") or default, optional(fields, "model_version"), optional(fields, "horizon")
    )


def _quoted(part: str, marks: str) -> str:
    plain = not part.startswith('"') and not any(mark in part for mark in marks)
    return part if plain else '"' + part.replace('"', '""') + '"'

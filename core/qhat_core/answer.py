"""What a prediction is answered with."""

from typing import Any

from msgspec import Struct


class Answer(Struct, frozen=True, gc=False):
    id: str
    model: str
    field: str  # the name of the region in JSON: set, interval, box, answers or claims
    region: Any
    qhat: float | None  # None unless the status is ok
    status: str  # ok, warming_up or unreachable
    more: dict[str, Any] | None = None  # further fields, such as horizon or p_values
    automated: bool | None = None  # whether the model can act alone, as the set has one class; None for other tasks

    @property
    def set(self) -> list[str] | None:
        """The classes, likeliest first. None for other tasks."""
        return self.region if self.field == "set" else None

    @property
    def interval(self) -> list[float | None] | None:
        """The two ends, None where unbounded. None when empty, and for other tasks."""
        return self.region if self.field == "interval" else None

    def to_dict(self) -> dict[str, Any]:
        """The answer as it is written to a topic or file."""
        fields = {"id": self.id, "model": self.model, self.field: self.region, "qhat": self.qhat, "status": self.status}
        return fields | self.more if self.more else fields

"""What a prediction is answered with."""

from typing import Any

from msgspec import Struct


class Answer(Struct, frozen=True, gc=False):
    id: str
    model: str
    field: str  # "set" for a classifier, "interval" for a regressor
    region: Any
    qhat: float | None  # None while there are too few labels
    status: str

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
        return {"id": self.id, "model": self.model, self.field: self.region, "qhat": self.qhat, "status": self.status}

"""The two ways in which input can be wrong."""

import reprlib
from enum import StrEnum
from typing import Any


class Reason(StrEnum):
    """Why an event was rejected. A closed set, because it labels a metric."""

    MALFORMED = "malformed"
    TOO_LARGE = "too_large"
    BAD_ID = "bad_id"
    BAD_FIELD = "bad_field"
    BAD_OUTPUT = "bad_output"
    BAD_LABEL = "bad_label"
    CONFLICT = "conflict"
    TOO_MANY_CLASSES = "too_many_classes"
    TOO_MANY_MODELS = "too_many_models"


class Rejected(ValueError):
    """One event cannot be used. It has changed nothing, and the stream goes on."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        """An exception is usually rebuilt by calling its class with its message alone, which no subclass takes."""
        return ValueError.__new__, (type(self), *self.args), vars(self)


class SetupError(ValueError):
    """A setting, file or topic is wrong, and nothing can run until a person mends it."""


def show(value: object) -> str:
    """A user's value for a message: quoted, on one line and short, however large the value."""
    return reprlib.repr(value)


def needs_extra(what: str, extra: str) -> str:
    return f"{what} needs the {extra} extra; in a clone, run: pip install '.[{extra}]'"

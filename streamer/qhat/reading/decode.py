"""From bytes to an event, and from an answer to bytes."""

from typing import Any, Final

import msgspec
from jiter import from_json

from qhat_core import limits
from qhat_core.catalogue import OUTPUT_FIELDS
from qhat_core.errors import Reason, Rejected

encode: Final = msgspec.json.Encoder().encode


def decode(data: bytes | None) -> Any:
    """One JSON value. NaN is let through, so that it is refused by name, and only where it matters."""
    if not data:
        raise Rejected(Reason.MALFORMED, "the message is empty")
    if len(data) > limits.EVENT_BYTES:
        raise Rejected(Reason.TOO_LARGE, "the event is larger than the limit of 4 MiB")
    try:
        return from_json(data, cache_mode="keys")
    except ValueError as error:
        raise Rejected(Reason.MALFORMED, f"not JSON in UTF-8: {error}") from None


def has_output(event: dict[str, Any]) -> bool:
    return any(value is not None and field in OUTPUT_FIELDS for field, value in event.items())

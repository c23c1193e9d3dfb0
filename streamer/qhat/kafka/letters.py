"""Dead letters: what could not be used, why, and where it came from."""

import base64
from typing import Any

from qhat.decode import encode
from qhat.kafka.client import Message
from qhat_core.errors import Rejected

_KEPT = 64 * 1024  # of the original value, so that a dead letter always fits a topic


def origin(topic: str, partition: int, offset: int) -> str:
    return f"{topic}:{partition}:{offset}"


def dead_letter(topic: str, source: str, error: Rejected, value: bytes | None) -> Message:
    source_topic, partition, offset = source.split(":")
    letter: dict[str, Any] = {
        "reason": error.reason.value,
        "message": str(error),
        "topic": source_topic,
        "partition": int(partition),
        "offset": int(offset),
    }
    if value is not None:
        try:
            letter["value"] = value[:_KEPT].decode()
        except UnicodeDecodeError:
            letter["value_base64"] = base64.b64encode(value[:_KEPT]).decode()
        letter["truncated"] = len(value) > _KEPT
    return Message(topic, source.encode(), encode(letter))

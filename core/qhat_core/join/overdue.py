"""A sample of the ids that have expired, to tell a label that is late from one whose id is wrong."""

from typing import Any, Final
from zlib import crc32

_SLOTS: Final = 256
_SPANS: Final = 16  # of the slots, one in so many keeps every id, one every second, and so on by powers of two


class Overdue:
    """So some of it is minutes old and some weeks, at any rate of traffic."""

    def __init__(self, stored: dict[int, Any]) -> None:
        self.slots = stored  # each has the ids that it was offered, and one's hash, model and time of prediction

    def note(self, id: str, model: str, time: float) -> None:
        code = crc32(id.encode())
        slot = self.slots.setdefault(code % _SLOTS, [0, 0, "", 0.0])
        if not slot[0] % (1 << code % _SPANS):
            slot[1:] = code, model, time
        slot[0] += 1

    def find(self, id: str) -> tuple[str, float] | None:
        """The model and the time of an expired prediction."""
        slot = self.slots.get((code := crc32(id.encode())) % _SLOTS)
        return (slot[2], slot[3]) if slot is not None and slot[1] == code else None

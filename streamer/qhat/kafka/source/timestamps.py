"""What a Kafka record's timestamp says of when it came."""

from typing import Final

_EARLIEST: Final = 1e9  # a time before 2001 says nothing of that
_AHEAD: Final = 3600.0  # nor does one that is so many seconds in the future


def usable(stamp: float, now: float) -> float:
    """Seconds since 1970, or 0 if it says nothing.

    `stamp` was read as Kafka's milliseconds, but producers also write seconds, microseconds and nanoseconds.
    """
    if _EARLIEST < stamp <= now + _AHEAD:
        return stamp
    for time in (stamp * 1e3, stamp / 1e3, stamp / 1e6):
        if _EARLIEST < time <= now + _AHEAD:
            return time
    return 0.0

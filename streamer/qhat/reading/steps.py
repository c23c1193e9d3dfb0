"""How many steps ahead a forecast is, from when it was made and when it is for."""

from collections.abc import Collection
from statistics import median

import numpy as np

from qhat.settings.loading import duration
from qhat_core import limits

_DAY = 86400
_MONTH = 30.436875 * _DAY  # on average, which is near enough to round by
_WEEKDAY = "weekday"
_UNITS = ("d", _DAY), ("h", 3600), ("m", 60), ("s", 1)


def steps(start: float, end: float, step: str) -> int:
    """Between two times in seconds. A step is a duration such as `1h`, months such as `3mo`, or `weekday`."""
    if step == _WEEKDAY:
        return int(np.busday_count(_date(start) + 1, _date(end) + 1))
    length = float(step.removesuffix("mo")) * _MONTH if step.endswith("mo") else duration(step)
    if not length:
        raise ValueError(f"a step is a duration such as 1h, months such as 3mo, or weekday, not {step!r}")
    return round((end - start) / length)


def usual_step(spans: Collection[tuple[float, float]]) -> str | None:
    """Of some forecasts' starts and ends. None unless several come from one start.

    Where there are more steps than a stream can have models, ten of them make one.
    """
    ahead: dict[float, list[float]] = {}
    for start, end in spans:
        if end > start:
            ahead.setdefault(start, []).append(end - start)
    if all(len(lengths) == 1 for lengths in ahead.values()):
        return None
    length = median(map(min, ahead.values()))
    while max(map(max, ahead.values())) >= limits.MODELS * length:
        length *= 10
    return _named(length, [time for span in spans for time in span])


def _named(length: float, times: list[float]) -> str:
    months = length / _MONTH
    if months > 0.9 and abs(length - round(months) * _MONTH) < 3 * _DAY and not _are_weeks_apart(times):
        return f"{round(months)}mo"
    days = sorted({_date(time) for time in times})
    at_work = np.is_busday(days).all() and np.busday_count(days[0], days[-1]) < (days[-1] - days[0]).astype(int)
    if _DAY - 3600 <= length <= 3 * _DAY + 3600 and at_work:
        return _WEEKDAY
    unit, size = next((unit, size) for unit, size in _UNITS if length % size == 0 or unit == "s")
    return f"{length / size:f}".rstrip("0").rstrip(".") + unit


def _are_weeks_apart(times: list[float]) -> bool:
    """Four weeks are not a month."""
    return len({time % (7 * _DAY) for time in times}) == 1


def _date(time: float) -> np.datetime64:
    return np.datetime64(int(time // _DAY), "D")

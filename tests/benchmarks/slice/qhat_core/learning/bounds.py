"""Keeping a learned interval to what labels have been: near the range of recent errors, and whole if they are."""

import numpy as np

from qhat_core.tables import Row, kernel, record

_MARGIN = 0.25  # how far beyond the range of recent errors an end may lie, as a share of that range
_FADE = 1 - 1 / 8192  # of that range, at each label

INTERVAL = record(low="f8", high="f8")
BOUNDS = record(least_error="f8", most_error="f8", seen_fraction="?", seen_negative="?")


@kernel
def note(bounds: Row, middle: float, label: float) -> None:
    """Take a label, and the middle of the model's output for it."""
    bounds.seen_fraction |= label != np.floor(label)
    bounds.seen_negative |= label < 0
    bounds.least_error = min(label - middle, bounds.least_error * _FADE)
    bounds.most_error = max(label - middle, bounds.most_error * _FADE)


@kernel
def rounding(bounds: Row) -> float:
    """How far a label may be from the numbers that it stands for."""
    return 0.0 if bounds.seen_fraction else 0.5


@kernel
def keep_to_labels(bounds: Row, middle: float, interval: Row) -> None:
    """Labels are taken to be never negative only until one is, or the model itself predicts so."""
    if not bounds.seen_negative and middle >= 0:
        interval.low = max(interval.low, 0.0)
        interval.high = max(interval.high, 0.0)


@kernel
def confine(bounds: Row, middle: float, plain: Row, learned: Row) -> None:
    """Bound a learned interval, though never to less than the plain one."""
    margin = _MARGIN * (bounds.most_error - bounds.least_error)
    least = min(middle + bounds.least_error - margin, plain.low)
    most = max(middle + bounds.most_error + margin, plain.high)
    learned.low = min(max(learned.low, least), most)
    learned.high = min(max(learned.high, least), most)
    if not bounds.seen_fraction:
        learned.low = np.ceil(learned.low)
        learned.high = max(np.floor(learned.high), learned.low)
    keep_to_labels(bounds, middle, learned)

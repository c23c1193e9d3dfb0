"""Reading a threshold from a curve, at a miss rate that recent misses have trimmed.

Adaptive conformal inference (Gibbs and Candes 2021) integrates misses, so label delay is dead time in its loop. Here
the curve follows drift by itself. Feedback only trims, within bounds, and with a gain that falls as the delay grows.
"""

from qhat_core.tables import Row, Rows, kernel, record

STEPS = 10  # of a curve, between a miss rate of 0 and alpha
POINTS = 3 * STEPS + 1
LEAST_TRIM = -0.9
MOST_TRIM = 2.0
_GAIN = 0.1  # how far one miss moves the trim, at most
_LOOP_GAIN = 0.1  # gain times delay. An integrator behind a delay overshoots past 1/e.
_PROPORTION = 0.2  # how much of the recent coverage error is corrected at once

CURVE = ("f8", POINTS)  # thresholds, by ascending miss rate
FEEDBACK = record(trim="f8", recent="f8")  # both as a share of `reach`; positive if there were too few misses


@kernel
def reach(alpha: float) -> float:
    """How far the miss rate can move either way."""
    return min(alpha, 1 - alpha)


@kernel
def miss_rate(alpha: float, point: int) -> float:
    """That of a point of a curve."""
    return alpha + reach(alpha) * (point / STEPS - 1)


@kernel
def steer(feedback: Row, alpha: float, covered: bool, delay: float, strength: float) -> None:
    """Take an answer's outcome. `strength` is 1 for a stream that drifts, and less where jitter would only cost size."""
    error = (alpha - 1 + covered) / reach(alpha)
    gain = min(_GAIN * strength * reach(alpha), _LOOP_GAIN / (delay + 1))
    feedback.trim = min(max(feedback.trim + gain * error, LEAST_TRIM), MOST_TRIM)
    feedback.recent += (strength * error - feedback.recent) / (2 / reach(alpha) + delay / 2)


@kernel
def read(curve: Rows, feedback: Row, weight: float) -> float:
    """The threshold. `weight` is how much of the trim still counts."""
    trim = weight * (feedback.trim + _PROPORTION * feedback.recent)
    place = STEPS + STEPS * min(max(trim, LEAST_TRIM), MOST_TRIM)
    point = min(int(place), POINTS - 2)
    return float(curve[point] + (place - point) * (curve[point + 1] - curve[point]))

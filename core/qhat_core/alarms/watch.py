"""Drift detection on the labelled scores."""

from msgspec import Struct
from river.drift import ADWIN

HOLD = 1000  # labels for which an alarm stays up after a change, so that no scrape misses it


class Alarm(Struct):
    active: bool = False
    count: int = 0


class Watch:
    """Runs river's ADWIN (Bifet and Gavalda 2007) on each score's rank in the window, which has no scale."""

    def __init__(self) -> None:
        self.alarms = {"score_drift": Alarm()}
        self.changes: list[tuple[str, bool]] = []
        self._adwin = ADWIN()
        self._quiet = HOLD

    def label(self, rank: float) -> None:
        self._adwin.update(rank)
        self._quiet = 0 if self._adwin.drift_detected else self._quiet + 1
        alarm, active = self.alarms["score_drift"], self._quiet < HOLD
        if active != alarm.active:
            alarm.active = active
            alarm.count += active
            self.changes.append(("score_drift", active))

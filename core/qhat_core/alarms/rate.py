"""The present rate of an event, from river's ADWIN."""

from collections.abc import Iterable

from river.drift import ADWIN

_REBUILT = 1024  # the most values that a rebuilt window holds


class Rate:
    """ADWIN (Bifet and Gavalda 2007) keeps the longest window that shows no change.

    So its mean is precise while the rate is steady, and quick to follow when it moves.
    """

    def __init__(self, width: int = 0, mean: float = 0.0) -> None:
        self._rebuild(width, mean)

    def add(self, outcomes: Iterable[bool]) -> None:
        for happened in outcomes:
            self._adwin.update(happened)
            if self._adwin.drift_detected:  # river would now start from nothing; keep the part after the change
                self._rebuild(self.width, self._adwin.estimation)

    @property
    def width(self) -> int:
        return int(self._adwin.width)

    @property
    def mean(self) -> float | None:
        return self._adwin.estimation if self.width else None

    def _rebuild(self, width: int, mean: float) -> None:
        """An even spread of events, with the same mean and variance."""
        self._adwin = ADWIN()
        for i in range(min(width, _REBUILT)):
            self._adwin.update(round((i + 1) * mean) - round(i * mean))

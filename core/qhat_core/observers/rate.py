"""The present coverage of a threshold, from river's ADWIN."""

from importlib import machinery, util
from typing import Any, Final

from qhat_core.observers.counts import Coverage

_GROUP: Final = 4  # outcomes


def _adwin() -> Any:
    """Without its package, whose other detectors load most of SciPy, which takes a second and 70 MB."""
    package: Any = util.find_spec("river.drift")
    spec: Any = machinery.PathFinder.find_spec("river.drift.adwin", package.submodule_search_locations)
    spec.loader.exec_module(module := util.module_from_spec(spec))
    return module.ADWIN


ADWIN: Final = _adwin()


class Rate:
    """ADWIN (Bifet and Gavalda 2007) keeps the longest window that shows no change.

    So its mean is precise while coverage is steady, and quick to follow when it moves. It is given the count of each
    group of outcomes, for fewer calls. While coverage is steady, that multiplies both sides of its test alike.

    ADWIN has no stored form of its own that will last, so it is rebuilt from the latest outcomes.
    """

    def __init__(self) -> None:
        self.outcomes = Coverage()
        self._count = 0  # in the group in progress
        self.rebuild(0)

    def add(self, covered: bool) -> None:
        self.outcomes.add(not covered)
        self._count += covered
        if not self.outcomes.labels % _GROUP:
            self._adwin.update(self._count)
            self._count = 0
            if self._adwin.drift_detected:  # river would now start from nothing; keep the part after the change
                self.rebuild(self.width())

    def width(self) -> int:
        return int(self._adwin.width) * _GROUP

    def mean(self) -> float | None:
        return self._adwin.estimation / _GROUP if self.width() else None

    def rebuild(self, width: int) -> None:
        self._adwin: Any = ADWIN(clock=8, min_window_length=1)
        open_group = self.outcomes.labels % _GROUP
        missed = self.outcomes.latest(width + open_group)
        end = len(missed) - open_group
        for low in range(end % _GROUP, end, _GROUP):
            self._adwin.update(missed.count(0, low, low + _GROUP))
        self._count = missed.count(0, end)

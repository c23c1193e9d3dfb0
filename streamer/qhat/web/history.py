"""What has happened to each model: its figures over time, and its alarms."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from qhat.web.status import Alarm, Status
from qhat_core.effects import AlarmChange, Effects

_POINTS, _ALL = 400, 40_000  # of a model, and of all in a live history
_ENDED = 20  # alarms that a live history keeps of each


class Point(NamedTuple):
    x: float  # a time, or a count of predictions
    coverage: float | None
    labels: int  # behind that
    reference_coverage: float | None
    target: float
    error: float | None
    estimated_error: float | None
    size: float | None
    alarms: tuple[str, ...]  # the kinds that were up at any time since the point before


class History:
    """When it is full, every second point goes. If it is `live`, only the older half is thinned so."""

    def __init__(self, live: bool) -> None:
        self.stride = 1  # how many times as sparse as at first its caller should sample
        self.points: dict[str, list[Point]] = {}
        self.ended: dict[str, list[Alarm]] = {}
        self._live, self._before = live, dict[str, Status]()

    def add(self, x: float, statuses: Mapping[str, Status]) -> None:
        for name, now in statuses.items():
            before, self._before[name] = self._before.get(name, now), now
            kinds = {alarm.kind for alarm in now.alarms} | {
                k for k, count in now.begun.items() if count > before.begun[k]
            }
            figures = (
                now.coverage,
                now.recent_labels,
                now.reference_coverage,
                now.target,
                now.error,
                now.estimated_error,
            )
            (points := self.points.setdefault(name, [])).append(Point(x, *figures, now.size, tuple(kinds)))
            if self._live:
                self._note_ends(name, before, now, x)
                if len(points) >= (most := max(40, min(_POINTS, _ALL // len(statuses)))):
                    self.points[name] = _halved(points[: most // 2]) + points[most // 2 :]
        if self._live:
            for name in self.points.keys() - statuses.keys():
                del self.points[name], self._before[name], self.ended[name]
        elif any(len(self.points[name]) >= _POINTS for name in statuses):
            self.points = {name: _halved(points) for name, points in self.points.items()}
            self.stride *= 2

    def _note_ends(self, name: str, before: Status, now: Status, time: float) -> None:
        up = {alarm.key for alarm in now.alarms}
        for alarm in (gone := [alarm for alarm in before.alarms if alarm.key not in up]):
            alarm.cleared = time
        self.ended[name] = (self.ended.get(name, []) + gone)[-_ENDED:]


def _halved(points: Sequence[Point]) -> list[Point]:
    """No alarm is lost with the points that go."""
    pairs = (points[low : low + 2] for low in range(0, len(points), 2))
    return [pair[-1]._replace(alarms=tuple({*pair[0].alarms, *pair[-1].alarms})) for pair in pairs]


class AlarmLog:
    """Every alarm of a run through a file, in the order in which they began."""

    def __init__(self) -> None:
        self._alarms: list[Alarm] = []
        self._up: dict[tuple[str, str, str], int] = {}

    def take(self, effects: Effects) -> None:
        for change in effects.notices:
            if isinstance(change, AlarmChange):
                alarm = Alarm.of(change.model, change.episode)
                if change.active:
                    alarm.at, self._up[alarm.key] = change.at, len(self._alarms)
                    self._alarms.append(alarm)
                else:
                    alarm.until, alarm.cleared = change.at, change.time or None
                    self._update(self._up.pop(alarm.key), alarm)

    def _update(self, index: int, alarm: Alarm) -> None:
        alarm.at, self._alarms[index] = self._alarms[index].at, alarm

    def alarms(self, statuses: Mapping[str, Status]) -> list[Alarm]:
        """Those that are still up say what they do now."""
        for alarm in (alarm for status in statuses.values() for alarm in status.alarms):
            self._update(self._up[alarm.key], alarm)
        return self._alarms

"""Earlier calibrations of a model, to go back to."""

from typing import Final

from qhat_core.state.parts import Saver, Stored

LARGEST: Final = 32 << 20  # bytes of one
_LABELS: Final = 500  # between two, at least
_EVERY: Final = 60.0  # seconds between two, for each model of the stream and each _USUAL bytes
_USUAL: Final = 200_000
_SELDOM: Final = 12 * 3600.0
_OLDEST: Final = 26 * 3600.0


class Checkpoints:
    """One from before the last command, and others by time. No gap between those is longer than its age."""

    def __init__(self) -> None:
        self.before_command: bytes | None = None
        self._timed: list[tuple[float, bytes]] = []  # each with when the last label in it came
        self._next, self._labels = 0.0, _LABELS  # the time and the count of labels from which another is due

    def due(self, now: float, labels: int) -> bool:
        return now >= self._next and labels >= self._labels

    def hasten(self) -> None:
        """The calibration has been set by other means than labels."""
        self._next, self._labels = 0.0, 0

    def add(self, time: float, data: bytes, now: float, labels: int, models: int) -> None:
        self._next, self._labels = now + min(_EVERY * models * max(1.0, len(data) / _USUAL), _SELDOM), labels + _LABELS
        timed = self._timed = [*self._timed, (time, data)] if len(data) <= LARGEST else []
        for index in range(len(timed) - 2, 0, -1):
            if timed[index + 1][0] - timed[index - 1][0] <= now - timed[index + 1][0]:
                del timed[index]
        while len(timed) > 2 and now - timed[1][0] > _OLDEST:
            del timed[0]

    def before(self, time: float) -> bytes | None:
        """The latest that holds no label from that time on."""
        return next((data for taken, data in self._timed[::-1] if taken < time), None)

    def save(self, saver: Saver) -> None:
        named = {f"{time!r} {len(data)}": data for time, data in self._timed}
        saver.put(
            "checkpoints",
            "",
            [[time, f"{time!r} {len(data)}"] for time, data in self._timed] + [[self._next, self._labels]],
        )
        for name, data in (named | ({"command": self.before_command} if self.before_command else {})).items():
            saver.put_chunks("checkpoint", name, range(1), {0: data})

    def load(self, stored: Stored) -> None:
        if (part := stored.get("checkpoints")) is not None:
            self._next, self._labels = part.pop()
            self._timed = [(time, stored.joined("checkpoint", name)) for time, name in part]
            self.before_command = stored.joined("checkpoint", "command") or None

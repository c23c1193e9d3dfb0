"""Each model's current threshold on a compacted topic, for model servers that form sets themselves."""

import base64
import math
from collections.abc import Collection, Mapping
from typing import Any

from qhat.kafka.clients.clock import Clock
from qhat.kafka.clients.messages import Message
from qhat.reading.decode import encode
from qhat_core import snapshot
from qhat_core.model import Model
from qhat_core.report import Report, report

_EVERY = 1.0  # seconds between rounds
_AGAIN = 60.0  # and between rounds that write all: another shard may have overwritten or deleted a threshold
_AGAIN_BYTES = 3000  # a second, at most, so with many models those are further apart
# A calibration is as large as dozens of events, and hardly changes with one. So rounds live on an allowance of bytes.
_SAVED = 500_000  # at most
_TRICKLE = 100  # that it gains each second
_SHARE = 0.5  # and for each byte of input


def _is_warm(model: Model) -> bool:
    return model.calibrator.window().threshold(model.level) != math.inf


class Thresholds:
    """Every shard writes under the model's name. Each of their thresholds is valid, so the last one simply wins."""

    def __init__(self, topic: str, shard: int, room: int, clock: Clock) -> None:
        self._topic, self._shard, self._room, self._clock = topic, shard, max(room - 2048, 64 * 1024), clock
        self._written: dict[str, tuple[int, int, bool]] = {}  # each model's last value: hash, size, and if it is warm
        self._stale: dict[str, None] = {}  # the longest waiting first
        self._allowance = float(_SAVED)
        self._next = self._all = self._earned = 0.0  # when a round is next due, last wrote all, and last earned

    def earn(self, size: int) -> None:
        """Given the bytes of input since the last call."""
        now, before = self._clock.monotonic(), self._earned
        self._allowance, self._earned = min(self._allowance + _SHARE * size + _TRICKLE * (now - before), _SAVED), now

    @property
    def due(self) -> bool:
        return self._clock.monotonic() >= self._next and ((bool(self._stale) and self._allowance > 0) or self._again())

    def _again(self) -> bool:
        elapsed = self._clock.monotonic() - self._all
        return bool(self._written) and _AGAIN < elapsed > sum(each[1] for each in self._written.values()) / _AGAIN_BYTES

    def messages(self, models: Mapping[str, Model], changed: Collection[str], at_once: bool) -> list[Message]:
        self._stale |= dict.fromkeys(sorted(changed))
        # A retired model is not in the state any more, so its tombstone cannot be left to a later commit.
        names = [name for name in sorted(changed) if at_once or self._is_news(name, models.get(name))]
        if not (due := self.due) and not names:
            return []
        messages, now, stamp = [], self._clock.monotonic(), b',"time":%.3f}' % self._clock.time()
        if not self._written or self._again():
            names, self._written, self._all = [*names, *models], {}, now
        for name in [*(needed := dict.fromkeys(names)), *(each for each in self._stale if due and each not in needed)]:
            if name not in needed and self._allowance <= 0:
                break
            self._stale.pop(name, None)
            value = self._value(report(models[name]), models[name]) if name in models else None
            if self._written.pop(name, (0,))[0] != hash(value):
                messages.append(Message(self._topic, name.encode(), value and value[:-1] + stamp))
                self._allowance -= 0 if name in needed else len(value or b"")
            if value:
                self._written[name] = hash(value), len(value), _is_warm(models[name])
        self._next = now + _EVERY if due else self._next
        return messages

    def _is_news(self, name: str, model: Model | None) -> bool:
        """Whether the model has begun, ended, warmed up or gone cold."""
        return model is None or name not in self._written or self._written[name][2] != _is_warm(model)

    def _value(self, report: Report, model: Model) -> bytes:
        status = "unreachable" if report.unreachable else "warming_up" if report.threshold is None else "ok"
        value: dict[str, Any] = {
            "model": report.model,
            "qhat": report.threshold,
            "status": status,
            "alpha": report.alpha,
        }
        value |= {"score": report.score, **report.settings, "shard": self._shard}
        if len(inline := base64.b64encode(snapshot.take(model))) < self._room * 3 // 4:
            value["inline"] = inline.decode()
        thresholds = list(report.thresholds.items())
        while (
            len(data := encode(value | {"by": report.by, "thresholds": dict(thresholds)} if report.by else value))
            > self._room
        ):
            del thresholds[len(thresholds) * 3 // 4 :]  # what has no threshold is always kept, so this is safe
        return data

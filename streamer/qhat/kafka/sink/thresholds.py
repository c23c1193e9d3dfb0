"""Each model's current threshold on a compacted topic, for model servers that form sets themselves."""

import base64
from collections.abc import Collection, Mapping
from typing import Any

from qhat.kafka.clients.clock import Clock
from qhat.kafka.clients.messages import Message
from qhat.reading.decode import encode
from qhat_core import snapshot
from qhat_core.model import Model
from qhat_core.report import Report

_EVERY = 1.0  # seconds between rounds
_BYTES = 200_000  # a second, at most, so with many models rounds are further apart
_AGAIN = 60.0  # and between rounds that write all: another shard may have overwritten or deleted a threshold


class Thresholds:
    """Every shard writes under the model's name. Each of their thresholds is valid, so the last one simply wins."""

    def __init__(self, topic: str, shard: int, room: int, clock: Clock) -> None:
        self._topic, self._shard, self._room, self._clock = topic, shard, max(room - 2048, 64 * 1024), clock
        self._written: dict[str, int] = {}  # a hash of each model's last value
        self._stale: set[str] = set()
        self._next = self._again = 0.0

    @property
    def due(self) -> bool:
        now = self._clock.monotonic()
        return (bool(self._stale) and now >= self._next) or (bool(self._written) and now >= self._again)

    def messages(
        self, reports: Mapping[str, Report], models: Mapping[str, Model], changed: Collection[str], at_once: bool
    ) -> list[Message]:
        self._stale.update(changed)
        # A retired model is not in the state any more, so its tombstone cannot be left to a later commit.
        if not (self.due or at_once or any(name not in reports for name in changed)):
            return []
        messages, now, stamp = [], self._clock.monotonic(), b',"time":%.3f}' % self._clock.time()
        if now >= self._again:
            self._stale.update(reports)
            self._written, self._again = {}, now + _AGAIN
        for name in sorted(self._stale):
            value = self._value(reports[name], models[name]) if name in reports else None
            if self._written.pop(name, 0) != hash(value):
                messages.append(Message(self._topic, name.encode(), value and value[:-1] + stamp))
            if value:
                self._written[name] = hash(value)
        self._stale, self._next = (
            set(),
            now + min(max(_EVERY, sum(len(each.value or b"") for each in messages) / _BYTES), _AGAIN),
        )
        return messages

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

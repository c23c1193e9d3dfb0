"""The mean size of bounded answers, usually and lately."""

import math
from typing import Any, ClassVar, Final

from qhat_core.config import ModelConfig
from qhat_core.effects import Served
from qhat_core.observers.base import Observer, Reference
from qhat_core.observers.memory import Memory
from qhat_core.scores.base import Score

_RECENT: Final = 500  # answers behind the recent mean


class Sizes(Observer):
    name: ClassVar[str] = "sizes"

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._begin(0.0, 0)

    def _begin(self, usual: float, count: int) -> None:
        self._usual, self._memory, self._recent, self._seen = usual, Memory(), 0.0, 0
        self._memory.weight = float(count)

    def answered(self, served: Served) -> None:
        if served.answer.qhat is not None and served.size != math.inf:
            self._seen += 1
            self._memory.add(1.0, served.time, served.time)
            self._recent += (served.size - self._recent) / min(self._seen, _RECENT)
            self._usual += (served.size - self._usual) / self._memory.weight

    def seed(self, reference: Reference) -> None:
        if sizes := reference.sizes:
            self._begin(sum(sizes) / len(sizes), len(sizes))

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        self._begin(0.0, 0)

    def readings(self) -> dict[str, float | None]:
        ratio = self._recent / self._usual if self._seen and self._usual else None
        return {"recent_size": self._recent if self._seen else None, "size_ratio": ratio}

    def dump(self) -> dict[str, Any]:
        return {"reference": self._usual, "memory": self._memory.dump(), "recent": self._recent, "seen": self._seen}

    def load(self, part: dict[str, Any]) -> None:
        self._usual, self._recent, self._seen = part["reference"], part["recent"], part["seen"]
        self._memory.load(part["memory"])

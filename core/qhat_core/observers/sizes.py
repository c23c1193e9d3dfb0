"""The mean size of bounded answers, in the reference period and lately."""

import math
from typing import Any, ClassVar, Final

from qhat_core.config import ModelConfig
from qhat_core.effects import Served
from qhat_core.observers.base import Observer, Reference
from qhat_core.observers.shift import FIRST, REFERENCE
from qhat_core.scores.base import Score

_MEMORY: Final = 500  # answers behind the recent mean


class Sizes(Observer):
    name: ClassVar[str] = "sizes"

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._begin(0.0, 0)

    def _begin(self, reference: float, count: int) -> None:
        self._reference, self._in_reference, self._recent, self._seen = reference, count, 0.0, 0

    def answered(self, served: Served) -> None:
        if served.answer.qhat is not None and served.size != math.inf:
            self._seen += 1
            self._recent += (served.size - self._recent) / min(self._seen, _MEMORY)
            if self._in_reference < REFERENCE:
                self._in_reference += 1
                self._reference += (served.size - self._reference) / self._in_reference

    def seed(self, reference: Reference) -> None:
        if sizes := reference.sizes:
            self._begin(sum(sizes) / len(sizes), len(sizes) if len(reference.scores) < FIRST else REFERENCE)

    def restart(self, config: ModelConfig, score: Score, changed: str) -> None:
        self._begin(0.0, 0)

    def readings(self) -> dict[str, float | None]:
        ratio = self._recent / self._reference if self._seen and self._reference else None
        return {"recent_size": self._recent if self._seen else None, "size_ratio": ratio}

    def dump(self) -> dict[str, Any]:
        return {
            "reference": self._reference,
            "in_reference": self._in_reference,
            "recent": self._recent,
            "seen": self._seen,
        }

    def load(self, part: dict[str, Any]) -> None:
        self._begin(part["reference"], part["in_reference"])
        self._recent, self._seen = part["recent"], part["seen"]

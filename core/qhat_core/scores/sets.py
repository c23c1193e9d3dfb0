"""Prediction sets for a classifier."""

from typing import Any

from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason
from qhat_core.scores import vectors
from qhat_core.scores.base import Event, Score
from qhat_core.values import name


class Lac(Score):
    """1 - p(true class), which gives the smallest sets on average (Sadinle, Lei and Wasserman 2019)."""

    name = "lac"
    needs = ("probs",)
    field = "set"
    discrete = True

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        super().__init__(config, classes)
        self._packer = vectors.Packer(classes, config.classes)

    def read(self, id: str, event: Event) -> bytes:
        names, values = vectors.split(self.take(event, "probs"), "probs")
        vectors.check_range(values)
        vectors.check_total(values, partial=names is not None)
        return self._packer.pack(names, values)

    def truth(self, label: Any) -> int | None:
        return self.classes.find(name(label, "label", Reason.BAD_LABEL))

    def score(self, output: bytes, truth: int | None) -> float:
        numbers, probs = vectors.unpack(output)
        return 1 - probs[numbers.index(truth)] if truth in numbers else 1.0

    def region(self, output: bytes, qhat: float) -> list[str]:
        numbers, probs = vectors.unpack(output)
        kept = [i for i, p in enumerate(probs) if 1 - p <= qhat]
        kept.sort(key=probs.__getitem__, reverse=True)
        return [self.classes.names[numbers[i]] for i in kept]

    def covers(self, output: bytes, truth: int | None, qhat: float) -> bool:
        return truth in vectors.unpack(output)[0] and self.score(output, truth) <= qhat

    def size(self, region: list[str]) -> float:
        return len(region)

    def signals(self, output: bytes) -> tuple[float, int]:
        numbers, probs = vectors.unpack(output)
        confidence = max(probs)
        return confidence, numbers[probs.index(confidence)]

    def class_of(self, truth: int | None) -> str | None:
        return None if truth is None else self.classes.names[truth]

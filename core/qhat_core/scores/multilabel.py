"""Sets for a classifier whose events have any number of true classes."""

from typing import Any

from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected, show
from qhat_core.scores import vectors
from qhat_core.scores.base import Event, Kind, Score
from qhat_core.values import name


class MultiLabel(Score):
    """1 - p of the least likely true class, so that a set holds all of them. Probabilities need not add up to 1."""

    name = "multilabel"
    needs = ("probs",)
    kind = Kind("set", discrete=True, ceiling=1.0)

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        super().__init__(config, classes)
        self._packer = vectors.Packer(classes, config.classes, add_up=False)

    def read(self, id: str, event: Event) -> bytes:
        names, values = vectors.split(self.take(event, "probs"), "probs")
        vectors.check_range(values)
        return self._packer.pack(names, values)

    def truth(self, output: bytes, label: Any) -> list[float] | None:
        """The probabilities of the true classes."""
        labels = label if isinstance(label, list) else [label]
        found = [self.classes.find(name(each, "each class of label", Reason.BAD_LABEL)) for each in labels]
        offered = dict(zip(*vectors.unpack(output), strict=True))
        if len(found) == len(offered) > 2 and set(labels) <= {0, 1}:
            raise Rejected(Reason.BAD_LABEL, f"label {show(label)} looks like a flag per class; list the true classes")
        probs = [offered[number] for number in found if number in offered]
        return probs if len(probs) == len(found) else None

    def score(self, output: bytes, truth: list[float] | None) -> float:
        return self.ceiling + vectors.LEFT_OUT if truth is None else 1 - max(0.0, min(truth, default=1.0))

    def region(self, output: bytes, qhat: float) -> list[str]:
        kept = [(number, p) for number, p in zip(*vectors.unpack(output), strict=True) if min(1 - p, 1) <= qhat]
        return [self.classes.names[number] for number, _ in sorted(kept, key=lambda each: -each[1])]

    def covers(self, output: bytes, truth: list[float] | None, qhat: float) -> bool:
        return truth is not None and self.score(output, truth) <= qhat

    def signals(self, output: bytes) -> tuple[float, int]:
        numbers, probs = vectors.unpack(output)
        return sum(probs), numbers[probs.index(max(probs))]

"""Sets for a classifier whose events have any number of true classes."""

from typing import Any, ClassVar

from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected, show
from qhat_core.events import Fields
from qhat_core.scores import vectors
from qhat_core.scores.base import Score
from qhat_core.values import name


class MultiLabel(Score):
    """1 - p of the least likely true class, so that a set holds all of them. Probabilities need not add up to 1."""

    name: ClassVar[str] = "multilabel"
    rank: ClassVar[int] = 13
    needs: ClassVar[tuple[str, ...]] = ("probs",)
    region_name: ClassVar[str] = "set"
    signal_name: ClassVar[str] = "total"
    discrete: ClassVar[bool] = True

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        super().__init__(config, classes)
        self.ceiling = 1.0
        self._packer = vectors.Packer(classes, config.classes, add_up=False)

    def read(self, id: str, fields: Fields) -> bytes:
        names, values = vectors.split(self.take(fields, "probs"), "probs")
        vectors.check_range(values)
        return self._packer.pack(names, values)

    def truth(self, output: bytes, label: Any) -> Any:
        """The probabilities of the true classes."""
        labels, offered = label if isinstance(label, list) else [label], self._packer.unpack(output)
        found = [self.classes.find(name(each, "each class of label", Reason.BAD_LABEL)) for each in labels]
        if len(found) == len(offered.probs) > 2 and set(labels) <= {0, 1}:
            raise Rejected(Reason.BAD_LABEL, f"label {show(label)} looks like a flag per class; list the true classes")
        places = [-1 if number is None else offered.place(number) for number in found]
        return None if -1 in places else [offered.probs[place] for place in places]

    def score(self, output: bytes, truth: Any) -> float:
        return self.ceiling + vectors.LEFT_OUT if truth is None else 1 - max(0.0, float(min(truth, default=1.0)))

    def region(self, output: bytes, qhat: float) -> Any:
        offered = self._packer.unpack(output)
        return offered.names(self.classes, offered.within(vectors.complement(offered.probs), qhat))

    def describe(self, output: bytes) -> Fields:
        return self._packer.unpack(output).columns(self.classes)

    def signals(self, output: bytes) -> tuple[float, int]:
        offered = self._packer.unpack(output)
        return vectors.total(offered.probs), offered.number(offered.top())

"""Prediction sets for a classifier that picks one class."""

from hashlib import blake2b
from typing import Any, ClassVar, Final

import numpy as np
from librt.strings import read_u32_be
from librt.vecs import vec
from mypy_extensions import mypyc_attr

from qhat_core import limits
from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected
from qhat_core.events import Fields
from qhat_core.scores import vectors
from qhat_core.scores.base import Score
from qhat_core.scores.vectors import Offered
from qhat_core.values import name, number

_MOST_SUM: Final = 1.2  # above any sum of rounded probabilities that is accepted
# Per rank. Without it, classes of probability 0 would tie with the last class before them, and all join its sets.
_TIE_BREAK: Final = 1e-13


@mypyc_attr(allow_interpreted_subclasses=True)
class ClassScore(Score):
    """A subclass gives `of_probs`, and `ceiling` if its scores can pass 1."""

    needs: ClassVar[tuple[str, ...]] = ("probs", "logits", "probability")
    settings: ClassVar[tuple[str, ...]] = ("temperature",)
    region_name: ClassVar[str] = "set"
    signal_name: ClassVar[str] = "confidence"
    discrete: ClassVar[bool] = True

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        super().__init__(config, classes)
        self.ceiling = 1.0
        self.prefix = 0  # bytes of an output before its probabilities
        self._packer = vectors.Packer(classes, config.classes, add_up=True)
        self._temperature = float(config.temperature)

    def of_probs(self, probs: vec[float], output: bytes) -> vec[float]:
        """The score of each class offered, from their probabilities."""
        raise NotImplementedError

    @classmethod
    def suits(cls, fields: Fields) -> bool:
        return any(fields.get(field) is not None for field in cls.needs)

    def read(self, id: str, fields: Fields) -> bytes:
        if (given := fields.get("probs")) is None:
            if fields.get("logits") is not None:
                names, logits = vectors.split(fields["logits"], "logits")
                if len(logits) == 1:
                    raise Rejected(Reason.BAD_OUTPUT, "logits needs a value for each class; for one, send probability")
                return self._packer.pack(names, vectors.softmax(np.asarray(logits)))
            if "probability" in fields:
                positive = number(fields["probability"], "probability")
                if not 0 <= positive <= 1:
                    raise Rejected(Reason.BAD_OUTPUT, f"probability must lie between 0 and 1, not {positive}")
                return self._packer.pack(None, vec[float]([1 - positive, positive]))
            given = self.take(fields, "probs")  # null, or absent: either is refused
        names, values = vectors.split(given, "probs")
        vectors.check_distribution(values, partial=names is not None)
        return self._packer.pack(names, values)

    def offered(self, output: bytes) -> Offered:
        return self._packer.unpack(output, self.prefix)

    def scores(self, output: bytes) -> vec[float]:
        probs = self.offered(output).probs
        if self._temperature != 1:
            probs = vectors.tempered(probs, self._temperature)
        return self.of_probs(probs, output)

    def truth(self, output: bytes, label: Any) -> Any:
        """The number of its class."""
        found = self.classes.exact.get(label) if type(label) is str or type(label) is int else None
        return self.classes.find(name(label, "label", Reason.BAD_LABEL)) if found is None else found

    def place(self, output: bytes, truth: Any) -> int:
        return -1 if truth is None else self.offered(output).place(truth)

    def score(self, output: bytes, truth: Any) -> float:
        place = self.place(output, truth)
        return self.ceiling + vectors.LEFT_OUT if place < 0 else self.scores(output)[place]

    def region(self, output: bytes, qhat: float) -> Any:
        offered = self.offered(output)
        return offered.names(self.classes, offered.within(self.scores(output), qhat))

    def describe(self, output: bytes) -> Fields:
        return self.offered(output).columns(self.classes)

    def signals(self, output: bytes) -> tuple[float, int]:
        offered = self.offered(output)
        top = offered.top()
        return offered.probs[top], int(offered.number(top))


class Lac(ClassScore):
    """1 - p(true class), which gives the smallest sets on average (Sadinle, Lei and Wasserman 2019)."""

    name: ClassVar[str] = "lac"
    rank: ClassVar[int] = 10

    def of_probs(self, probs: vec[float], output: bytes) -> vec[float]:
        return vectors.complement(probs)


class Aps(ClassScore):
    """The probability of all likelier classes, plus a random share of the true one's (Romano, Sesia and Candes 2020).

    The share is drawn from the event's id, and is kept in the first 8 bytes of the output.
    """

    name: ClassVar[str] = "aps"
    rank: ClassVar[int] = 11
    settings: ClassVar[tuple[str, ...]] = ("temperature", "randomise", "seed")

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        super().__init__(config, classes)
        self._seed, self._randomise, self.prefix = f"{config.seed}:", config.randomise, 8
        self._cost, self._free = float(config.raps_penalty) if self.name == "raps" else 0.0, config.raps_free
        self.ceiling = _MOST_SUM + self._penalty(limits.CLASSES)

    def read(self, id: str, fields: Fields) -> bytes:
        return blake2b((self._seed + id).encode(), digest_size=8).digest() + super().read(id, fields)

    def _penalty(self, rank: int) -> float:
        return _TIE_BREAK * rank + self._cost * max(rank + 1 - self._free, 0)

    def of_probs(self, probs: vec[float], output: bytes) -> vec[float]:
        drawn = float(read_u32_be(output, 0)) / 2**32 + float(read_u32_be(output, 4)) / 2.0**64
        left_out, scores, mass, rank = drawn if self._randomise else 0.0, vectors.zeros(len(probs)), 0.0, 0
        for place in vectors.likeliest_first(probs, self.offered(output).places()):
            p = max(probs[place], 0.0)
            mass += p
            scores[place] = mass - left_out * p + self._penalty(rank)
            rank += 1  # noqa: SIM113
        return scores


class Raps(Aps):
    """APS with a penalty for each rank past the first few, against long tails (Angelopoulos et al. 2021)."""

    name: ClassVar[str] = "raps"
    rank: ClassVar[int] = 12
    settings: ClassVar[tuple[str, ...]] = (*Aps.settings, "raps_penalty", "raps_free")

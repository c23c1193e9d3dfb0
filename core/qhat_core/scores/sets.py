"""Prediction sets for a classifier that picks one class."""

from array import array
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhat_core import limits
from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected
from qhat_core.scores import floats, vectors
from qhat_core.scores.base import Event, Kind, Score
from qhat_core.values import name, number

_MOST_SUM = 1.2  # above any sum of rounded probabilities that is accepted
_FEW = 16  # classes in a set, up to which it is quicker to sort each in as it is found


class ClassScore(Score):
    """A score for each class that the model offered. A class's `place` is its position among those."""

    needs = ("probs", "logits", "probability")
    kind = Kind("set", discrete=True, classifier=True, ceiling=1.0)
    settings = tuple[str, ...](["temperature"])

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        super().__init__(config, classes)
        self._packer = vectors.Packer(classes, config.classes, add_up=True)
        self._temperature = config.temperature

    @classmethod
    def suits(cls, event: Event) -> bool:
        return any(event.get(field) is not None for field in cls.needs)

    def read(self, id: str, event: Event) -> bytes:
        if (given := event.get("probs")) is None:
            if event.get("logits") is not None:
                names, logits = vectors.split(event["logits"], "logits")
                if len(logits) == 1:
                    raise Rejected(Reason.BAD_OUTPUT, "logits needs a value for each class; for one, send probability")
                return self._packer.pack(names, vectors.softmax(np.array(logits, float)).tolist())
            if "probability" in event:
                positive = number(event["probability"], "probability")
                if not 0 <= positive <= 1:
                    raise Rejected(Reason.BAD_OUTPUT, f"probability must lie between 0 and 1, not {positive}")
                return self._packer.pack(None, [1 - positive, positive])
            given = self.take(event, "probs")  # null, or absent: either is refused
        names, values = vectors.split(given, "probs")
        vectors.check_distribution(values, partial=names is not None)
        return self._packer.pack(names, values)

    def vector(self, output: bytes) -> tuple[Sequence[int], Sequence[float]]:
        """The numbers of the classes offered, and their probabilities as given."""
        return vectors.unpack(output)

    def tempered(self, probs: Sequence[float]) -> Sequence[float]:
        if self._temperature == 1:
            return probs
        return vectors.softmax(vectors.logarithms(probs) / self._temperature).tolist()  # type: ignore[no-any-return]

    def scores(self, output: bytes) -> Sequence[float]:
        """By place."""
        raise NotImplementedError

    def truth(self, output: bytes, label: Any) -> int | None:
        found = self.classes.exact.get(label) if type(label) is str or type(label) is int else None
        return self.classes.find(name(label, "label", Reason.BAD_LABEL)) if found is None else found

    def place(self, output: bytes, truth: int | None) -> int | None:
        numbers = self.vector(output)[0]
        return numbers.index(truth) if truth is not None and truth in numbers else None

    def score(self, output: bytes, truth: int | None) -> float:
        return self.judge(output, truth, 0.0)[0]

    def names(self, output: bytes, places: list[int]) -> list[str]:
        """The classes at these places, likeliest first."""
        numbers, probs = self.vector(output)
        return [self.classes.names[numbers[i]] for i in sorted(places, key=probs.__getitem__, reverse=True)]

    def kept(self, output: bytes, qhat: float) -> list[int]:
        return [place for place, score in enumerate(self.scores(output)) if score <= qhat]

    def region(self, output: bytes, qhat: float) -> list[str]:
        return self.names(output, self.kept(output, qhat))

    def covers(self, output: bytes, truth: int | None, qhat: float) -> bool:
        return self.place(output, truth) is not None and self.score(output, truth) <= qhat

    def judge(self, output: bytes, truth: int | None, qhat: float) -> tuple[float, bool]:
        place = self.place(output, truth)
        score = self.ceiling + vectors.LEFT_OUT if place is None else self.scores(output)[place]
        return score, place is not None and score <= qhat

    def signals(self, output: bytes) -> tuple[float, int]:
        numbers, probs = self.vector(output)
        confidence = max(probs)
        return confidence, numbers[probs.index(confidence)]


class Lac(ClassScore):
    """1 - p(true class), which gives the smallest sets on average (Sadinle, Lei and Wasserman 2019)."""

    name = "lac"

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        super().__init__(config, classes)
        self._kept = array("i", [0] * _FEW)  # for `region` to work in

    def scores(self, output: bytes) -> list[float]:
        return [1 - p if p > 0 else 1.0 for p in self.tempered(vectors.unpack(output)[1])]

    def read_many(self, probs: NDArray[Any]) -> list[bytes] | None:
        return self._packer.pack_many(probs)

    def region(self, output: bytes, qhat: float) -> list[str]:
        if self._temperature != 1 or not (width := vectors.width(output)):
            return ClassScore.region(self, output, qhat)
        count = 0
        for place in range(len(output) // width):
            p = floats.at(output, width, place)
            if 1.0 - p <= qhat or qhat >= 1.0:
                if count == _FEW:
                    return self._many(output, width, qhat)
                at = count
                while at and floats.at(output, width, self._kept[at - 1]) < p:
                    self._kept[at] = self._kept[at - 1]
                    at -= 1
                self._kept[at] = place
                count += 1
        names = [""] * count
        for at in range(count):
            names[at] = self.classes.names[self._kept[at]]
        return names

    def _many(self, output: bytes, width: int, qhat: float) -> list[str]:
        places = [
            place
            for place in range(len(output) // width)
            if 1.0 - floats.at(output, width, place) <= qhat or qhat >= 1.0
        ]
        return self.names(output, places)

    def signals(self, output: bytes) -> tuple[float, int]:
        if not (width := vectors.width(output)):
            return ClassScore.signals(self, output)
        confidence, top = -1.0, 0
        for place in range(len(output) // width):
            p = floats.at(output, width, place)
            top = place if p > confidence else top
            confidence = max(confidence, p)
        return confidence, top

    def judge(self, output: bytes, truth: int | None, qhat: float) -> tuple[float, bool]:
        width = vectors.width(output)
        if self._temperature != 1 or not width or truth is None or (place := truth) >= len(output) // width:
            return ClassScore.judge(self, output, truth, qhat)
        score = min(1.0, 1.0 - floats.at(output, width, place))
        return score, score <= qhat


class Aps(ClassScore):
    """The probability of all likelier classes, plus a random share of the true one's (Romano, Sesia and Candes 2020).

    The share is drawn from the event's id, and is kept in the first 8 bytes of the output.
    """

    name = "aps"
    settings = tuple[str, ...]([*ClassScore.settings, "randomise", "seed"])
    # Per rank. Without it, classes of probability 0 would tie with the last class before them, and all join its sets.
    _TIE_BREAK = 1e-13

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        super().__init__(config, classes)
        self.ceiling = _MOST_SUM + float(self.penalties(limits.CLASSES))

    def read(self, id: str, event: Event) -> bytes:
        return blake2b(f"{self.config.seed}:{id}".encode(), digest_size=8).digest() + super().read(id, event)

    def vector(self, output: bytes) -> tuple[Sequence[int], Sequence[float]]:
        return vectors.unpack(output[8:])

    def penalties(self, ranks: Any) -> Any:
        """By rank, counting from 0."""
        return self._TIE_BREAK * ranks

    def scores(self, output: bytes) -> list[float]:
        probs = np.maximum(self.tempered(self.vector(output)[1]), 0, dtype=float)
        left_out = int.from_bytes(output[:8]) / 2**64 if self.config.randomise else 0.0
        order = (-probs).argsort(kind="stable")
        ranked, scores = probs[order], np.empty(len(probs))
        scores[order] = ranked.cumsum() - left_out * ranked + self.penalties(np.arange(len(probs)))
        return scores.tolist()


class Raps(Aps):
    """APS with a penalty for each rank past the first few, against long tails (Angelopoulos et al. 2021)."""

    name = "raps"
    settings = (*Aps.settings, "raps_penalty", "raps_free")

    def penalties(self, ranks: Any) -> Any:
        return super().penalties(ranks) + self.config.raps_penalty * np.maximum(ranks + 1 - self.config.raps_free, 0)

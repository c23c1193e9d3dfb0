"""Prediction intervals for a regressor."""

import math
from struct import Struct
from typing import Any

from qhat_core.errors import Reason
from qhat_core.scores.base import Event, Score
from qhat_core.values import number

_POINT = Struct("<d")


class Residual(Score):
    """|label - prediction| (Papadopoulos et al. 2002)."""

    name = "residual"
    needs = ("prediction",)
    field = "interval"
    discrete = False

    def read(self, id: str, event: Event) -> bytes:
        return _POINT.pack(number(self.take(event, "prediction"), "prediction"))

    def truth(self, label: Any) -> float:
        return number(label, "label", Reason.BAD_LABEL)

    def score(self, output: bytes, truth: float) -> float:
        score: float = abs(truth - _POINT.unpack(output)[0])
        # Round-off can leave a label just outside the interval of its own score, and ties would then be lost.
        while not self.covers(output, truth, score):
            score = math.nextafter(score, math.inf)
        return score

    def region(self, output: bytes, qhat: float) -> list[float | None]:
        (point,) = _POINT.unpack(output)
        return [None, None] if qhat == math.inf else [point - qhat, point + qhat]

    def covers(self, output: bytes, truth: float, qhat: float) -> bool:
        point: float = _POINT.unpack(output)[0]
        return point - qhat <= truth <= point + qhat

    def size(self, region: Any) -> float:
        return math.inf if None in region else float(region[1] - region[0])

    def signals(self, output: bytes) -> tuple[float, None]:
        return _POINT.unpack(output)[0], None

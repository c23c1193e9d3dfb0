"""Enlarged boxes for an object detector."""

import math
from collections.abc import Sequence
from struct import Struct
from typing import Any, ClassVar

from qhat_core import limits
from qhat_core.errors import Reason, Rejected, show
from qhat_core.events import Fields
from qhat_core.scores.base import Score
from qhat_core.values import number

_CORNERS = Struct("<dddd")


def _corners(given: Any, what: str, reason: Reason) -> list[float]:
    given = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(given, list | tuple) or len(given) != 4:
        raise Rejected(reason, f"{what} must be a list of four numbers, [x1, y1, x2, y2], not {show(given)}")
    x1, y1, x2, y2 = corners = [number(each, f"each of {what}", reason) for each in given]
    if min(x2 - x1, y2 - y1) < 1 / limits.MAGNITUDE:
        raise Rejected(
            reason, f"{what} must be corners with x1 < x2 and y1 < y2, not a width and height: {show(given)}"
        )
    return corners


class Box(Score):
    """How far the true box sticks out on its worst side, as a share of the predicted width or height."""

    name: ClassVar[str] = "box"
    rank: ClassVar[int] = 30
    needs: ClassVar[tuple[str, ...]] = ("box",)
    region_name: ClassVar[str] = "box"
    signal_name: ClassVar[str] = "area"

    def read(self, id: str, fields: Fields) -> bytes:
        return _CORNERS.pack(*_corners(self.take(fields, "box"), "box", Reason.BAD_OUTPUT))

    def truth(self, output: bytes, label: Any) -> list[float]:
        return _corners(label, "label", Reason.BAD_LABEL)

    def score(self, output: bytes, truth: Any) -> float:
        x1, y1, x2, y2 = _CORNERS.unpack(output)
        across, down = max(x1 - truth[0], truth[2] - x2) / (x2 - x1), max(y1 - truth[1], truth[3] - y2) / (y2 - y1)
        return self.rounded_up(output, truth, max(0.0, across, down))

    def _enlarged(self, output: bytes, qhat: float) -> list[float]:
        x1, y1, x2, y2 = _CORNERS.unpack(output)
        across, down = qhat * (x2 - x1), qhat * (y2 - y1)
        return [x1 - across, y1 - down, x2 + across, y2 + down]

    def region(self, output: bytes, qhat: float) -> Sequence[float | None]:
        return [None] * 4 if qhat == math.inf else self._enlarged(output, qhat)

    def covers(self, output: bytes, truth: Any, score: float, qhat: float) -> bool:
        x1, y1, x2, y2 = self._enlarged(output, qhat)
        return bool(x1 <= truth[0] and y1 <= truth[1] and truth[2] <= x2 and truth[3] <= y2)

    def size(self, output: bytes, region: Any) -> float:
        return math.inf if None in region else float((region[2] - region[0]) * (region[3] - region[1]))

    def describe(self, output: bytes) -> Fields:
        return {"box": list(_CORNERS.unpack(output))}

    def signals(self, output: bytes) -> tuple[float, int]:
        return self.size(output, _CORNERS.unpack(output)), -1

"""Prediction intervals for a regressor or a forecast."""

import math
from typing import Any, ClassVar

from librt.strings import BytesWriter, read_f64_le, write_f64_le
from mypy_extensions import mypyc_attr

from qhat_core import limits
from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected
from qhat_core.events import Fields
from qhat_core.scores.base import Score
from qhat_core.values import number


def as_region(low: float, high: float) -> Any:
    return None if low > high else [None if low == -math.inf else low, None if high == math.inf else high]


@mypyc_attr(allow_interpreted_subclasses=True)
class Interval(Score):
    """The model gives a band and a unit. The score is how many units the label lies beyond the band."""

    region_name: ClassVar[str] = "interval"
    signal_name: ClassVar[str] = "prediction"
    settings: ClassVar[tuple[str, ...]] = ("side",)

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        super().__init__(config, classes)
        self.below, self.above = config.side != "upper", config.side != "lower"  # which ends are bounded
        self.floor = -math.inf if config.floor is None else float(config.floor)
        self.cap = math.inf if config.cap is None else float(config.cap)

    def band(self, output: bytes) -> tuple[float, float, float]:
        """Its low end, its high end and the unit."""
        raise NotImplementedError

    def pack(self, fields: Fields, names: tuple[str, ...]) -> bytes:
        packed = BytesWriter()
        for name in names:
            write_f64_le(packed, number(self.take(fields, name), name))
        return packed.getvalue()

    def read(self, id: str, fields: Fields) -> bytes:
        return self.pack(fields, self.needs)

    def truth(self, output: bytes, label: Any) -> Any:
        return number(label, "label", Reason.BAD_LABEL)

    def score(self, output: bytes, truth: Any) -> float:
        low, high, unit = self.band(output)
        value: float = truth
        beyond = max(low - value if self.below else -math.inf, value - high if self.above else -math.inf)
        return self.rounded_up(output, truth, beyond / unit)

    def ends(self, output: bytes, qhat: float) -> tuple[float, float]:
        low, high, unit = self.band(output)
        return low - qhat * unit if self.below else -math.inf, high + qhat * unit if self.above else math.inf

    def region(self, output: bytes, qhat: float) -> Any:
        low, high = self.ends(output, qhat)
        return as_region(low, high)

    def covers(self, output: bytes, truth: Any, score: float, qhat: float) -> bool:
        low, high = self.ends(output, qhat)
        value: float = truth
        return low <= value <= high

    def size(self, output: bytes, region: Any) -> float:
        if region is None:
            return 0.0
        ends: list[float | None] = region
        low, high = ends[0], ends[1]
        return math.inf if low is None or high is None else high - low

    def describe(self, output: bytes) -> Fields:
        return {name: read_f64_le(output, 8 * index) for index, name in enumerate(self.needs)}

    def signals(self, output: bytes) -> tuple[float, int]:
        low, high, _ = self.band(output)
        return (low + high) / 2, -1


class Residual(Interval):
    """|label - prediction| (Papadopoulos et al. 2002)."""

    name: ClassVar[str] = "residual"
    rank: ClassVar[int] = 22
    needs: ClassVar[tuple[str, ...]] = ("prediction",)

    def band(self, output: bytes) -> tuple[float, float, float]:
        point = read_f64_le(output, 0)
        return point, point, 1.0


class Scaled(Interval):
    """The residual in units of the model's own `sigma`, so that intervals are wide where the model is unsure."""

    name: ClassVar[str] = "scaled"
    rank: ClassVar[int] = 21
    needs: ClassVar[tuple[str, ...]] = ("prediction", "sigma")

    def read(self, id: str, fields: Fields) -> bytes:
        output = self.pack(fields, self.needs)
        if (sigma := read_f64_le(output, 8)) < 1 / limits.MAGNITUDE:
            raise Rejected(Reason.BAD_OUTPUT, f"sigma must be more than 0, not {sigma}")
        return output

    def band(self, output: bytes) -> tuple[float, float, float]:
        point = read_f64_le(output, 0)
        return point, point, read_f64_le(output, 8)


class Cqr(Interval):
    """Conformalised quantile regression (Romano, Patterson and Candes 2019). Quantiles that cross are swapped."""

    name: ClassVar[str] = "cqr"
    rank: ClassVar[int] = 20
    needs: ClassVar[tuple[str, ...]] = ("lower", "upper")

    def read(self, id: str, fields: Fields) -> bytes:
        both = (self.below and self.above) or self.suits(fields)
        return self.pack(fields, self.needs if both else (self.config.side, self.config.side))

    def band(self, output: bytes) -> tuple[float, float, float]:
        lower, upper = read_f64_le(output, 0), read_f64_le(output, 8)
        return min(lower, upper), max(lower, upper), 1.0

    def crossed(self, output: bytes) -> bool:
        return read_f64_le(output, 0) > read_f64_le(output, 8)

"""What every score provides."""

import math
from typing import Any, ClassVar

from mypy_extensions import mypyc_attr

from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected
from qhat_core.events import Fields


@mypyc_attr(allow_interpreted_subclasses=True)
class Score:
    """How badly a label fits a model's output, and the region of all labels that fit well enough.

    An output is held as bytes, which is also how it waits for its label. The region and the score are both
    computed from those bytes, so they cannot disagree.
    """

    name: ClassVar[str] = ""  # as the `score` setting gives it
    rank: ClassVar[int] = 100  # with no setting, a model gets the lowest that suits its first event
    needs: ClassVar[tuple[str, ...]] = ()  # the fields of an event that it reads
    settings: ClassVar[tuple[str, ...]] = ()  # those that change its value
    region_name: ClassVar[str] = ""  # the field of an answer that holds the region
    signal_name: ClassVar[str] = "signal"  # what the number of `signals` is, in an alarm's message
    discrete: ClassVar[bool] = False  # whether a region's size is a count

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        self.config = config
        self.classes = classes
        self.field = self.region_name
        self.ceiling = math.inf  # a score above it is that of a label which no region holds

    @classmethod
    def suits(cls, fields: Fields) -> bool:
        return all(fields.get(field) is not None for field in cls.needs)

    def read(self, id: str, fields: Fields) -> bytes:
        """Validate and pack the model's output. Raises `Rejected`."""
        raise NotImplementedError

    def truth(self, output: bytes, label: Any) -> Any:
        """Validate a label, or raise `Rejected`. None stands for a class that the model never offered."""
        raise NotImplementedError

    def score(self, output: bytes, truth: Any) -> float:
        """Finite, and larger for a worse fit."""
        raise NotImplementedError

    def region(self, output: bytes, qhat: float) -> Any:
        """The labels whose score is at most `qhat`, ready for JSON. `qhat` is infinite while warming up."""
        raise NotImplementedError

    def covers(self, output: bytes, truth: Any, score: float, qhat: float) -> bool:
        """Whether the region, as printed, holds a truth of this score."""
        return score <= qhat and score <= self.ceiling

    def size(self, output: bytes, region: Any) -> float:
        """A count or a width that grows with qhat: 0 when empty, infinite when unbounded."""
        return float(len(region))

    def signals(self, output: bytes) -> tuple[float, int]:
        """What to watch for drift before any label: a number, and the predicted class, or -1 if there is none."""
        raise NotImplementedError

    def describe(self, output: bytes) -> Fields:
        """The output as fields again, for the record of an outcome."""
        return {}

    def crossed(self, output: bytes) -> bool:
        """Whether the output's quantiles came in the wrong order."""
        return False

    def rounded_up(self, output: bytes, truth: Any, score: float) -> float:
        """The first score from `score` up whose region holds the truth.

        Round-off can leave a label just outside the printed region of its own score, and ties would then be lost.
        """
        while not self.covers(output, truth, score, score):
            score = math.nextafter(score, math.inf)
        return score

    def take(self, fields: Fields, field: str) -> Any:
        if field not in fields:
            raise Rejected(Reason.BAD_OUTPUT, f"the event has no {field}, which this model's score, {self.name}, needs")
        return fields[field]

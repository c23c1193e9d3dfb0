"""Whether some kinds of answer get labels far less often than others."""

from typing import Any, ClassVar, Final

from librt.vecs import vec
from mypy_extensions import i64

from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome, Served
from qhat_core.errors import show
from qhat_core.join.rows import IssuedAnswer
from qhat_core.observers.base import Observer
from qhat_core.scores.base import Score
from qhat_core.scores.vectors import zeros

_CLASSES: Final = 8  # the first of a model's, which are told apart
_KINDS: Final = 2 + _CLASSES  # automated or not; and by predicted class, or by below and above the usual prediction
_STEP: Final = 64  # predictions between two marks, at least
_MEMORY: Final = 16384.0  # predictions


class Selection(Observer):
    """A prediction counts once a label has come for a later one, so that a mere delay is no selection."""

    name: ClassVar[str] = "selective_labels"

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._score, self._middle = score, 0.0
        self._labelled, self._due = zeros(_KINDS), zeros(_KINDS)
        self._marked, self._newer = zeros(_KINDS), zeros(_KINDS)  # predictions up to the mark, and since
        self._mark = self._turn = 0

    def _count(self, counts: vec[float], issued: IssuedAnswer, signal: float, top: i64) -> None:
        counts[1 if issued.automated else 0] += 1
        if top < _CLASSES:
            counts[2 + (top if top >= 0 else 1 if signal > self._middle else 0)] += 1

    def answered(self, served: Served) -> None:
        self._turn = served.issued.turn
        if self._turn < _STEP:
            self._middle += (served.signal - self._middle) / (self._turn + 1)
        self._count(self._newer, served.issued, served.signal, served.top)

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        self._count(self._labelled, outcome.issued, outcome.signal, outcome.top)
        if outcome.issued.turn >= self._mark and self._turn >= self._mark + _STEP:
            kept = _MEMORY / (_MEMORY + self._marked[0] + self._marked[1])
            for kind in range(_KINDS):
                self._due[kind] = kept * self._due[kind] + self._marked[kind]
                self._labelled[kind] *= kept
            self._marked, self._newer, self._mark = self._newer, zeros(_KINDS), self._turn

    def _describe(self, kind: int) -> str:
        if kind < 2:
            return "automated answers" if kind else "answers that go to review"
        if self._score.classes.names:
            return f"predictions of class {show(self._score.classes.names[kind - 2])}"
        return f"outputs with a {self._score.signal_name} {'above' if kind > 2 else 'up to'} {self._middle:.3g}"

    def findings(self) -> dict[str, str]:
        """The rarely labelled kind is given the benefit of chance, and the other is set against all its predictions."""
        for low, high in ((0, 2), (2, _KINDS)):
            kinds = [
                kind for kind in range(low, high) if self._due[kind] >= max(100.0, (self._due[0] + self._due[1]) / 20)
            ]
            rates = {k: self._labelled[k] / (self._due[k] + self._marked[k] + self._newer[k]) for k in kinds}
            most = max(rates.values(), default=0.0)
            for kind in kinds:
                if 3 * (self._labelled[kind] + 3 * self._labelled[kind] ** 0.5 + 5) < most * self._due[kind]:
                    other = max(rates, key=rates.__getitem__)
                    return {
                        self.name: f"Labels come for {rates[kind]:.0%} of {self._describe(kind)}, but for {most:.0%} "
                        f"of {self._describe(other)}, so the measured coverage is not that of all answers. Go by "
                        "estimated_coverage, and label a random sample of the rest."
                    }
        return {}

    def dump(self) -> dict[str, Any]:
        counts = [list(each) for each in (self._labelled, self._due, self._marked, self._newer)]
        return {"counts": counts, "turns": [self._mark, self._turn], "middle": self._middle}

    def load(self, part: dict[str, Any]) -> None:
        self._labelled, self._due = vec[float](part["counts"][0]), vec[float](part["counts"][1])
        self._marked, self._newer = vec[float](part["counts"][2]), vec[float](part["counts"][3])
        (self._mark, self._turn), self._middle = part["turns"], part["middle"]

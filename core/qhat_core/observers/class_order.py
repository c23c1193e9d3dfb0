"""Whether a classifier's outputs seem to be named in the wrong order."""

from collections.abc import Sequence
from typing import Any, ClassVar, Final

import numpy as np
from librt.vecs import append, vec
from mypy_extensions import i32

from qhat_core.calibrators.base import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome
from qhat_core.observers.base import Observer
from qhat_core.scores.base import Score

_PAIRS: Final = 4096  # at most, between two looks
_CLASSES: Final = 2000  # past which the search would take too long


def permuted_classes(classes: Sequence[str], judged: Any) -> str | None:
    """Advice when renaming the classes would make the model far more accurate, given (true, predicted) classes."""
    judged = np.random.default_rng(0).permutation(judged)
    if len(judged) < 2 or len(classes) > _CLASSES:
        return None
    # The best of all orders gains something by chance, so it is picked on half of the labels and tried on the rest.
    confusion, (true, predicted) = np.eye(len(classes)) / 1000, judged[1::2].T
    np.add.at(confusion, tuple(judged[::2].T), 1)  # the diagonal leaves a class as it is, among equals
    if (most := confusion.max(axis=0).sum()) - confusion.trace() < max(
        len(true) / 10, 2 * (most + confusion.trace()) ** 0.5
    ):
        return None
    from scipy.optimize import linear_sum_assignment  # which is slow to load

    mended = linear_sum_assignment(confusion.T, maximize=True)[1]
    as_is, at_best = int((true == predicted).sum()), int((true == mended[predicted]).sum())
    if at_best - as_is <= max(len(true) / 10, 3 * (at_best + as_is) ** 0.5):
        return None
    order = ",".join([classes[index] for index in mended[:50].tolist()]) + ",..." * (len(classes) > 50)
    return (
        f"The class order looks permuted: accuracy is {as_is / len(true):.0%} as it is, "
        f"and {at_best / len(true):.0%} if the outputs now called {','.join(classes[:50])} are {order}. "
        "Set classes in that order, or use rename_labels."
    )


class ClassOrder(Observer):
    """It looks as the labels grow by a quarter, and then at each fresh 4,096."""

    name: ClassVar[str] = "class_order"

    def __init__(self, config: ModelConfig, score: Score) -> None:
        super().__init__(config, score)
        self._classes, self._pairs, self._due = score.classes, vec[i32](), 16
        self._advice: str | None = None

    def judged(self, outcome: Outcome, calibrator: Calibrator) -> None:
        if outcome.class_name is None:
            return
        self._pairs = append(append(self._pairs, outcome.truth), outcome.top)
        if len(self._pairs) >= 2 * self._due:
            self._advice = permuted_classes(self._classes.names, np.array(self._pairs).reshape(-1, 2))
            self._pairs = vec[i32]() if self._due == _PAIRS else self._pairs
            self._due = min(self._due + self._due // 4, _PAIRS)

    def findings(self) -> dict[str, str]:
        return {self.name: self._advice} if self._advice else {}

    def dump(self) -> dict[str, Any]:
        return {"pairs": np.asarray(self._pairs, "<u2").tobytes(), "due": self._due, "advice": self._advice}

    def load(self, part: dict[str, Any]) -> None:
        self._pairs = vec[i32](np.frombuffer(part["pairs"], "<u2").astype(np.int32))
        self._due, self._advice = part["due"], part["advice"]

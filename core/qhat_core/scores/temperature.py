"""Temperature scaling (Guo et al. 2017), fitted without keeping the events."""

from typing import Any, Final

import numpy as np
from librt.vecs import vec

from qhat_core.scores.vectors import logarithms

LABELS: Final = 500  # to fit on; one number needs no more
_POWERS: Final = np.linspace(-4, 4, 65)  # of 2: the temperatures tried
_WORST: Final = 20.0  # the most loss from one label, so that a probability rounded to 0 cannot decide the fit


class Tuning:
    def __init__(self, stored: dict[str, Any] | None = None) -> None:
        self.losses: Any = np.array(stored["losses"]) if stored else np.zeros(len(_POWERS))  # negative log likelihoods
        self.labels: int = stored["labels"] if stored else 0
        self.fitted: float | None = stored["fitted"] if stored else None

    def dump(self) -> dict[str, Any]:
        return {"losses": self.losses.tolist(), "labels": self.labels, "fitted": self.fitted}

    def add(self, probs: vec[float], place: int) -> None:
        logs = logarithms(probs)
        scaled = np.outer(2.0**-_POWERS, logs - logs.max())
        self.losses += np.minimum(np.log(np.exp(scaled).sum(axis=1)) - scaled[:, place], _WORST)
        self.labels += 1

    def fit(self) -> None:
        """The best temperature, to within 5%. Among equals, the one nearest 1."""
        self.fitted = float(2.0 ** _POWERS[np.argmin(self.losses + 1e-9 * np.abs(_POWERS))])

"""Temperature scaling (Guo et al. 2017), fitted without keeping the events."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from qhat_core.scores.vectors import logarithms

LABELS = 500  # to fit on; one number needs no more
_POWERS = np.linspace(-4, 4, 65)  # of 2: the temperatures tried
_WORST = 20.0  # the most loss from one label, so that a probability rounded to 0 cannot decide the fit


class Tuning(Struct):
    losses: list[float] = field(default_factory=lambda: [0.0] * len(_POWERS))  # negative log likelihoods
    labels: int = 0
    fitted: float | None = None

    def add(self, probs: Sequence[float], place: int) -> None:
        logs = logarithms(probs)
        scaled = np.outer(2.0**-_POWERS, logs - logs.max())
        losses = np.log(np.exp(scaled).sum(axis=1)) - scaled[:, place]
        self.losses = (self.losses + np.minimum(losses, _WORST)).tolist()
        self.labels += 1

    def fit(self) -> float:
        """The best temperature, to within 5%. Among equals, the one nearest 1."""
        self.fitted = float(2.0 ** _POWERS[np.argmin(self.losses + 1e-9 * np.abs(_POWERS))])
        return self.fitted

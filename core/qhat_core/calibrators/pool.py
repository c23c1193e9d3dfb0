"""Windows of several lengths, pooled by how well each has been forecasting at the present staleness."""

import math

import numpy as np
from numpy.typing import NDArray

from qhat_core.window import Window

Array = NDArray[np.float64]

STEPS = 10  # a curve has this many miss rates on each side of alpha, from 0 to twice alpha
GROWTH = 4  # from one window to the next, and from one horizon to the next
HORIZONS = 5
SHARPNESS = 15.0  # a window whose loss is 5% above the best gets half the weight
# At equal loss a window's weight grows as a power of its length. On a still stream the best power would be 1.
TILT_DRIFTING, TILT_STILL = 0.1, 0.8
SWING, SWING_MEMORY = 8, 512  # blocks over which excess misses are summed, and over which that sum's variance is taken
MEMORY = 32  # blocks of loss to remember: about 50 misses, or four horizons if that is more

_MASS = np.array([0.5] + [1.0] * 2 * STEPS)  # the share of the scale that each point of a curve stands for
_MARKS = np.arange(2 * STEPS + 1) + 0.05
_PERIODS = GROWTH ** np.arange(HORIZONS)
_DECAY = (1 - 1 / (MEMORY + 4 * _PERIODS))[:, None]


class Pool:
    """Each window is a curve of thresholds by miss rate. The pooled curve is that of the windows' mixture.

    A mixture widens when its windows disagree, which an average of thresholds would not.

    The weights come from a running backtest: each new block of scores is set against the threshold that every
    window gave about 1, 4, 16, 64 and 256 blocks earlier. Just after a burst of labels, short windows may be
    best; as the burst grows stale, long ones take over.
    """

    def __init__(self, alpha: float, shortest: int, longest: int) -> None:
        self.alpha = alpha
        self.block = max(1, shortest // 2)
        self.lengths = [n for power in range(12) if (n := shortest * GROWTH**power) < longest] + [longest]
        self._levels = 1 - alpha - min(alpha, 1 - alpha) * np.linspace(-1, 1, 2 * STEPS + 1)
        self.blocks = 0
        self.swing = 0.0  # the longest window's recent excess of misses, in standard deviations of a block
        self.variance = 2.0  # of the swing, as a multiple of what chance alone gives
        self.unrest = 1.0  # 0 on a stream that is still, and 1 on one that clearly drifts
        self.curves: Array = np.zeros((len(self.lengths), 2 * STEPS + 1))
        self.losses: Array = np.zeros((HORIZONS, len(self.lengths)))
        self.past: Array = np.zeros((2, HORIZONS, len(self.lengths)))  # two stages of a delay line per horizon
        self._turns = np.empty(0, np.int64)
        self._recent: Array = np.empty(0)  # the scores for all but the longest window, in order of prediction
        self._pooled: dict[int, list[float]] = {}

    def remember(self, scores: Array, turns: NDArray[np.int64]) -> None:
        """Keep scores in order of prediction, so that a straggler or a sorted burst does not pass for news."""
        if len(self.lengths) > 1:
            joint = self._turns[-1:].tolist() + turns.tolist()
            turns, scores = np.concatenate((self._turns, turns)), np.concatenate((self._recent, scores))
            if joint != sorted(joint):
                order = turns.argsort(kind="stable")
                turns, scores = turns[order], scores[order]
            self._turns, self._recent = turns[-self.lengths[-2] :], scores[-self.lengths[-2] :]

    def update(self, scores: Array, turns: NDArray[np.int64], window: Window) -> None:
        """Take a block of scores, which `window` already holds."""
        if self.blocks:
            # Beyond every threshold, a score's size tells no window from another: an outlier must not drown the rest.
            ceiling = max(self.past[1].max(), self.curves[-1, 1])
            gaps = np.minimum(scores, ceiling) - self.past[1][:, :, None]
            self.losses = self.losses * _DECAY + (np.maximum(gaps, 0.0) - self.alpha * gaps).sum(axis=2)
            self._measure_unrest(scores)
        self.remember(scores, turns)
        self.redraw(window, everything=not self.blocks)
        for horizon in range(HORIZONS):
            if self.blocks % GROWTH**horizon:
                break
            self.past[1, horizon] = self.past[0, horizon] if horizon and self.blocks else self.curves[:, STEPS]
            self.past[0, horizon] = self.curves[:, STEPS]
        self.blocks += 1

    def _measure_unrest(self, scores: Array) -> None:
        """Under drift, the misses of the longest window come in runs."""
        expected, keep = self.alpha * len(scores), 1 - 1 / SWING
        excess = int(np.count_nonzero(scores > self.curves[-1, STEPS])) - expected
        self.swing = keep * self.swing + excess / math.sqrt(expected * (1 - self.alpha))
        self.variance += (self.swing**2 * (1 - keep**2) - self.variance) / min(SWING_MEMORY, self.blocks + SWING)
        self.unrest = min(max(self.variance - 1, 0.0), 1.0)

    def redraw(self, window: Window, everything: bool) -> None:
        """Draw a window's curve anew once a sixteenth of it has changed. One that is not yet full uses all scores."""
        whole = None
        for index, length in enumerate(self.lengths):
            if everything or not self.blocks % max(1, min(length, len(window)) // (16 * self.block)):
                if length <= min(len(self._recent), len(window)):
                    self.curves[index] = self._curve(self._recent[-length:])
                else:
                    whole = self._curve(np.fromiter(window.scores, float, len(window))) if whole is None else whole
                    self.curves[index] = whole
        self._pooled.clear()

    def _curve(self, scores: Array) -> Array:
        """The conformal quantiles, interpolated so that a short window is not biased, and capped at its maximum."""
        return np.interp(self._levels * (len(scores) + 1) - 1, np.arange(len(scores)), np.sort(scores))

    def pooled(self, stale: int) -> list[float]:
        """Thresholds by miss rate, when the newest labelled prediction is `stale` predictions old."""
        horizon = 0 if stale < self.block else min(HORIZONS - 1, (stale // self.block).bit_length() // 2)
        curve = self._pooled.get(horizon)
        if curve is None:
            losses, tilt = self.losses[horizon].tolist(), TILT_STILL + (TILT_DRIFTING - TILT_STILL) * self.unrest
            least = min(losses) + 1e-300
            weights = [
                n**tilt * math.exp(SHARPNESS * (1 - loss / least)) for n, loss in zip(self.lengths, losses, strict=True)
            ]
            points = self.curves.ravel()
            order = (-points).argsort(kind="stable")
            mass = (np.array(weights)[:, None] * _MASS).ravel()[order].cumsum()
            curve = self._pooled[horizon] = points[order[mass.searchsorted(_MARKS * sum(weights))]].tolist()
        return curve

"""Windows of several lengths, pooled by how well each has been forecasting at the present staleness."""

import math
from typing import Any, Final

import numpy as np
from librt.vecs import append, vec
from mypy_extensions import i64

from qhat_core.calibrators.recent import Recent
from qhat_core.calibrators.window import Window

STEPS: Final = 10  # a curve has this many miss rates on each side of alpha, from 0 to twice alpha
POINTS: Final = 2 * STEPS + 1
GROWTH: Final = 4  # from one window to the next, and from one lag to the next
LAGS: Final = 5
SHARPNESS: Final = 15.0  # a window whose loss is 5% above the best gets half the weight
# At equal loss a window's weight grows as a power of its length. On a still stream the best power would be 1.
TILT_DRIFTING: Final = 0.1
TILT_STILL: Final = 0.8
SWING: Final = 8  # blocks over which excess misses are summed
SWING_MEMORY: Final = 512  # and over which that sum's variance is taken
STALE: Final = 1024  # a curve is drawn anew before corrections can have changed one in so many of its scores
MEMORY: Final = 32  # blocks of loss to remember: about 50 misses, or four lags if that is more


def _span(lag: i64) -> i64:
    """In blocks: GROWTH to the power of the lag."""
    return 1 << 2 * lag


class Pool:
    """Each window is a curve of thresholds by miss rate. The pooled curve is that of the windows' mixture.

    A mixture widens when its windows disagree, which an average of thresholds would not.

    The weights come from a running backtest: each new block of scores is set against the threshold that every
    window gave about 1, 4, 16, 64 and 256 blocks earlier. Just after a burst of labels, short windows may be
    best; as the burst grows stale, long ones take over.
    """

    def __init__(self, alpha: float, shortest: int, longest: int) -> None:
        self.alpha = alpha
        self.reach = min(alpha, 1 - alpha)  # of a curve's miss rates, on each side of alpha
        self.block = max(1, shortest // 2)
        self.lengths: list[int] = [n for n in [shortest * GROWTH**power for power in range(12)] if n < longest] + [
            longest
        ]
        self.blocks = 0
        self.corrections = 0
        self.swing = 0.0  # the longest window's recent excess of misses, in standard deviations of a block
        self.variance = 2.0  # of the swing, as a multiple of what chance alone gives
        self.drift_level = 1.0  # 0 on a stream that is still, and 1 on one that clearly drifts
        self.recent = Recent(self.lengths[:-1])
        self._windows = len(self.lengths)
        # These are made with the first block, as most strata of a model with many never have one.
        self._curves = vec[float]()  # by window and step
        self._losses = vec[float]()  # by lag and window
        self._past = vec[float]()  # two stages of a delay line, each by lag and window
        self._pooled: list[vec[float]] = []

    def dump(self) -> dict[str, Any]:
        arrays = {"curves": list(self._curves), "losses": list(self._losses), "past": list(self._past)}
        return {
            "blocks": self.blocks,
            "corrections": self.corrections,
            "swing": self.swing,
            "variance": self.variance,
            "unrest": self.drift_level,
            **arrays,
        }

    def load(self, part: dict[str, Any]) -> None:
        self.blocks, self.swing, self.variance, self.drift_level = (
            part["blocks"],
            part["swing"],
            part["variance"],
            part["unrest"],
        )
        self.corrections = part.get("corrections", 0)
        self._pooled = [vec[float]()] * LAGS
        self._curves, self._losses, self._past = (
            vec[float](part["curves"]),
            vec[float](part["losses"]),
            vec[float](part["past"]),
        )

    def update(self, window: Window, start: int) -> None:
        """Take the window's scores from index `start` on, as one block."""
        if self.blocks:
            block = vec[float]([window.score(index) for index in range(start, window.length)])
            self._backtest(block)
            self._measure_drift(block)
        else:
            self._curves, self._losses = (
                vec[float]([0.0] * (self._windows * POINTS)),
                vec[float]([0.0] * (LAGS * self._windows)),
            )
            self._past = vec[float]([0.0] * (2 * LAGS * self._windows))
        for index in range(start, window.length):
            self.recent.add(window.score(index), window.turn(index))
        self.redraw(window, everything=not self.blocks)
        for lag in range(LAGS):
            if self.blocks % _span(lag):
                break
            for each in range(self._windows):
                now, place = self._curves[each * POINTS + STEPS], lag * self._windows + each
                self._past[len(self._losses) + place] = self._past[place] if lag and self.blocks else now
                self._past[place] = now
        self.blocks += 1

    def _backtest(self, block: vec[float]) -> None:
        # Beyond every threshold, a score's size tells no window from another: an outlier must not drown the rest.
        losses, alpha, thresholds = self._losses, self.alpha, self._past[len(self._losses) :]
        ceiling = self._curves[(self._windows - 1) * POINTS + 1]
        for threshold in thresholds:
            ceiling = max(ceiling, threshold)
        for place in range(len(losses)):
            threshold, loss = thresholds[place], 0.0
            for score in block:
                gap = min(score, ceiling) - threshold
                loss += max(gap, 0.0) - alpha * gap
            losses[place] = losses[place] * (1 - 1 / float(MEMORY + 4 * _span(place // self._windows))) + loss

    def _measure_drift(self, block: vec[float]) -> None:
        """Under drift, the misses of the longest window come in runs."""
        expected, keep, misses = self.alpha * float(len(block)), 1 - 1 / SWING, 0.0
        for score in block:
            misses += 1.0 if score > self._curves[(self._windows - 1) * POINTS + STEPS] else 0.0
        self.swing = keep * self.swing + (misses - expected) / math.sqrt(expected * (1 - self.alpha))
        variance = self.swing * self.swing * (1 - keep * keep)
        self.variance += (variance - self.variance) / min(SWING_MEMORY, self.blocks + SWING)
        self.drift_level = min(max(self.variance - 1, 0.0), 1.0)

    def redraw(self, window: Window, everything: bool) -> None:
        """Draw a window's curve anew once a sixteenth of it has changed. One that is not yet full uses all scores."""
        self._redraw(window, 0 if everything else self.blocks, 16 * self.block)

    def revise(self, window: Window, turn: int, score: float) -> None:
        """Follow a correction that the window has taken. NaN forgets the turn's score."""
        self.recent.revise(turn, score)
        self.corrections += 1
        if window.length:
            self._redraw(window, self.corrections, STALE)

    def _redraw(self, window: Window, changes: int, scores: int) -> None:
        """Draw the curves that are due. One lasts for a change for every so many of its `scores`."""
        if not len(self._curves):
            return
        whole = vec[float]()
        for each, length in enumerate(self.lengths):
            if not changes % max(1, min(length, window.length) // scores):
                if each < self._windows - 1 and length <= min(self.recent.held, window.length):
                    self._draw(each, self.recent.ordered(length))
                else:
                    whole = whole if len(whole) else vec[float](np.sort(window.scores()))
                    self._draw(each, whole)
        self._pooled = [vec[float]()] * LAGS

    def _draw(self, each: i64, ordered: vec[float]) -> None:
        """The conformal quantiles, interpolated so that a short window is not biased, and capped at its maximum."""
        last = len(ordered) - 1
        for step in range(POINTS):
            level = 1 - self.alpha - self.reach * (float(step) * (1 / STEPS) - 1)
            place = min(max(level * float(last + 2) - 1, 0.0), float(last))
            low = i64(place)
            self._curves[each * POINTS + step] = ordered[low] + (place - float(low)) * (
                ordered[min(low + 1, last)] - ordered[low]
            )

    def threshold(self, stale: int, trim: float) -> float:
        """For a miss rate of alpha + `trim`, when the newest labelled prediction is `stale` ticks old."""
        lag = 0
        while lag < LAGS - 1 and stale >= 2 * self.block * _span(lag):
            lag += 1
        if not len(curve := self._pooled[lag]):
            curve = self._pooled[lag] = self._mix(lag)
        place = min(max(STEPS + STEPS * trim / self.reach, 0.0), 2.0 * STEPS)
        step = i64(place)
        return curve[step] + (place - float(step)) * (curve[min(step + 1, 2 * STEPS)] - curve[step])

    def _mix(self, lag: int) -> vec[float]:
        """Merge the curves from the top down. A point carries its window's weight, halved at the curve's top."""
        losses = self._losses[lag * self._windows : (lag + 1) * self._windows]
        tilt, least, total, mass = TILT_STILL + (TILT_DRIFTING - TILT_STILL) * self.drift_level, losses[0], 0.0, 0.0
        for loss in losses:
            least = min(least, loss)
        weights, steps, curve = vec[float](), vec[i64]([0] * len(losses)), vec[float](capacity=POINTS)
        for each in range(len(losses)):
            merit = math.exp(SHARPNESS * (1 - losses[each] / (least + 1e-300)))
            weights = append(weights, math.pow(float(self.lengths[each]), tilt) * merit)
            total += weights[each]
        while len(curve) < POINTS:
            top, highest = i64(-1), 0.0
            for each in range(len(losses)):
                if steps[each] < POINTS and (top < 0 or self._curves[each * POINTS + steps[each]] > highest):
                    top, highest = each, self._curves[each * POINTS + steps[each]]
            mass += weights[top] if steps[top] else weights[top] / 2
            steps[top] += 1
            if mass >= (float(len(curve)) + 0.05) * total:
                curve = append(curve, highest)
        return curve

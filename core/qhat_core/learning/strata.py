"""Calibrating on labels that may not be a fair sample of the predictions (post-stratification)."""

import math
from typing import Any, Final

import numpy as np
from librt.vecs import vec
from mypy_extensions import i64

from qhat_core.calibrators.window import UNDATED, Window
from qhat_core.config import ModelConfig
from qhat_core.learning.cells import BINS
from qhat_core.scores.vectors import zeros
from qhat_core.state.parts import Saver, Stored

STRATA: Final = 2 * BINS  # each bin of outputs, answered with one class or otherwise
_TURNS: Final = 1 << 22
_STEPS: Final = 8  # of the curve of thresholds, below alpha
_REACH: Final = 0.8  # how far feedback may lower the miss rate, as a share of alpha
_UP: Final = 3  # times as far, it may raise it
_GAIN: Final = 0.02  # and how far one miss does
_PROPORTION: Final = 0.12  # how much of the recent coverage error is corrected at once
_RECENT: Final = 30.0  # labels behind that, besides the delay
_LOOP_GAIN: Final = 0.1  # gain times delay, well short of the 1/e at which an integrator overshoots
_CHANCE: Final = 0.25  # a trim that a still stream seldom passes
_DOUBT: Final = 50.0  # with four points of coverage more than that, the windows remember a thirteenth as much
_UNFAIR: Final = 0.15  # the share of labels that would have to be in other strata, beyond chance


class Strata:
    """A window of scores for each stratum. Each counts by its share of the *predictions*, which needs no labels.

    So a stratum that gets few labels, or no more, keeps its weight and its old scores.
    """

    def __init__(self, config: ModelConfig, sets: bool) -> None:
        self._sets = sets
        self._config, self._alpha, self._capacity = config, config.alpha, float(config.capacity)
        self._windows = [Window(max(16, config.capacity // BINS)) for _ in range(STRATA)]
        self._predicted, self._labelled, self._covered = zeros(STRATA), zeros(STRATA), zeros(STRATA)
        self.curve = vec[float]()  # thresholds by miss rate, from low to high; empty while scores are too few
        self.levels: list[float] = []  # the thresholds of the further levels
        self.selective = False  # whether labels are clearly no fair sample
        self._scores = self._predictions = self._held = 0  # since the last draw, and at it
        self._added = 0
        self._delay = self._trim = self._recent = 0.0

    def threshold(self) -> float:
        if not len(curve := self.curve):
            return math.inf
        place = _STEPS + _STEPS * min(max(self._trim + _PROPORTION * self._recent, -1.0), float(_UP))
        step = min(i64(place), len(curve) - 2)
        return curve[step] + (place - float(step)) * (curve[step + 1] - curve[step])

    def predicted(self, stratum: i64) -> None:
        self._predicted[stratum] += 1
        self._predictions += 1

    def judged(self, stratum: i64, covered: bool) -> None:
        """Of an answer that was counted as `predicted`."""
        self._labelled[stratum] += 1
        self._covered[stratum] += 1.0 if covered else 0.0

    def steer(self, covered: bool, delay: int) -> None:
        """The misses of a selective sample say nothing of the whole, so they steer nothing."""
        self._delay += (float(delay) - self._delay) / (100 + 2 * self._delay)
        reach = min(self._alpha, 1 - self._alpha)
        gain = min(_GAIN, _LOOP_GAIN / reach / (self._delay + 1)) / _REACH
        error = self._alpha - (0.0 if covered else 1.0)
        self._trim = 0.0 if self.selective else min(max(self._trim + gain * error, -1.0), float(_UP))
        self._recent = (
            0.0 if self.selective else self._recent + (error / reach - self._recent) / (_RECENT + self._delay)
        )

    def add(self, stratum: i64, score: float, time: float, turn: int) -> None:
        """A score is tagged with its own count, for its age, and with the last bits of its turn, for a correction."""
        self._windows[stratum].add(score, time, self._added * _TURNS + turn % _TURNS)
        self._added += 1
        self._scores += 1

    def revise(self, stratum: int | None, turn: int, score: float, hits: int) -> None:
        """Of a corrected label, whose stratum may not be known. `hits` is how many more labels are now covered."""
        if stratum is not None:
            self._covered[stratum] = min(max(self._covered[stratum] + float(hits), 0.0), self._labelled[stratum])
        for window in self._windows if stratum is None else [self._windows[stratum]]:
            self._scores += bool(window.length) and window.revise(turn, score, _TURNS - 1)

    def _memory(self) -> float:
        """The misses of a change would keep answers wide long after it. So scores fade if feedback finds them high.

        For sets they also fade when found low. For intervals that would chase outliers, whose width has no bound.
        """
        doubt = max((abs(self._trim + self._recent / 4) if self._sets else self._trim) - _CHANCE, 0.0)
        return self._capacity / (0.25 + _DOUBT * doubt * doubt)

    def refresh(self, now: float) -> None:
        """After learning, draw the curve anew if a sixth of the scores that count is new, or the shares have moved."""
        if 6 * self._scores > min(float(self._held), 2 * self._memory()) + 64 or (
            self._held and self._predictions > 64 + self._held // 2
        ):
            self.draw(now)

    def draw(self, now: float) -> None:
        predicted, labelled = np.asarray(self._predicted), np.asarray(self._labelled)
        if age := self._config.window_age:
            for window in self._windows:
                window.drop_before(now - age)
        lengths = np.array([window.length for window in self._windows])
        shares = predicted + 1e-9 * lengths
        shares = (shares + np.where(lengths, 0, shares).reshape(2, -1)[::-1].ravel()) * (lengths > 0)  # or its twin's
        before = self.threshold()
        self.curve, self.levels, self._held = vec[float](), [], int(lengths.sum())
        if self._held:
            self._read(shares[lengths > 0] / shares.sum(), lengths[lengths > 0])
        while abs(self._trim) > _CHANCE and (before - self.threshold()) * self._trim > 0 and len(self.curve):
            self._trim *= 0.9  # the windows have caught up with what feedback was making up for
        if (labels := labelled.sum()) and predicted.any():
            apart = np.abs(predicted / predicted.sum() - labelled / labels).sum() / 2
            self.selective = bool(apart > _UNFAIR + math.sqrt(STRATA / labels) / 2)
        kept = math.exp(-self._predictions / max(self._capacity, 8 * self._delay))
        self._predicted, self._labelled = _scaled(self._predicted, kept), _scaled(self._labelled, kept)
        self._covered, self._scores, self._predictions = _scaled(self._covered, kept), 0, 0

    def _read(self, shares: Any, lengths: Any) -> None:
        """Weighted quantiles, with the new event's own weight at infinity (Tibshirani et al. 2019)."""
        windows = [window for window in self._windows if window.length]
        scores, turns = (
            np.concatenate([each.scores() for each in windows]),
            np.concatenate([each.turns() for each in windows]) // _TURNS,
        )
        ends = np.cumsum(lengths)
        weights = np.exp((turns - np.repeat(turns[ends - 1], lengths)) / self._memory())
        weights *= np.repeat(shares / np.add.reduceat(weights, ends - lengths), lengths)
        order, own = np.argsort(scores), float((weights * weights).sum())
        ordered, mass = np.append(scores[order], math.inf), np.cumsum(weights[order])
        rates = self._alpha + min(self._alpha, 1 - self._alpha) * _REACH * np.linspace(-1, _UP, (1 + _UP) * _STEPS + 1)
        levels = np.append(1 - rates, [float(level) for level in self._config.levels])
        found = ordered[np.searchsorted(mass, levels * (1 + own) - 1e-9)]
        if found[_STEPS] != math.inf:
            self.curve, self.levels = (
                vec[float](np.minimum(found[: len(rates)], ordered[-2])),
                found[len(rates) :].tolist(),
            )

    def estimated_coverage(self) -> float | None:
        """Each stratum's coverage, by its share of the predictions. Its window stands in for the labels it lacks."""
        threshold, total, covered = self.threshold(), 0.0, 0.0
        for stratum in range(STRATA):
            window = (
                self._windows[stratum] if self._windows[stratum].length else self._windows[(stratum + BINS) % STRATA]
            )
            if self._labelled[stratum] >= 1:
                covered += self._predicted[stratum] * self._covered[stratum] / self._labelled[stratum]
            elif window.length:
                covered += self._predicted[stratum] * float(np.mean(window.scores() <= threshold))
            else:
                continue
            total += self._predicted[stratum]
        return covered / total if total else None

    def save(self, saver: Saver, brief: bool) -> None:
        sums = [list(self._predicted), list(self._labelled), list(self._covered)]
        counts = [
            self._added,
            self._scores,
            self._predictions,
            self._held,
            self._delay,
            self._trim,
            self._recent,
            self.selective,
        ]
        windows = [[window.added, window.length] for window in self._windows if not brief]
        saver.put("strata", "", [*sums, counts, windows, list(self.curve), self.levels, self._config.levels])
        for stratum, window in enumerate(self._windows):
            if window.length and not brief:
                window.save(saver, f"learned {stratum}")

    def load(self, stored: Stored) -> None:
        predicted, labelled, covered, counts, windows, curve, self.levels, asked = stored.get("strata")
        self._predicted, self._labelled, self._covered = (
            vec[float](predicted),
            vec[float](labelled),
            vec[float](covered),
        )
        self._added, self._scores, self._predictions, self._held = counts[:4]
        self._delay, self._trim, self._recent, self.selective = counts[4:]
        for stratum, (added, length) in enumerate(windows):
            self._windows[stratum].load(stored, f"learned {stratum}", {"added": added, "length": length})
        self.curve = vec[float](curve)
        if tuple(asked) != self._config.levels:
            self.draw(UNDATED)


def _scaled(values: vec[float], factor: float) -> vec[float]:
    return vec[float]([value * factor for value in values])

"""The `adaptive` method: pooled windows, steered by feedback that is as gentle as the label delay requires."""

from itertools import islice

import numpy as np
from msgspec import Struct

from qhat_core.calibrators.pool import STEPS, Pool
from qhat_core.calibrators.split import Calibrator
from qhat_core.config import ModelConfig

TOP_GAIN = 0.1  # one miss moves the miss rate asked for by at most this share of alpha
LOOP_GAIN = 0.08  # gain times delay. An integrator behind a delay overshoots past 1/e, and is unstable past pi/2.
PROPORTION = 0.2  # how much of the recent coverage error is corrected at once
STILL = 0.25  # what is left of TOP_GAIN and PROPORTION on a still stream, where jitter would only cost size


class Feedback(Struct):
    delay: float = 0.0  # the running mean of how many predictions late labels are
    block_delay: float = 0.0  # the same, when the gains were last set
    debt: float = 0.0  # misses allowed, less misses made
    error: float = 0.0  # the same, as a recent rate
    newest: int = 0  # the turn after the newest labelled one
    waiting: int = 0  # scores that the pool has not yet taken
    aged: int = 0  # scores that have left by age since the pool was last drawn whole


class Adaptive(Calibrator):
    """Adaptive conformal inference (Gibbs and Candes 2021) integrates misses, so label delay is dead time in its loop.

    So here the pool follows drift with no feedback at all, and the feedback only trims the miss rate that is read
    from the pool. The trim is bounded, its gain falls as the delay grows, and it fades when labels stop.

    A calibration set may be in any order, so it counts only toward the windows that live labels have yet to fill.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.pool = Pool(config.alpha, config.shortest, config.capacity)
        self.feedback = Feedback()
        self._reach = min(config.alpha, 1 - config.alpha)  # of the trim, each way
        self._set_gains()

    def offer(self, turn: int) -> float:
        pool, feedback = self.pool, self.feedback
        if pool.blocks < 2 or len(self.window.scores) < pool.lengths[0]:
            return super().offer(turn)
        # Comparisons stand in for min and max here and in `learn`, which halves the cost of both.
        stale = turn - feedback.newest if turn > feedback.newest else 0
        fresh = 2 * feedback.delay + 4 * pool.block
        trim = self._gain * feedback.debt + self._proportion * feedback.error
        place = STEPS + STEPS * (trim if stale < fresh else trim * fresh / stale) / self._reach
        curve = pool.pooled(stale)
        if not 0.0 < place < 2 * STEPS:
            return curve[0 if place <= 0.0 else -1]
        step = int(place)
        return curve[step] + (place - step) * (curve[step + 1] - curve[step])

    def learn(self, score: float, time: float, turn: int, late: int, covered: bool | None) -> None:
        self.window.add(score, time, turn)
        feedback = self.feedback
        if turn >= feedback.newest:
            feedback.newest = turn + 1
        # The memory spans two delays, so that the mean holds steady through a burst.
        feedback.delay += (late - feedback.delay) / (100.0 + 2.0 * feedback.delay)
        if covered is not None:
            error = self.config.alpha if covered else self.config.alpha - 1.0
            debt, limit = feedback.debt + error, self._reach / self._gain
            feedback.debt = limit if debt > limit else -limit if debt < -limit else debt
            feedback.error += (error - feedback.error) / (2.0 / self._reach + feedback.delay / 2.0)
        feedback.waiting += 1
        if feedback.waiting >= self.pool.block:
            count = min(feedback.waiting, len(self.window))
            scores = np.fromiter(islice(reversed(self.window.scores), count), float, count)[::-1]
            turns = np.fromiter(islice(reversed(self.window.turns), count), np.int64, count)[::-1]
            self.pool.update(scores, turns, self.window)
            feedback.waiting, feedback.block_delay = 0, feedback.delay
            self._set_gains()

    def age(self, now: float, most: float) -> None:
        before = len(self.window)
        super().age(now, most)
        self.feedback.aged += before - len(self.window)
        if len(self.window) < before and 0 < len(self.window) < 16 * self.feedback.aged:
            self.pool.redraw(self.window, everything=True)
            self.feedback.aged = 0

    def recall(self) -> None:
        taken = max(0, len(self.window) - self.feedback.waiting)
        scores, turns = np.array(self.window.scores)[:taken], np.array(self.window.turns, np.int64)[:taken]
        self.pool.remember(scores[turns >= 0], turns[turns >= 0])
        self.feedback.newest = max(self.feedback.newest, int(turns.max(initial=-1)) + 1)
        self._set_gains()

    def _set_gains(self) -> None:
        vigour = STILL + (1 - STILL) * self.pool.unrest
        self._gain = min(TOP_GAIN * self._reach * vigour, LOOP_GAIN / (self.feedback.block_delay + 1))
        self._proportion = PROPORTION * vigour

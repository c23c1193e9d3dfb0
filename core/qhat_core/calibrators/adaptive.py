"""The `adaptive` method: pooled windows, steered by feedback that is as gentle as the label delay requires."""

from qhat_core.calibrators.pool import Pool
from qhat_core.calibrators.split import Calibrator
from qhat_core.config import ModelConfig
from qhat_core.record import Record

TOP_GAIN = 0.1  # one miss moves the miss rate asked for by at most this share of alpha
LOOP_GAIN = 0.08  # gain times delay. An integrator behind a delay overshoots past 1/e, and is unstable past pi/2.
PROPORTION = 0.2  # how much of the recent coverage error is corrected at once
STILL = 0.25  # what is left of TOP_GAIN and PROPORTION on a still stream, where jitter would only cost size


class Feedback(Record):
    __slots__ = ("delay", "block_delay", "debt", "error", "newest", "waiting", "aged")

    def __init__(self) -> None:
        self.delay = 0.0  # the running mean of how many predictions late labels are
        self.block_delay = 0.0  # the same, when the gains were last set
        self.debt = 0.0  # misses allowed, less misses made
        self.error = 0.0  # the same, as a recent rate
        self.newest = 0  # the tick after the newest labelled one
        self.waiting = 0  # scores that the pool has not yet taken
        self.aged = 0  # scores that have left by age since the pool was last drawn whole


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
        self._set_gains()

    def offer(self, tick: int) -> float:
        pool, feedback = self.pool, self.feedback
        if pool.blocks < 2 or self.window.length < pool.lengths[0]:
            return self.window.threshold(self.level)
        stale, fresh = max(0, tick - feedback.newest), 2 * feedback.delay + 4 * pool.block
        trim = self._gain * feedback.debt + self._proportion * feedback.error
        return pool.threshold(stale, trim if stale < fresh else trim * fresh / stale)

    def learn(self, score: float, time: float, turn: int, tick: int, late: int, covered: bool | None) -> None:
        self.window.add(score, time, turn)
        pool, feedback = self.pool, self.feedback
        feedback.newest = max(feedback.newest, tick + 1)
        # The memory spans two delays, so that the mean holds steady through a burst.
        feedback.delay += (late - feedback.delay) / (100.0 + 2.0 * feedback.delay)
        if covered is not None:
            error, limit = pool.alpha if covered else pool.alpha - 1.0, pool.reach / self._gain
            feedback.debt = min(max(feedback.debt + error, -limit), limit)
            feedback.error += (error - feedback.error) / (2.0 / pool.reach + feedback.delay / 2.0)
        feedback.waiting += 1
        if feedback.waiting >= pool.block:
            pool.update(self.window, max(0, self.window.length - feedback.waiting))
            feedback.waiting, feedback.block_delay = 0, feedback.delay
            self._set_gains()

    def age(self, now: float, most: float) -> None:
        before = self.window.length
        Calibrator.age(self, now, most)
        self.feedback.aged += before - self.window.length
        if self.window.length < before and 0 < self.window.length < 16 * self.feedback.aged:
            self.pool.redraw(self.window, everything=True)
            self.feedback.aged = 0

    def recall(self, clock: int) -> None:
        newest = 0
        for index in range(self.window.length - self.feedback.waiting):
            if (turn := self.window.turn(index)) >= 0:
                self.pool.recent.add(self.window.score(index), turn)
                newest = max(newest, turn + 1)
        self.feedback.newest = min(self.feedback.newest or newest, clock)
        self._set_gains()

    def _set_gains(self) -> None:
        vigour = STILL + (1 - STILL) * self.pool.unrest
        self._gain = min(TOP_GAIN * self.pool.reach * vigour, LOOP_GAIN / (self.feedback.block_delay + 1))
        self._proportion = PROPORTION * vigour

"""The `adaptive` method: pooled windows, steered by feedback that is as gentle as the label delay requires."""

import math
from typing import Any, ClassVar, Final

from qhat_core.calibrators.base import Calibrator, Query
from qhat_core.calibrators.pool import Pool
from qhat_core.calibrators.recent import Recent
from qhat_core.calibrators.rolling import Rolling
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome
from qhat_core.state.parts import Stored

TOP_GAIN: Final = 0.1  # one miss moves the miss rate asked for by at most this share of alpha
LOOP_GAIN: Final = (
    0.08  # gain times delay. An integrator behind a delay overshoots past 1/e, and is unstable past pi/2.
)
PROPORTION: Final = 0.2  # how much of the recent coverage error is corrected at once
STILL: Final = 0.25  # what is left of TOP_GAIN and PROPORTION on a still stream, where jitter would only cost size


class Adaptive(Rolling):
    """Adaptive conformal inference (Gibbs and Candes 2021) integrates misses, so label delay is dead time in its loop.

    So here the pool follows drift with no feedback at all, and the feedback only trims the miss rate that is read
    from the pool. The trim is bounded, its gain falls as the delay grows, and it fades when labels stop.

    A calibration set may be in any order, so it counts only toward the windows that live labels have yet to fill.
    """

    name: ClassVar[str] = "adaptive"
    rank: ClassVar[int] = 0

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.pool = Pool(config.alpha, config.shortest, config.capacity)
        self.delay = 0.0  # the running mean of how many ticks late labels are
        self.block_delay = 0.0  # the same, when the gains were last set
        self.integral_error = 0.0  # misses allowed, less misses made
        self.recent_error = 0.0  # the same, as a recent rate
        self.newest = 0  # the tick after the newest labelled one
        self.waiting = 0  # scores that the pool has not yet taken
        self.aged = 0  # scores that have left by age since the pool was last drawn whole
        self._gain = self._proportion = 0.0
        self._set_gains()

    def threshold(self, query: Query) -> float:
        """Another level than the model's own has no feedback, and is read from the whole window."""
        pool = self.pool
        if pool.blocks < 2 or self.scores.length < pool.lengths[0] or query.level.alpha != pool.alpha:
            return self.scores.threshold(query.level)
        stale, fresh = max(0, query.clock - self.newest), 2 * self.delay + 4 * pool.block
        trim = self._gain * self.integral_error + self._proportion * self.recent_error
        return pool.threshold(stale, trim if stale < fresh else trim * fresh / stale)

    def learn(self, outcome: Outcome, tick: int, clock: int, trial: bool) -> None:
        super().learn(outcome, tick, clock, trial)
        pool, self.newest = self.pool, max(self.newest, tick + 1)
        # The memory spans two delays, so that the mean holds steady through a burst.
        self.delay += (max(0, clock - tick - 1) - self.delay) / (100.0 + 2.0 * self.delay)
        if trial:
            error, limit = pool.alpha if outcome.verdict.plain_hit else pool.alpha - 1.0, pool.reach / self._gain
            self.integral_error = min(max(self.integral_error + error, -limit), limit)
            self.recent_error += (error - self.recent_error) / (2.0 / pool.reach + self.delay / 2.0)
        self.waiting += 1
        if self.waiting >= pool.block:
            pool.update(self.scores, max(0, self.scores.length - self.waiting))
            self.waiting, self.block_delay = 0, self.delay
            self._set_gains()

    def revise(self, outcome: Outcome, score: float) -> bool:
        if not super().revise(outcome, score):
            return False
        if outcome.trial and outcome.replaces is not None and not math.isnan(score):
            self.integral_error += outcome.verdict.plain_hit - outcome.replaces.verdict.plain_hit
        self.waiting = min(self.waiting, self.scores.length)
        self.pool.revise(self.scores, outcome.issued.turn, score)
        return True

    def age(self, now: float, query: Query) -> None:
        before = self.scores.length
        super().age(now, query)
        self.aged += before - self.scores.length
        if self.scores.length < before and 0 < self.scores.length < 16 * self.aged:
            self.pool.redraw(self.scores, everything=True)
            self.aged = 0

    def _set_gains(self) -> None:
        gain_scale = STILL + (1 - STILL) * self.pool.drift_level
        self._gain = min(TOP_GAIN * self.pool.reach * gain_scale, LOOP_GAIN / (self.block_delay + 1))
        self._proportion = PROPORTION * gain_scale

    def take_over(self, old: Calibrator, clock: int, first: int | None) -> None:
        super().take_over(old, clock, first)
        self._recall(clock)

    def _recall(self, clock: int) -> None:
        """Derive what need not be stored, after the window was filled directly."""
        self.pool.recent, newest = self._recent_in_window(), int(self.scores.turns().max(initial=-1)) + 1
        self.newest = min(self.newest or newest, clock)
        self._set_gains()

    def _recent_in_window(self) -> Recent:
        taken, recent = max(0, self.scores.length - self.waiting), Recent(self.pool.lengths[:-1])
        scores, turns = self.scores.scores()[:taken], self.scores.turns()[:taken]
        recent.fill(scores[turns >= 0], turns[turns >= 0])
        return recent

    def dump(self) -> dict[str, Any]:
        """The recent scores are stored only if the window cannot give them, as when stragglers have pushed some out."""
        recent = self.pool.recent.dump()
        derived = recent == self._recent_in_window().dump()
        loop = {
            "delay": self.delay,
            "block_delay": self.block_delay,
            "debt": self.integral_error,
            "error": self.recent_error,
        }
        counts = {"newest": self.newest, "waiting": self.waiting, "aged": self.aged}
        return {"feedback": {**loop, **counts}, "pool": self.pool.dump(), "recent": None if derived else recent}

    def load(self, stored: Stored, stratum: str, clock: int, same_alpha: bool) -> None:
        super().load(stored, stratum, clock, same_alpha)
        part, recent = stored.get("calibrator", stratum) or {}, None
        if loop := part.get("feedback"):
            self.delay = self.block_delay = loop["delay"]
            if same_alpha and self.stored_alike(part):
                self.block_delay, self.integral_error, self.recent_error = (
                    loop["block_delay"],
                    loop["debt"],
                    loop["error"],
                )
                self.newest, self.waiting, self.aged = loop["newest"], loop["waiting"], loop["aged"]
                self.pool.load(part["pool"])
                recent = part.get("recent")
        self._recall(clock)
        if recent is not None:
            self.pool.recent.load(recent)

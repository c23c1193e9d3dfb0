"""What the working threads have committed and how they are doing, for the HTTP threads to read."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from qhat_core.report import Report, StreamTotals

_SLOW = 5.0  # seconds without a turn of a loop, after which the process is not ready
_DEAD = 180.0  # and after which it is not healthy: longer than all of a turn's broker calls can take


class ShardView(NamedTuple):
    """Never changed once published, so a scrape needs no lock."""

    reports: Mapping[str, Report]
    totals: StreamTotals
    lag: Mapping[Any, int]  # by topic and partition
    held: Mapping[Any, int] = {}  # offsets behind a producer's long transaction
    state_lost: float | None = None  # when its state was last found to be gone
    underreplicated: Mapping[str, int] = {}  # by topic


class Board:
    def __init__(self, title: str = "", shard_count: int = 1) -> None:
        self.title, self.shard_count = title, shard_count
        self._shards: dict[int, ShardView] = {}
        self._loops: dict[str, tuple[float, str | None]] = {}

    def publish(self, shard: int, view: ShardView) -> None:
        self._shards[shard] = view

    def withdraw(self, shard: int) -> None:
        self._shards.pop(shard, None)

    def shards(self) -> dict[int, ShardView]:
        return self._shards.copy()

    def beat(self, loop: str, trouble: str | None) -> None:
        """A loop has made a turn. `trouble` says why it is not serving, if it is not."""
        self._loops[loop] = (time.monotonic(), trouble)

    def forget(self, loop: str) -> None:
        self._loops.pop(loop, None)

    def health(self, now: float) -> tuple[bool, str]:
        stuck = [f"{loop} is stuck" for loop, (last, _) in self._loops.copy().items() if now - last > _DEAD]
        return not stuck, "; ".join(stuck) or "ok"

    def readiness(self, now: float) -> tuple[bool, str]:
        troubles = [
            f"{loop}: {trouble or 'paused: waiting for Kafka'}"
            for loop, (last, trouble) in self._loops.copy().items()
            if trouble or now - last > _SLOW
        ]
        if troubles:
            return False, "; ".join(troubles)
        held = sorted(partition for view in self.shards().values() for partition, count in view.held.items() if count)
        if held:  # another process would do no better, so this one is still ready
            return True, f"held up: a producer's open transaction keeps {held[0]} from being read"
        return True, "serving" if self._shards else "standing by"

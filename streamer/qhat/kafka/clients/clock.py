"""Time and threads, in one place, so that a simulation can stand in for them."""

import threading
import time
from collections.abc import Callable


class Clock:
    def monotonic(self) -> float:
        return time.monotonic()

    def time(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def start(self, name: str, work: Callable[[], None]) -> None:
        threading.Thread(target=work, name=name, daemon=True).start()

    def until(self, condition: Callable[[], object], seconds: float, pause: float = 0.1) -> bool:
        """Say whether the condition came to hold in time. It is asked soon at first, and then every `pause`."""
        deadline, step = self.monotonic() + seconds, 0.001
        while not condition():
            if (left := deadline - self.monotonic()) <= 0:
                return False
            self.sleep(min(step := min(4 * step, pause), left))
        return True

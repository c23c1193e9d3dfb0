"""Failover time, and memory with ten million ids. Name some of them to run only those."""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from qhat.settings.loading import Settings
from qhat.store.file import File
from qhat.store.journal import Journal
from tests.benchmarks.output import verdict
from tests.helpers import as_event
from tests.kafka.chaos import Storm
from tests.kafka.services import Broker, Deployment, until
from tests.simulation import classifier

PROBS, LABELS = (each.tolist() for each in classifier(np.random.default_rng(0), 100_003, classes=10))
MILLION = 1_000_000


@contextmanager
def deployment(partitions=(1, 1), flags=()):
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(Path(folder))
        app = Deployment(broker, Path(folder), partitions, flags)
        try:
            yield app
        finally:
            app.close()
            broker.stop()


def heap():
    """Megabytes of anonymous memory: all but the file pages, which the kernel can take back."""
    return next(int(line.split()[1]) for line in Path("/proc/self/status").open() if line.startswith("RssAnon")) / 1000


def name(i):
    """Like a UUID: 36 characters, in no order."""
    return f"{i * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**144:036x}"


class Shard:
    """The work of `qhat run` less the Kafka client: the engine, the local store, and a block per batch."""

    def __init__(self, **settings):
        self.journal, self.count = Journal(File()), 0
        self.pipeline = self.journal.open(Settings(settings).engine())

    def run(self, n, delay=None):
        """Events a CPU-second, for n predictions that each come with the label of the one `delay` before."""

        def events():
            for i in range(self.count, self.count + n):
                yield as_event({"id": name(i), "probs": PROBS[i % len(PROBS)]})
                if delay is not None and i >= delay:
                    yield as_event({"id": name(i - delay), "label": LABELS[(i - delay) % len(PROBS)]})

        began = time.process_time()
        for batch, _ in enumerate(self.pipeline.pump(events())):
            if batch % 16 == 0:
                self.journal.write(self.pipeline, 1, {}, 0)
        self.count += n
        return n / (time.process_time() - began)


def failover():
    worst = {}
    for how, processes in (("restart", 1), ("standby", 2)):
        with deployment() as app, Storm(app, 1, processes, seed=0) as storm:
            for _ in range(3):
                killed = time.monotonic()
                storm.kill()
                sent = len(storm.truth)
                until(lambda: sum(each.value("qhat_predictions_total") for each in storm.live) > sent, "answers")  # noqa: B023
                worst[how] = max(worst.get(how, 0), time.monotonic() - killed)
                storm.audit()
        print(f"Answers resume by {how} within {worst[how]:.1f} s of a kill -9 (the worst of three).", flush=True)
    return max(worst.values()) < 15


def pending():
    full, empty = Shard(max_pending=11 * MILLION), Shard()
    full.run(10 * MILLION)
    empty.run(20_000, delay=10)
    rates = np.array([(empty.run(50_000, delay=10), full.run(50_000, delay=10 * MILLION)) for _ in range(4)])
    (fast, slow), used = rates.mean(axis=0), heap()
    print(
        f"Ten million pending: {used:.0f} MB of heap, {slow:,.0f} events/s, {slow / fast:.2f} of an empty store's.",
        flush=True,
    )
    return used < 1000 and slow >= fast / 2


def soak():
    shard, used = Shard(), []
    for _ in range(10):
        shard.run(MILLION, delay=1000)
        used.append(round(heap()))
    print(f"Heap after each million of ten million events, in MB: {used}", flush=True)
    return max(used) < 1.05 * used[1]


if __name__ == "__main__":
    parts = {each.__name__: each for each in (failover, soak, pending)}
    verdict([part for part in sys.argv[1:] or parts if not parts[part]()])

"""Bytes written for each byte of input, and the time and memory of a restart, on a real broker."""

import json
import signal
import sys
import tempfile
import time

import numpy as np
from confluent_kafka import Producer

from tests.benchmarks.durability import LABELS, MILLION, PROBS, deployment, name
from tests.benchmarks.output import verdict
from tests.kafka.services import until


def produce(app, rows, rate=None):
    """Give the bytes of their values."""
    producer, size, began = Producer({"bootstrap.servers": app.broker.address}), 0, time.monotonic()
    for count, event in enumerate(rows):
        size += len(value := json.dumps(event))
        producer.produce(app.labels if "label" in event else app.predictions, value)
        if rate or not count % 50_000:
            producer.flush()
            time.sleep(max(0, began + count / rate - time.monotonic()) if rate else 0)
    producer.flush()
    return size


def events(ids, models=1, groups=0, delay=10):
    for i in ids:
        about = {"model": f"m{i % models}"} | ({"group": f"g{i // models % groups}"} if groups else {})
        yield {"id": name(i), "probs": np.round(PROBS[i % len(PROBS)], 6).tolist(), **about}
        if delay is not None and i >= delay:
            yield {"id": name(i - delay), "label": LABELS[(i - delay) % len(PROBS)]}


def written(app):
    return sum(path.stat().st_size for path in app.broker.folder.glob(f"logs/{app.output}*/*.log"))


def volume():
    ratios = []
    for models, warm, rate in ((1, 10_000, 20), (1000, 50_000, 1000)):
        with deployment() as app:
            qhat = app.start()
            produce(app, events(range(warm), models))
            for count in (30 * rate, 90 * rate):  # the first minute spends what the burst left over
                qhat.reach("qhat_predictions_total", warm, seconds=300)
                before, size = written(app), produce(app, events(range(warm, warm := warm + count), models), rate)
            qhat.reach("qhat_predictions_total", warm, seconds=300)
            ratios.append((written(app) - before) / size)
        print(f"{models} models at {rate} messages a second: {ratios[-1]:.1f} bytes for each byte of input", flush=True)
    return ratios[0] <= 5 and ratios[1] <= 38 / 3


def restart():
    with tempfile.TemporaryDirectory() as kept, tempfile.TemporaryDirectory() as empty, deployment() as app:
        qhat, count, results = app.start("--state-dir", kept, "--client", "confluent-kafka"), 3 * MILLION, []
        produce(app, events(range(count), delay=None))
        qhat.reach("qhat_pending_predictions", count, seconds=900)
        for words, how, folder in (
            ("stop", signal.SIGTERM, kept),
            ("kill", signal.SIGKILL, kept),
            ("lost store", signal.SIGTERM, empty),
        ):
            qhat.stop(how)
            began, qhat = time.monotonic(), app.start("--state-dir", folder)
            qhat.reach("qhat_pending_predictions", count, seconds=300)
            results.append((time.monotonic() - began, qhat.peak_memory()))
            print(
                "Three million pending, after a {}: served in {:.1f} s, with {:.0f} MiB".format(words, *results[-1]),
                flush=True,
            )
    return results[0][0] <= 5 and results[2][1] <= 512


def peak_with(groups, labels):
    with deployment() as app:
        qhat, count = app.start(), 1000 * labels
        produce(app, events(range(count), 1000, groups))
        until(lambda: time.sleep(5) or qhat.value("qhat_predictions_total") == count, "the backlog", 900)
        peak = qhat.peak_memory()
    print(f"1,000 models with {groups} groups, and {labels} labels each: {peak:.0f} MiB", flush=True)
    return peak


def models():
    return peak_with(groups=50, labels=200) <= 512


def groups():
    return peak_with(groups=500, labels=500) <= 700


if __name__ == "__main__":
    parts = {each.__name__: each for each in (volume, restart, models, groups)}
    verdict([part for part in sys.argv[1:] or parts if not parts[part]()])

"""qhat beside its peers, by CPU time, in one run. Name `engine`, `kafka`, `scale` or `rare` to run only those parts."""

import gc
import itertools
import json
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from qhat import Monitor, Rejected
from qhat.web.board import Board, ShardView
from qhat.web.server import serve
from qhat_core.calibrators.window import Level, Window
from tests.benchmarks import peers
from tests.benchmarks.durability import deployment
from tests.benchmarks.output import table, verdict
from tests.kafka.services import Deployment
from tests.streamer.test_web import get

WINDOW, EVENTS, BACKLOG, ROUNDS = 10_000, 100_000, 600_000, int(os.environ.get("ROUNDS", 3))


def data(n, classes=10):
    random = np.random.default_rng(0)
    probs = random.dirichlet(np.ones(classes) * 2.5 / classes, n)
    return probs, (random.random((n, 1)) > probs.cumsum(axis=1)[:, :-1]).sum(axis=1)


def rate(work, count):
    began = time.process_time()
    work()
    return count / (time.process_time() - began)


def singly(method, n=200_000, classes=10, models=1):
    probs, labels = data(min(n, 20_000), classes)
    monitor, names = Monitor(method=method, window=WINDOW), [str(i) for i in range(models)]
    for name in names:
        monitor.calibrate(labels[: WINDOW // min(models, 100)], name, probs=probs[: WINDOW // min(models, 100)])
    rows, labels = probs.tolist(), labels.tolist()

    def work():
        for i in range(n):
            monitor.predict_one(i, model=names[i % models], probs=rows[i % len(rows)])
            monitor.learn_one(i, labels[i % len(rows)])

    return rate(work, n)


def buffer(size):
    scores, window, level = np.random.default_rng(0).random(size + 50_000).tolist(), Window(size), Level(0.1)
    for score in scores[:size]:
        window.add(score)
    window.rank(0)
    return rate(
        lambda: [(window.add(score), window.kth(level.rank(size)), window.rank(score)) for score in scores[size:]],
        50_000,
    )


def peer(*command):
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-1])


def engine():
    """The rounds alternate between qhat and the peers, and each keeps its best, so that a busy moment hurts neither."""
    rounds = [
        (
            *(
                peer(*peers.command(env, "in_memory.py", name))
                for env, name in (("batch", "crepes"), ("online", "saocp"))
            ),
            *(singly("rolling"), singly("adaptive"), buffer(1000), buffer(1_000_000)),
        )
        for _ in range(ROUNDS)
    ]
    crepes, saocp, rolling, adaptive, small, large = np.max(rounds, axis=0)
    yield "`Monitor`, one event at a time, `rolling`", rolling, "crepes, refitted per event", crepes, 5
    yield "the same, `adaptive`", adaptive, "crepes, refitted per event", crepes, 15
    yield "the same, `adaptive`", adaptive, "SAOCP", saocp, 30
    yield "the buffer at a window of 1,000,000", large, "itself at 1,000", small, 0.1


def scrape():
    """A stream that never waits, beside a scrape of 1,000 models."""
    (probs, labels), monitor, board, ids = data(2000), Monitor(), Board(), itertools.count()
    rows, labels = probs.tolist(), labels.tolist()

    def stream(more):
        times = [time.monotonic()]
        while more(len(times)):
            id = next(ids)
            monitor.predict_one(f"x{id}", model="0", probs=rows[id % 2000])
            monitor.learn_one(f"x{id}", labels[id % 2000])
            times.append(time.monotonic())
        return np.diff(times)

    for model in map(str, range(1000)):
        monitor.predict_many(range(100), model, probs=probs[:100])
    monitor.learn_many(range(100), labels[:100])
    board.publish(0, ShardView({model: monitor.report(model) for model in map(str, range(1000))}, monitor.totals, {}))
    with serve("127.0.0.1:0", board) as port:
        alone = stream(lambda count: count < 200_000)
        (scraper := threading.Thread(target=get, args=(port, "/metrics"))).start()
        beside = stream(lambda _: scraper.is_alive())
    print(
        f"A scrape of 1,000 models took {beside.sum():.1f} s. The stream kept {alone.mean() / beside.mean():.0%} of its"
        f" speed, and its longest wait was {1000 * beside.max():.0f} ms, against {1000 * alone.max():.0f} ms alone."
    )


def scale():
    scrape()
    usual = singly("adaptive")
    yield "1,000 classes", singly("adaptive", 20_000, classes=1000), "10 classes", usual, 0.01
    yield "1,000 models", singly("adaptive", models=1000), "one model", usual, None
    code = "from tests.benchmarks.speed import *; logging.disable(); print(singly('adaptive', 50_000))"
    yield "with no compiler", peer("env", "-u", "PYTHONPATH", sys.executable, "-c", code), "compiled", usual, None
    yield "ten times the stream", singly("adaptive", 2_000_000), "the usual stream", usual, None


def corrections(window, count=2000):
    """The rates of whole events, and of corrections to any of a full window's labels, by what they add to those."""
    random, monitor = np.random.default_rng(0), Monitor(window=window, max_settled=2 * window)
    monitor.predict_many(range(window), prediction=np.zeros(window))
    monitor.learn_many(range(window), random.normal(size=window))
    ids, labels = itertools.count(window), iter(random.normal(size=4 * count).tolist())

    def events(corrected):
        for old in corrected:
            monitor.predict_one(id := next(ids), prediction=0)
            monitor.learn_one(id, next(labels))
            if old is not None:
                monitor.learn_one(old, next(labels))

    events([None] * count)  # which learns the batch
    usual = rate(partial(events, [None] * count), count)
    mixed = rate(partial(events, random.integers(3 * count, window, count).tolist()), count)
    return usual, 1 / (1 / mixed - 1 / usual)


def rejections(classes, count=2000):
    """The rates of good predictions, and of conflicting ones that each name a new class."""
    monitor = Monitor(classes=[str(each) for each in range(classes)], method="rolling")
    monitor.predict_one("x", probs={"new": 1.0})

    def conflict():
        for id in range(count):
            with suppress(Rejected):
                monitor.predict_one("x", probs={f"new {id}": 1.0})

    good = rate(lambda: [monitor.predict_one(id, probs={"new": 1.0}) for id in range(count)], count)
    return good, rate(conflict, count)


def rare():
    usual, corrected = corrections(100_000)
    yield "a correction, at a window of 100,000", corrected, "a prediction and its label", usual, 0.5
    usual, rejected = rejections(49_000)
    yield "a rejected event that names a new class, among 49,000", rejected, "a good prediction", usual, 0.5


def messages(n, prefix=""):
    probs, labels = data(min(n, EVENTS))
    rows = [json.dumps(row) for row in probs.round(6).tolist()]
    for i in range(n):
        id = f"{prefix}{i}"
        yield id, f'{{"id": "{id}", "probs": {rows[i % EVENTS]}}}', f'{{"id": "{id}", "label": {labels[i % EVENTS]}}}'


def cpu(process):
    fields = Path(f"/proc/{process.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def served(app, events, *flags):
    """Input messages per CPU-second and per second, on the backlog of `app`, past its first tenth."""
    with closing(Deployment(app.broker, app.folder)) as run:
        qhat = run.start("--predictions", app.predictions, "--labels", app.predictions, "--window", WINDOW, *flags)
        marks = []
        # The count moves only at a commit, so the first mark is taken just after one, or work would go uncounted.
        for goal, pause in ((events // 10, 0.005), (events, 0.5)):
            deadline = time.monotonic() + 600
            while (labels := qhat.value("qhat_labels_total")) < goal:
                assert time.monotonic() < deadline, qhat.log
                time.sleep(pause)
            marks.append(np.array((2 * labels, cpu(qhat), time.monotonic())))
    done, seconds, wall = marks[1] - marks[0]
    return done / seconds, done / wall


def latency(broker, folder, client, per_second, seconds=20):
    """The 99th percentile from sending a prediction to reading its committed answer, with a scrape every second.

    A prediction counts as sent when it was due, so a stall of this process is not hidden.
    """
    with closing(Deployment(broker, folder, flags=["--client", client, "--window", WINDOW])) as app:
        qhat, count = app.start().ready(), int(per_second * seconds)
        _, predictions, labels = ([text.encode() for text in column] for column in zip(*messages(count), strict=True))
        producer = Producer({"bootstrap.servers": broker.address, "linger.ms": 5, "delivery.report.only.error": True})
        consumer = Consumer({"bootstrap.servers": broker.address, "group.id": "latency", "fetch.wait.max.ms": 10})
        consumer.assign([TopicPartition(app.output, 0, 0)])
        consumer.poll(1)
        gc.collect()
        delays, sent, answered = np.zeros(count), 0, 0

        def scrape():
            while answered < count:
                time.sleep(qhat.get("/metrics") and 1)

        (scraper := threading.Thread(target=scrape, daemon=True)).start()
        began = time.monotonic()
        while answered < count:
            due = min(count, int((time.monotonic() - began) * per_second))
            for i in range(sent, due):
                producer.produce(app.predictions, predictions[i])
                producer.produce(app.labels, labels[i])
            producer.poll(0)
            ids = np.array([int(message.key()) for message in consumer.consume(10_000, 0.005)], int)
            delays[ids] = time.monotonic() - began - ids / per_second
            sent, answered = due, answered + len(ids)
        scraper.join()
        consumer.close()
    return np.percentile(delays[count // 10 :], 99)


def kafka():
    """The rounds alternate here too. The slower two read only the start of the backlog."""
    with deployment() as app:
        producer = Producer({"bootstrap.servers": app.broker.address, "queue.buffering.max.messages": 0})
        for id, prediction, label in messages(BACKLOG):
            producer.produce(app.predictions, prediction, id)
            producer.produce(app.predictions, label, id)
        producer.flush()
        del producer
        source, script = (app.broker.address, app.predictions), Path(peers.__file__).with_name("streaming.py")
        rounds = [
            (
                peer(sys.executable, script, "pass-through", *source, str(2 * EVENTS)),
                *served(app, EVENTS, "--client", "kafka-python"),
                peer(*peers.command("quix", script.name, "quix", *source, 2 * BACKLOG)),
                *served(app, BACKLOG, "--client", "confluent-kafka"),
                served(app, BACKLOG, "--client", "confluent-kafka", "--shards", 2)[0],
            )
            for _ in range(ROUNDS)
        ]
        bare, slow, _, quix, fast, _, two = np.max(rounds, axis=0)
        _, _, slow_full, _, _, fast_full, _ = np.median(rounds, axis=0)  # a load must hold for more than a moment
        yield "`qhat run`, kafka-python, input messages", slow, "a bare transactional pass-through", bare, 0.5
        yield "`qhat run`, confluent-kafka, input messages", fast, "Quix Streams, one stateful step", quix, 6
        yield "the same with two shards", two, "one shard", fast, None
    for client, full in (("kafka-python", slow_full), ("confluent-kafka", fast_full)):
        with deployment() as app:  # a new broker, which has no compaction to catch up on
            p99s = sorted(round(1000 * latency(app.broker, app.folder, client, full / 4)) for _ in range(ROUNDS))
        print(f"{client}: p99 latencies of {p99s} ms at {full / 2:,.0f} input messages a second", flush=True)
        SHORT.extend([f"latency with {client}"] * int(np.median(p99s) >= 200))


SHORT = []
if __name__ == "__main__":
    logging.disable()  # the alarms
    rows = []
    for part in sys.argv[1:] or ("engine", "scale", "rare", "kafka"):
        for work, ours, other, theirs, target in {"engine": engine, "scale": scale, "rare": rare, "kafka": kafka}[
            part
        ]():
            rows.append((work, f"{ours:,.0f}", other, f"{theirs:,.0f}", f"{ours / theirs:.3g}", target or ""))
            SHORT.extend([f"{work} against {other}"] * bool(target and ours / theirs < target))
    table(("work", "per CPU-second", "beside", "per CPU-second", "ratio", "target"), rows)
    verdict(SHORT)

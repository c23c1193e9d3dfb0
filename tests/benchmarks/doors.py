"""Each way into qhat, by CPU time, in one run. Name `files`, `batches` or `messages` to run only those parts.

The files are timed beside the first release, which is built from git.
"""

import io
import json
import logging
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import fastavro
import numpy as np
import pandas as pd

from qhat import Monitor
from qhat.kafka.clients.messages import Partition, Record
from tests.benchmarks import peers
from tests.benchmarks.output import table, verdict
from tests.benchmarks.speed import WINDOW, data, peer, rate
from tests.kafka.registry import serving
from tests.streamer.test_mapping import Pipe

ROWS = 150_000


def replayed(path, python, code):
    """The CPU-seconds of the whole process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [python, "-m", "qhat", "replay", path, "--out", os.devnull]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"PYTHONPATH": code})
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def files():
    probs, labels = data(ROWS)
    frame = pd.DataFrame(probs.round(6)).add_prefix("p_").assign(id=range(ROWS), label=labels)
    times = pd.date_range("2026-01-01", periods=ROWS, freq="10s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frame.to_csv(folder / "CSV", index=False)
        frame.assign(prediction_time=times, label_time=times + pd.Timedelta("1h")).to_csv(folder / "CSV with times")
        frame.to_parquet(folder / "Parquet")
        lines = (
            {"id": i, **part}
            for i, row in enumerate(probs.round(6).tolist())
            for part in ({"probs": row}, {"label": int(labels[i])})
        )
        (folder / "JSON Lines").write_text("".join(json.dumps(each) + "\n" for each in lines))
        frame[:10].to_csv(folder / "ten rows", index=False)
        codes = (sys.executable, os.environ["PYTHONPATH"]), (peers.command("release", "any")[0], "")
        for kind, target in (("ten rows", None), ("CSV", 6), ("CSV with times", 6), ("Parquet", 6), ("JSON Lines", 2)):
            count = 10 if kind == "ten rows" else ROWS
            ours, theirs = np.min(
                [[replayed(folder / kind, *code) for code in codes] for _ in range(2 if count < 99 else 1)], axis=0
            )
            yield f"`replay` of {kind}", count / ours, "the last release", count / theirs, target


def in_batches(columns, labels, **settings):
    monitor = Monitor(method="rolling", window=WINDOW, **settings)
    monitor.calibrate(labels[:WINDOW], **{key: each[:WINDOW] for key, each in columns.items()})

    def work():
        for ids in np.arange(len(labels)).reshape(-1, 1000):
            monitor.predict_many(ids, **{key: each[ids] for key, each in columns.items()})
            monitor.learn_many(ids, labels[ids])

    return rate(work, len(labels))


def batches():
    (probs, labels), values = data(100_000), np.random.default_rng(0).normal(size=(2, 100_000))
    given = dict.fromkeys(("lac", "aps", "raps"), ({"probs": probs}, labels))
    given["residual"] = {"prediction": values[0]}, values.sum(axis=0)
    given["cqr"] = {"lower": values[0] - 1, "upper": values[0] + 1}, values.sum(axis=0)
    for score, each in given.items():
        theirs = peer(*peers.command("batch", "in_memory.py", "mapie", score))
        yield (
            f"batches of 1,000, `rolling`, `{score}`",
            in_batches(*each, score=score),
            "MAPIE, refitted per batch",
            theirs,
            3,
        )
    plain = in_batches(*given["lac"])
    for name, columns, settings in (
        ("by class", {"probs": probs}, {"by": "class"}),
        ("with p-values", {"probs": probs}, {"p_values": True}),
        ("of logits", {"logits": np.log(probs + 1e-300)}, {}),
        ("with a temperature", {"probs": probs}, {"temperature": 2}),
    ):
        yield f"batches {name}", in_batches(columns, labels, **settings), "plain `lac`", plain, 0.5


def messages():
    """From records to the messages that answer them, which leaves out the client and the store."""
    probs, labels = (each.tolist() for each in data(50_000))
    fields = [{"name": "id", "type": "string"}, {"name": "probs", "type": {"type": "array", "items": "double"}}]
    schema = fastavro.parse_schema(given := {"type": "record", "name": "P", "fields": fields})

    def avro(id, row):
        fastavro.schemaless_writer(out := io.BytesIO(), schema, {"id": id, "probs": row})
        return b"\0\0\0\0\1" + out.getvalue()

    def speed(value, **settings):
        pipe, records = Pipe(**settings), []
        for i, row in enumerate(probs):
            for topic, each in (("p", value(str(i), row)), ("l", {"id": str(i), "label": labels[i]})):
                each = each if isinstance(each, bytes) else json.dumps(each).encode()
                records.append(Record(Partition(topic, 0), i, 1.8e9, None, each, ()))
        work = (
            pipe.outbox.add(each) or len(pipe.outbox.take())
            for each in pipe.pipeline.pump(pipe.decoder.events(records))
        )
        found = rate(lambda: sum(work), len(records))
        assert pipe.labels() == len(probs)
        return found

    plain = speed(lambda id, row: {"id": id, "probs": row})
    paths = {"prediction_fields": {"id": "request.id", "probs": "result.scores"}}
    mapped = speed(lambda id, row: {"request": {"id": id}, "result": {"scores": row}}, **paths)
    yield "messages with a field mapping", mapped, "plain JSON", plain, 0.5
    tensor = {"name": "probs", "datatype": "FP64", "shape": [1, 10]}
    yield (
        "with a preset",
        speed(lambda id, row: {"id": id, "outputs": [tensor | {"data": row}]}, preset="oip"),
        "plain JSON",
        plain,
        0.5,
    )
    with serving() as registry:
        registry.schemas.append({"id": 1, "subject": "p", "schema": json.dumps(given)})
        yield "in Avro", speed(avro, registry_url=registry.url), "plain JSON", plain, 0.5


if __name__ == "__main__":
    logging.disable()  # the alarms
    parts, rows, short = {each.__name__: each for each in (files, batches, messages)}, [], []
    for part in sys.argv[1:] or parts:
        for work, ours, other, theirs, target in parts[part]():
            rows.append((work, f"{ours:,.0f}", other, f"{theirs:,.0f}", f"{ours / theirs:.3g}", target or ""))
            short += [work] * bool(target and ours / theirs < target)
    table(("work", "per CPU-second", "beside", "per CPU-second", "ratio", "target"), rows)
    verdict(short)

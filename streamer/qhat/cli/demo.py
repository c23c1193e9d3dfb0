"""`qhat demo`: a fixed threshold beside qhat's default method, on the same degrading stream."""

import copy
import time
import uuid
from contextlib import closing, suppress
from itertools import count
from typing import Any

import numpy as np
from rich.console import Console

from qhat.cli import demo_stream
from qhat.cli.summary import new_table, plain
from qhat.kafka.clients import connect
from qhat.kafka.clients.interface import BrokerError
from qhat.kafka.clients.messages import Message
from qhat.pipeline import Pipeline, log_alarm
from qhat.reading.decode import encode
from qhat.settings.loading import Settings
from qhat.settings.options import BrokerOptions, DemoOptions, RunOptions, TopicOptions
from qhat.web.board import Board, ShardView
from qhat.web.page import Recorder
from qhat.web.server import serve
from qhat_core.config import EngineConfig, ModelConfig
from qhat_core.effects import AlarmChange
from qhat_core.errors import SetupError
from qhat_core.events import Event, Labelling, Prediction

_STEP = 1000  # predictions per row of the table


def _event(fields: dict[str, Any]) -> Event:
    return (Labelling if "label" in fields else Prediction)(0.0, None, None, fields)


def _compare(report_path: str | None) -> None:
    console = Console(highlight=False)
    start, end = demo_stream.DEGRADES
    console.print(
        f"A classifier names the surface in {demo_stream.LENGTH:,} image patches. Its sensor degrades from patch "
        f"{start:,} to {end:,}, and labels come {demo_stream.DELAY} patches late. "
        "Each answer is a set that should hold the truth 90% of the time."
    )
    events = list(demo_stream.events())
    truth = {event["id"]: event["label"] for event in events if "label" in event}
    results = []
    for config in (ModelConfig(method="fixed"), ModelConfig()):
        recorder, rows, began = Recorder(pipeline := Pipeline(EngineConfig(config))), [], []
        for effects in pipeline.pump(map(_event, events), Recorder.BATCH):
            rows += [(truth[answer.id] in answer.region, len(answer.region)) for answer in effects.answers]
            began += [notice for notice in effects.notices if isinstance(notice, AlarmChange) and notice.active]
            recorder.take(effects)
        results.append(np.array(rows))
    fixed, ours = results
    table = new_table(
        "patches", "fixed\ncoverage", "fixed\nset size", "qhat\ncoverage", "qhat\nset size", "qhat's alarms"
    )
    for low in range(_STEP, demo_stream.LENGTH, _STEP):  # the first stretch calibrates
        cells = []
        for result in results:
            coverage, size = result[low : low + _STEP].mean(axis=0)
            cells += [f"[{'red' if coverage < 0.87 else 'green'}]{coverage:.1%}", f"{size:.2f}"]
        kinds = dict.fromkeys(alarm.kind for alarm in began if low < alarm.at <= low + _STEP)
        table.add_row(f"{low + 1:,}-{low + _STEP:,}", *cells, "\n".join(kinds))
    console.print(table)
    console.print(
        f"With the sensor degraded, the fixed threshold covered {fixed[end:, 0].mean():.1%}. "
        f"qhat covered {ours[end:, 0].mean():.1%}, by widening its sets."
    )
    _two_cameras(console)
    if report_path:
        try:
            recorder.write(report_path, "demo")
            console.print(plain(f"The plots are in {report_path}."))
        except OSError as error:
            console.print(plain(f"The plots could not be written to {report_path}: {error.strerror}."))


def _two_cameras(console: Console) -> None:
    console.print(
        "\nNow two cameras share the model, and only one is degraded. Each event names its camera as its group."
    )
    events, table = list(demo_stream.events(cameras=True)), new_table("coverage", *demo_stream.CAMERAS)
    for name, config in (("one threshold", ModelConfig(score="lac")), ("qhat's learned score", ModelConfig())):
        outcomes = [
            each for effects in Pipeline(EngineConfig(config)).pump(map(_event, events)) for each in effects.outcomes
        ]
        late = outcomes[len(outcomes) // 2 :]
        shares = (
            np.mean([each.covered for each in late if each.issued.context.group == camera])
            for camera in demo_stream.CAMERAS
        )
        table.add_row(name, *(f"{share:.1%}" for share in shares))
    console.print(table)


def _serve(address: str, rate: float) -> None:
    pipeline, board = Pipeline(EngineConfig()), Board("demo")
    with serve(address, board, every=min(5.0, demo_stream.LENGTH / rate / 100)) as port, suppress(KeyboardInterrupt):
        print(f"Open http://{address.rpartition(':')[0] or '127.0.0.1'}:{port}/ and stop with Ctrl-C.", flush=True)
        # After the sensor has degraded, it is repaired, and the story starts again.
        events = (event for round in count() for event in demo_stream.events(round, f"{round}-"))
        for effects in pipeline.pump(map(_event, events), max(2, int(rate / 5))):
            for notice in effects.notices:
                if isinstance(notice, AlarmChange):
                    log_alarm(notice)
            board.publish(0, ShardView(pipeline.reports(), copy.deepcopy(pipeline.engine.totals), {}))
            board.beat("demo", None)
            time.sleep(len(effects.answers) / rate)


def _feed(settings: Settings) -> None:
    topics, rate = settings.get(TopicOptions), settings.get(DemoOptions).rate
    predictions, labels = (*topics.predictions, "predictions")[0], (*topics.labels, "labels")[0]
    run = uuid.uuid4().hex[:8]
    with closing(connect(settings)) as client:
        for topic in {predictions, labels} - client.topics([predictions, labels]).keys():
            client.create(topic, None, {})
        print(f"Sending {demo_stream.LENGTH:,} predictions to {predictions}, and their labels to {labels}.", flush=True)
        with closing(client.writer(None)) as writer:
            batch, sent, began = [], 0, None
            for event in demo_stream.events(prefix=f"{run}-"):
                began = began or time.monotonic()
                batch.append(Message(labels if "label" in event else predictions, event["id"].encode(), encode(event)))
                sent += "probs" in event
                if (ahead := sent / rate - (time.monotonic() - began)) > 0.1:
                    writer.commit(batch)
                    batch = []
                    time.sleep(ahead - 0.1)
            writer.commit(batch)


def main(settings: Settings) -> int:
    options = settings.get(DemoOptions)
    if options.serve:
        _serve(settings.get(RunOptions).metrics, options.rate)
        return 0
    if not settings.get(BrokerOptions).bootstrap:
        _compare(options.report)
        return 0
    try:
        _feed(settings)
    except BrokerError as error:
        raise SetupError(str(error)) from None
    return 0

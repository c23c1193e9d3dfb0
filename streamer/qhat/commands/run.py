"""`qhat run`: Kafka in, answers out, coverage on /metrics."""

import copy
import logging
import signal
import threading
from contextlib import closing

from qhat.engines import Calibration
from qhat.kafka import connect
from qhat.kafka.client import BrokerError, Client
from qhat.kafka.inputs import Inputs
from qhat.kafka.step import Step
from qhat.kafka.topics import Topics
from qhat.notices import log_notice
from qhat.options import RunOptions, TopicOptions
from qhat.settings import Settings
from qhat.web.board import Board, ShardView
from qhat.web.server import serve
from qhat_core.errors import SetupError
from qhat_core.report import Report, report

log = logging.getLogger("qhat")


def _work(client: Client, topics: Topics, step: Step, board: Board, stop: threading.Event) -> None:
    with closing(client.writer(f"{topics.group}.0")) as writer, closing(client.reader()) as reader:
        inputs = Inputs(client, reader, topics.inputs, client.committed(topics.group))
        engine = step.engine
        reports: dict[str, Report] = {}
        log.info("serving %s", topics.output)
        while not stop.is_set():
            if records := inputs.take():
                writer.commit(step.process(records), topics.group, inputs.positions())
            while step.notices:
                log_notice(step.notices.pop(0))
            reports = reports | {name: report(engine.models[name]) for name in engine.touched}
            engine.touched.clear()
            board.publish(0, ShardView(reports, copy.deepcopy(engine.totals), inputs.lag()))
            board.beat("shard 0", None)


def main(settings: Settings) -> int:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    settings.need("bootstrap", "predictions", "labels", "output")
    topics = Topics(settings.get(TopicOptions))
    step = Step(settings, topics)
    Calibration(settings).apply(step.engine)
    board = Board()
    board.beat("shard 0", "starting")
    try:
        with serve(settings.get(RunOptions).metrics, board), closing(connect(settings)) as client:
            topics.prepare(client)
            _work(client, topics, step, board, stop)
    except BrokerError as error:
        raise SetupError(str(error)) from None
    return 0

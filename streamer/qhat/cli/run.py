"""`qhat run`: Kafka in, answers out, coverage on /metrics."""

import faulthandler
import gc
import logging
import signal
import threading

from qhat.files.calibration import calibrate
from qhat.kafka.clients import connect
from qhat.kafka.clients.clock import Clock
from qhat.kafka.serving.service import Service
from qhat.kafka.serving.startup import prepare
from qhat.kafka.serving.worker import Process
from qhat.kafka.source.decoder import Decoder
from qhat.kafka.topics import Topics
from qhat.pipeline import Pipeline
from qhat.settings.loading import Settings
from qhat.settings.options import RunOptions, StoreOptions, TopicOptions
from qhat.store.file import prepared
from qhat.web.board import Board
from qhat.web.server import serve
from qhat_core import engine

log = logging.getLogger("qhat")


def main(settings: Settings) -> int:
    faulthandler.enable(2)  # a crash in compiled code would otherwise leave nothing in the log
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    settings.need("bootstrap", "predictions", "labels", "output")
    options = settings.get(RunOptions)
    topics = Topics(settings.get(TopicOptions), options.shards)
    prepared(settings.get(StoreOptions).state_dir)
    # A standby must refuse a bad file or path now, not at failover.
    calibrate(Pipeline(settings.engine()), settings)
    Decoder(settings, print)
    if engine.__file__.endswith(".py"):
        log.info("running interpreted; `pip install .`, with a C compiler, gives a much faster qhat")
    board = Board(topics.output, topics.shards)
    board.beat("group", "starting")
    with serve(options.metrics, board) as port:
        prepare(process := Process(settings, topics, board, lambda: connect(settings), Clock()), stop)
        log.info("the page and /metrics are at http://%s:%d/", options.metrics.rpartition(":")[0] or "127.0.0.1", port)
        gc.freeze()  # or each full collection would walk all that was imported, and hold the stream up
        Service(process, stop).run()
    return 0

"""The main loop of `qhat run`: it stays in the consumer group, and keeps a worker on each shard that it is dealt."""

import logging
import threading
import time
from contextlib import closing

from qhat.kafka import connect
from qhat.kafka.client import BrokerError, Member
from qhat.kafka.topics import Topics
from qhat.kafka.worker import Worker
from qhat.settings import Settings
from qhat.web.board import Board

log = logging.getLogger("qhat")
_DRAIN = 25.0  # seconds to wait for the last commits, within the 30 that Kubernetes allows


class Service:
    def __init__(self, settings: Settings, topics: Topics, board: Board, stop: threading.Event) -> None:
        self._settings, self._topics, self._board, self._stop = settings, topics, board, stop
        self._workers: dict[int, Worker] = {}
        self._member: Member | None = None
        self._owned: set[int] = set()
        self._said = ""

    def run(self) -> None:
        try:
            while not self._stop.is_set():
                trouble = self._poll()
                self._staff()
                waiting = sorted(self._owned - self._board.shards().keys())
                self._board.beat("group", trouble or (f"taking over shard {waiting[0]}" if waiting else None))
                self._tell()
        finally:
            self._drain()

    def _poll(self) -> str | None:
        try:
            if self._member is None:
                with closing(connect(self._settings)) as client:
                    self._member = client.member(self._topics.members, self._topics.state)
            owned = self._member.poll(0.1)
        except BrokerError as error:
            self._leave()
            self._stop.wait(0.5)
            return f"paused: {error}"
        self._owned = owned or set()
        return "joining" if owned is None else None

    def _staff(self) -> None:
        # With one shard, a spare process knows what it would take over, and follows that state all along.
        wanted = self._owned if self._topics.shards > 1 else {0}
        for number, worker in list(self._workers.items()):
            if worker.fatal:
                raise worker.fatal
            if worker.owned and number not in self._owned:
                log.info("%s: handed over", worker.name)
            worker.owned = number in self._owned
            if not worker.owned:
                self._board.withdraw(number)
            if number not in wanted:
                worker.stopping.set()
            if not worker.is_alive() and not worker.fatal:
                del self._workers[number]
        for number in wanted - self._workers.keys():
            self._workers[number] = worker = Worker(number, self._settings, self._topics, self._board, self._id)
            worker.owned = number in self._owned
            worker.start()

    def _id(self) -> str:
        member = self._member
        return member.id() if member else ""

    def _tell(self) -> None:
        """Log each change of readiness, so that a pause is announced even while its worker is blocked."""
        _, words = self._board.readiness(time.monotonic())
        if words != self._said:
            log.log(logging.WARNING if "paused" in words else logging.INFO, "%s", words)
            self._said = words

    def _drain(self) -> None:
        self._board.beat("group", "stopping")
        deadline = time.monotonic() + _DRAIN
        for worker in self._workers.values():
            worker.stopping.set()
        for worker in self._workers.values():
            worker.join(max(0.0, deadline - time.monotonic()))
        self._leave()

    def _leave(self) -> None:
        if self._member:
            self._member.close()
            self._member = None

"""The main loop of `qhat run`: it stays in the consumer group, and keeps a worker on each shard that it is dealt."""

import logging
import threading
import time
from contextlib import closing

from qhat.kafka.clients.interface import BrokerError, Member
from qhat.kafka.serving.worker import Process, Worker

log = logging.getLogger("qhat")
_JOINING = 12.0  # seconds after which a member is replaced, as it may be waiting for a frozen broker
_DRAIN = 25.0  # seconds to wait for the last commits, within the 30 that Kubernetes allows


class Service:
    def __init__(self, process: Process, stop: threading.Event) -> None:
        self._process, self._topics, self._board, self._stop = process, process.topics, process.board, stop
        self._workers: dict[int, Worker] = {}
        self._member: Member | None = None
        self._owned: set[int] = set()
        self._said, self._joined = "", 0.0  # when it was last in the group, or began to join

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
        clock = self._process.clock
        try:
            if self._member is None:
                with closing(self._process.connect()) as client:
                    self._member = client.member(self._topics.members, self._topics.state)
                self._joined = clock.monotonic()
            if (owned := self._member.poll(0.1)) is not None:
                self._joined = clock.monotonic()
            elif clock.monotonic() > self._joined + _JOINING:
                raise BrokerError("could not join the group in time")
        except BrokerError as error:
            self._leave()
            clock.sleep(0.5)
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
                worker.stopping = True
            if worker.ended and not worker.fatal:
                del self._workers[number]
        for number in wanted - self._workers.keys():
            self._workers[number] = worker = Worker(number, self._process, self._id)
            worker.owned = number in self._owned
            self._process.clock.start(worker.name, worker.run)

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
        for worker in self._workers.values():
            worker.stopping = True
        self._process.clock.until(lambda: all(worker.ended for worker in self._workers.values()), _DRAIN)
        self._leave()

    def _leave(self) -> None:
        if self._member:
            self._member.close()
            self._member = None

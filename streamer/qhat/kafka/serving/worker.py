"""The thread that keeps one shard served: it restores, fences, serves, and after any failure starts again."""

import logging
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import NamedTuple

from qhat.kafka.clients.clock import Clock
from qhat.kafka.clients.interface import BrokerError, Client, Replaced
from qhat.kafka.clients.messages import Partition
from qhat.kafka.serving.hanging import end_hanging
from qhat.kafka.serving.history import History
from qhat.kafka.serving.replica import Replica
from qhat.kafka.serving.shard import Shard
from qhat.kafka.topics import Topics
from qhat.settings.loading import Settings
from qhat.settings.options import StoreOptions
from qhat.store.blocks import DamagedState
from qhat.store.file import DiskError, File, cannot_write
from qhat.store.journal import Journal
from qhat.web.board import Board

log = logging.getLogger("qhat")


class Process(NamedTuple):
    """What the threads of one `qhat run` share."""

    settings: Settings
    topics: Topics
    board: Board
    connect: Callable[[], Client]
    clock: Clock


class _Interrupted(Exception):
    """The worker was told to stop, or has lost its shard."""


class Worker:
    """While it does not own its shard, it follows the shard's state, and is ready to take over."""

    def __init__(self, number: int, process: Process, member: Callable[[], str]) -> None:
        self.name = f"shard {number}"
        self.owned = False  # as the group last said; set by the main thread, as `stopping` is
        self.stopping = self.ended = False
        self.fatal: BaseException | None = None
        self._number, self._member = number, member
        self._settings, self._topics, self._board, self._connect, self._clock = process
        self._trouble: str | None = None
        self._failures = 0  # since the last commit
        self._board.beat(self.name, "starting")

    def run(self) -> None:
        try:
            while not self.stopping:
                self._try()
        except BaseException as error:
            self.fatal = error
        finally:
            self._board.withdraw(self._number)
            self._board.forget(self.name)
            self.ended = True

    def _rest(self, seconds: float) -> bool:
        """Say whether it was told to stop."""
        return self._clock.until(lambda: self.stopping, seconds)

    def _try(self) -> None:
        try:
            with ExitStack() as stack:
                self._attempt(stack)
        except _Interrupted:
            self._board.withdraw(self._number)
            return
        except (BrokerError, Replaced) as error:
            self._trouble = f"paused: {error}"
        except DamagedState as error:
            self._trouble = f"paused: the state in topic {self._topics.state} is incomplete, as {error}"
        except sqlite3.OperationalError as error:
            self._trouble = f"paused: {cannot_write(error)}"
        except DiskError as error:
            log.warning("%s: the local store is damaged (%s), so it is rebuilt from Kafka", self.name, error)
        self._failures += 1
        self._beat()
        self._rest(min(0.1 * 2 ** min(self._failures, 10), 1.0))

    def _beat(self, doing: str | None = None) -> None:
        self._board.beat(self.name, self._trouble or doing)

    def _restoring(self) -> None:
        if self.stopping:
            raise _Interrupted
        if not self.owned:
            self._board.withdraw(self._number)
        self._beat("restoring state" if self.owned else None)

    def _wait(self, trouble: str) -> None:
        """Hold a batch for a second, while something that it needs is away."""
        self._beat(f"paused: {trouble}")
        if self._rest(1.0) or not self.owned:
            raise _Interrupted

    def _attempt(self, stack: ExitStack) -> None:
        client = stack.enter_context(closing(self._connect()))
        self._topics.check_present(client)
        file = File(self._settings.get(StoreOptions).state_dir, f"{self._topics.output[:200]}.{self._number}")
        journal = Journal(stack.enter_context(file))
        with closing(Replica(client, Partition(self._topics.state, self._number), journal, self._restoring)) as replica:
            replica.catch_up()  # refuses a newer format before anything is written
            while not self._confirmed(client):
                if not self.owned:
                    self._trouble = None
                self._restoring()
                self._rest(0.2)
                replica.catch_up()
            self._topics.check_shards(journal.shards)  # before the rightful owner is fenced
            History(client, self._topics).check_inputs(journal.cursors)
            writer = stack.enter_context(closing(client.writer(f"{self._topics.group}.{self._number}")))
            end_hanging(client, writer, self._topics, self._number)
            replica.catch_up()  # now that the last owner is fenced, this is all of it
            self._topics.check_shards(journal.shards)
        shard = stack.enter_context(
            Shard(self._number, self._settings, self._topics, client, writer, journal, replica, self._wait)
        )
        if not self._confirmed(client):  # had this process been frozen before it fenced, it would be the usurper
            raise _Interrupted
        log.info("%s: taken over, with %d ids waiting", self.name, journal.waiting.length)
        self._serve(shard)

    def _confirmed(self, client: Client) -> bool:
        """Ask the coordinator itself: a process that has just woken up still believes that it owns its shards."""
        return self.owned and self._number in client.members(self._topics.members).get(self._member(), ())

    def _serve(self, shard: Shard) -> None:
        """After any failure it starts again with new clients, which recover sooner than those that met it."""
        while self.owned and not self.stopping:
            if (view := shard.run_batch()) is not None:
                self._board.publish(self._number, view)
            self._trouble, self._failures = None, 0
            self._beat()
        if self.owned:
            shard.finish()
        raise _Interrupted

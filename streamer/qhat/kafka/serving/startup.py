"""What must hold before a process serves: its topics exist, and its state is for its number of shards."""

import logging
import threading
from contextlib import closing

from qhat.kafka.clients.interface import BrokerError, Client, Replaced
from qhat.kafka.serving.history import History, stored_layout
from qhat.kafka.serving.resharding import Resharding
from qhat.kafka.serving.worker import Process
from qhat.kafka.topics import Layout
from qhat.store.blocks import DamagedState
from qhat.store.file import DiskError, cannot_write
from qhat_core.errors import SetupError

log = logging.getLogger("qhat")

_ATTEMPTS = 10  # which outlast the time that Kafka takes to do without a broker


class _Stopped(Exception):
    """The process was told to stop."""


def prepare(process: Process, stop: threading.Event) -> None:
    """Raises `SetupError`: at once if no broker answers, or Kafka refuses."""
    shards, reached, failures = process.topics.shards, False, 0
    while not stop.is_set():
        try:
            with closing(process.connect()) as client:
                reached = True
                process.topics.use(stored_layout(client, process.topics) or Layout(shards))
                process.topics.prepare(client)
                history = History(client, process.topics)
                history.check_inputs()
                if process.topics.shards == shards and not history.leaving:
                    return
                _change_shards(process, client, shards, stop)
        except _Stopped:
            return
        except (BrokerError, Replaced) as error:
            refused = isinstance(error, BrokerError) and error.refuses("Authorization|PolicyViolation|InvalidConfig")
            if refused or not reached or (failures := failures + 1) == _ATTEMPTS:
                raise SetupError(str(error)) from None
            log.warning("paused: %s", error)
            process.board.beat("group", f"paused: {error}")
            process.clock.sleep(1)
        except DamagedState as error:
            raise SetupError(f"the state in topic {process.topics.state} is incomplete, as {error}") from None
        except DiskError as error:
            raise SetupError(cannot_write(error)) from None


def _change_shards(process: Process, client: Client, shards: int, stop: threading.Event) -> None:
    """Of the processes that want it, the one that is dealt the commands topic does it."""
    topics = process.topics
    words = f"changing from {topics.shards} shards to {shards}, once every process with {topics.shards} has stopped"
    if topics.shards == shards:
        words = f"going back to {shards} shards after a change that was interrupted, once every process has stopped"
    log.warning("%s", words)
    with closing(client.member(f"{topics.group}.resharding", topics.commands)) as member:

        def chosen(timeout: float = 0.0) -> bool:
            if stop.is_set():
                raise _Stopped
            process.board.beat("group", words)
            return bool(member.poll(timeout))

        def alive() -> None:
            chosen()

        while not chosen(0.2):
            pass
        while stored_layout(client, topics) == topics.layout:
            if chosen() and not client.members(topics.members):
                with Resharding(process, client, shards, alive) as resharding:
                    resharding.run()
                process.clock.until(lambda: stored_layout(client, topics) != topics.layout, 10, 0.5)
                return
            process.clock.sleep(0.5)

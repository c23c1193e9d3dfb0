"""Serving one shard, from the moment that its state is loaded until the first failure.

Invariants:
- Answers, dead letters, routed events, state and input positions commit together, or not at all.
- Metrics and log lines move only after that commit.
- After a failed turn, memory may be ahead of Kafka, so the caller throws this object away.
"""

import copy
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from qhat.engines import Calibration, unused_settings
from qhat.kafka import orders, routing
from qhat.kafka.client import Client, Writer
from qhat.kafka.hanging import await_marker
from qhat.kafka.history import History
from qhat.kafka.inputs import Inputs
from qhat.kafka.items import Decoder
from qhat.kafka.messages import Message, Partition
from qhat.kafka.replica import Replica
from qhat.kafka.step import Step
from qhat.kafka.thresholds import Thresholds
from qhat.kafka.topics import Topics
from qhat.notices import log_notice
from qhat.settings import Settings
from qhat.store.journal import Journal
from qhat.web.board import ShardView
from qhat_core.report import Report, report

log = logging.getLogger("qhat")
_RENEW = 3600.0  # seconds between commits of offsets that have not moved, which Kafka would in time forget
_PACE = 0.03  # seconds between commits, at least, unless there is a backlog
_ROWS = 40_000  # per commit, as a transaction that is too large would time out at every attempt
_EXPIRIES = 50_000  # per commit


class Shard(ExitStack):
    def __init__(
        self,
        number: int,
        settings: Settings,
        topics: Topics,
        client: Client,
        writer: Writer,
        journal: Journal,
        replica: Replica,
        wait: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._number, self._topics, self._writer, self._journal, self._replica = (
            number,
            topics,
            writer,
            journal,
            replica,
        )
        topics.check_shards(journal.shards)

        def room(*names: str | None) -> int:
            return min(int(client.config(name)["max.message.bytes"]) for name in names if name)

        self._step = Step(settings, topics, (journal.waiting, journal.settled), room(topics.output, topics.review))
        self._engine = self._step.engine
        self._decoder = Decoder(settings, wait)
        journal.open(self._engine)
        Calibration(settings).apply(self._engine)
        history = History(client, topics)
        self._start = history.begin(number, has_state=bool(journal.shards))
        self._step.messages += history.messages(self._start)
        cursors = journal.cursors if journal.shards else history.cursors(self._start)
        mine = partial(routing.is_read_by, number, topics)
        self._inputs = self.enter_context(
            closing(Inputs(client, client.reader(foreign=True), topics.inputs, mine, cursors))
        )
        self._orders = self.enter_context(
            closing(Inputs(client, client.reader(), [topics.commands], lambda _: True, cursors))
        )
        self._sources = [self._orders, self._inputs]  # the last one is what the engine is served from
        self._router = None
        if topics.shards > 1:
            slack = routing.slack(self._engine.join.max_wait)
            self._router = routing.Router(topics, number, slack)
            self._sources.append(self.enter_context(closing(routing.Routed(client, topics, number, slack, cursors))))
        self._thresholds = Thresholds(topics.thresholds, number, room(topics.thresholds))
        self._reports: dict[str, Report] = {}
        self._positions: dict[Partition, int] | None = None  # as committed
        self._end = replica.end()  # after the last commit
        self._checked = self._renewed = time.monotonic()
        self._unsaid = True  # whether settings that match no model have yet to be looked for
        self._turned = time.monotonic()

    def refresh(self) -> None:
        """Ask Kafka about the inputs. Unlike a turn, this can be tried again after it fails."""
        for source in self._sources:
            source.refresh()
        if time.monotonic() > self._checked + 1:
            self._replica.check()
            self._checked = time.monotonic()
        if time.monotonic() > self._renewed + _RENEW:
            self._positions, self._renewed = None, time.monotonic()

    def turn(self) -> ShardView:
        """Process and commit one batch, and give what may now be shown."""
        step, engine, served = self._step, self._engine, self._sources[-1]
        if all(source.caught_up() for source in self._sources):
            time.sleep(max(0.0, self._turned + _PACE - time.monotonic()))
        elapsed, self._turned = time.monotonic() - self._turned, time.monotonic()
        engine.join.budget = _EXPIRIES
        if self._router:
            decoded = self._decoder.items(self._inputs.take(0.01), step.refuse, _ROWS)
            routed = self._router.route(decoded, self._inputs.caught_up, step.refuse)
            step.messages += routed
            step.process(routing.unpack(served.take(0 if self._inputs.taken else 0.02)), self._writer.send)
        else:
            step.process(self._decoder.items(served.take(0.1), step.refuse, _ROWS), self._writer.send)
        records = self._inputs.taken + served.taken
        if not records and served.caught_up():
            # Silence is time passing too, but only silence that was watched: an outage must expire nothing.
            engine.advance(min(engine.now + min(elapsed, 1.0), time.time()) if engine.now else 0.0)
        lost = sum(source.lost for source in self._sources)
        for source in self._sources:
            source.lost = 0
        engine.totals.lost_input += lost
        engine.totals.filtered += self._decoder.filtered
        self._decoder.filtered = 0
        positions = self._inputs.positions() | served.positions()
        results = orders.obey(self._orders.take(0), engine, self._topics.commands, self._number)
        changed = records or lost or step.messages or results or engine.touched or positions != self._positions
        if changed or self._journal.busy or self._thresholds.due:
            self._commit(positions, results)
        lag = {partition: lag for source in self._sources[1:] for partition, lag in source.lag().items()}
        if self._unsaid and engine.totals.predictions and served.caught_up():
            self._unsaid = False
            for words in unused_settings(engine):
                log.warning("so far, %s", words)
        return ShardView(self._reports, copy.deepcopy(engine.totals), lag, self._inputs.held(), self._start.state_lost)

    def _commit(self, positions: dict[Partition, int], results: list[Message]) -> None:
        step, engine, topics = self._step, self._engine, self._topics
        cursors = {name: cursor for source in self._sources for name, cursor in source.cursors().items()}
        stored = self._journal.write(engine, topics.shards, self._journal.cursors | cursors, self._end)
        reports = {
            name: report(model) if name in engine.touched else self._reports[name]
            for name, model in engine.models.items()
        }
        step.messages += [Message(topics.state, key, value, (), self._number) for key, value in stored]
        step.messages += results + self._thresholds.messages(engine, reports, engine.touched, at_once=bool(results))
        self._writer.commit(step.messages, topics.group, positions if positions != self._positions else {})
        self._end = await_marker(self._replica.end, self._end)
        self._positions, self._reports, step.messages = positions, reports, []
        engine.touched.clear()
        for result in results:
            orders.log_result(result)
        for notice in step.notices:
            log_notice(notice)
        step.notices.clear()

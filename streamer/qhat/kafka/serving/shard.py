"""Serving one shard, from the moment that its state is loaded until the first failure.

Invariants:
- Answers, dead letters, routed events, state and input positions commit together, or not at all.
- Metrics and log lines move only after that commit.
- After a failed batch, memory may be ahead of Kafka, so the caller throws this object away.
"""

import copy
import logging
import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain

from qhat.files.calibration import calibrate
from qhat.kafka import commands
from qhat.kafka.clients.interface import Client, Writer
from qhat.kafka.clients.messages import Message, Partition
from qhat.kafka.serving.agenda import Agenda
from qhat.kafka.serving.hanging import await_marker
from qhat.kafka.serving.history import History
from qhat.kafka.serving.replica import Replica
from qhat.kafka.sink.outbox import Outbox
from qhat.kafka.sink.thresholds import Thresholds
from qhat.kafka.source import routing
from qhat.kafka.source.decoder import Decoder
from qhat.kafka.source.inputs import Commands, Inputs
from qhat.kafka.topics import Topics
from qhat.pipeline import log_alarm
from qhat.settings.loading import Settings
from qhat.settings.options import MappingOptions
from qhat.store.journal import Journal
from qhat.web.board import ShardView
from qhat_core.effects import Effects, Result
from qhat_core.events import Event, Skipped

log = logging.getLogger("qhat")
_RENEW = 3600.0  # seconds between commits of offsets that have not moved, which Kafka would in time forget
_PACE = 0.03  # seconds between commits, at least, unless there is a backlog
_LAZY = 0.5  # and between those that would write nothing but state
_EVENTS = 40_000  # per commit, as a transaction that is too large would time out at every attempt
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
        self._number, self._topics, self._client, self._clock = number, topics, client, client.clock
        self._writer, self._journal, self._replica = writer, journal, replica

        def room(*names: str | None) -> int:
            return min(int(client.config(name)["max.message.bytes"]) for name in names if name)

        self._decoder = Decoder(settings, wait)
        self._outbox = Outbox(topics, settings.get(MappingOptions), room(topics.output, topics.review, topics.outcomes))
        self._thresholds = Thresholds(topics.thresholds, number, room(topics.thresholds), self._clock)
        self.pipeline = journal.open(settings.engine())
        calibrate(self.pipeline, settings)
        history = History(client, topics)
        self._start = history.begin(number, has_state=bool(journal.shards))
        self._unsent = history.messages(self._start)
        cursors = journal.cursors if journal.shards else history.cursors(self._start)
        mine = partial(routing.is_read_by, number, topics)
        with ExitStack() as stack:
            self._inputs = stack.enter_context(
                closing(Inputs(client, client.reader(foreign=True), topics.read, mine, cursors))
            )
            self._commands = stack.enter_context(
                closing(Commands(client, client.reader(), [topics.commands], bool, cursors))
            )
            self._sources, self._router = [self._commands, self._inputs], None  # the engine is served from the last
            if topics.shards > 1:
                slack = routing.slack(self.pipeline.engine.config.max_wait)
                self._router = routing.Router(topics, number, slack)
                self._sources.append(
                    stack.enter_context(closing(routing.Routed(client, topics, number, slack, cursors)))
                )
            replica.end()
            self.push(stack.pop_all())
        self._agenda = Agenda(
            number, topics, self._commands, self._inputs, self._sources[-1], self._obey, history.firsts
        )
        self._commanded = False  # whether a command has changed a model since the last commit
        self._positions: dict[Partition, int] | None = None  # as committed
        self._checked = self._renewed = self._ran = self._committed = self._next_view = self._clock.monotonic()
        self._changed = set(self.pipeline.unsaved)  # the models, since the last commit
        self._urgent = self._draining = False
        self._unsaid = True  # whether settings that match no model have yet to be looked for

    def _refresh(self) -> None:
        for source in self._sources:
            source.refresh()
        if (now := self._clock.monotonic()) > self._checked + 1:
            self._replica.check()
            self._checked = now
        if now > self._renewed + _RENEW:
            self._positions, self._renewed = None, now

    def run_batch(self) -> ShardView | None:
        """Process one batch. Give what may now be shown, if that is committed and due."""
        self._refresh()
        clock, pipeline, served = self._clock, self.pipeline, self._sources[-1]
        if all(source.caught_up() for source in self._sources):
            clock.sleep(max(0.0, self._ran + _PACE - clock.monotonic()))
        elapsed, self._ran = clock.monotonic() - self._ran, clock.monotonic()
        self._agenda.read()
        if self._draining:
            self._agenda.drain()
        for effects in pipeline.pump(self._read(), expiries=_EXPIRIES):
            self._send(effects)
            del effects  # kafka-python's tracebacks keep this frame alive until a collection, and events can be large
        records = self._inputs.taken + served.taken
        last = [Skipped(lost=sum(source.take_lost() for source in self._sources)), *self._outbox.oversized]
        self._outbox.oversized = []
        if not records and served.caught_up() and pipeline.engine.join.order:
            # Silence is time passing too, but only silence that was watched: an outage must expire nothing.
            watched = pipeline.engine.now + min(elapsed, 1.0) if pipeline.engine.now else math.inf
            last.append(Event(min(watched, clock.time())))
        self._send(pipeline.run(last, 0 if records else _EXPIRIES))
        self._agenda.advance(self._draining)
        self._unsent += self._agenda.messages
        positions = self._inputs.positions() | served.positions()
        self._thresholds.earn(served.size)
        if self._urgent or self._unsent or self._outbox.news or self._journal.busy or self._positions is None:
            self._commit()
        elif pipeline.fresh or positions != self._positions or self._thresholds.due:
            if clock.monotonic() < self._committed + _LAZY:
                return None
            self._commit()
        if self._unsaid and pipeline.engine.totals.predictions and served.caught_up():
            self._unsaid = False
            for words in pipeline.unused_settings():
                log.warning("so far, %s", words)
        return self._view() if clock.monotonic() >= self._next_view else None

    def _obey(self, order: commands.Order, dry_run: bool) -> commands.Result:
        absent = not self.pipeline.engine.models.named(order.model)
        effects = self.pipeline.run([order.command(dry_run)], 0)
        self._send(effects)
        (result,) = (notice for notice in effects.notices if isinstance(notice, Result))
        self._commanded |= result.applied
        return commands.as_result(self._number, result, absent)

    def _view(self) -> ShardView:
        """Reports of many models are slow to make, so they get a tenth of the time at most."""
        pipeline, began = self.pipeline, self._clock.monotonic()
        reports, now = pipeline.reports(), self._clock.monotonic()
        self._next_view = now + min(9 * (now - began), 5.0)
        lag = {partition: lag for source in self._sources[1:] for partition, lag in source.lag().items()}
        totals = copy.deepcopy(pipeline.engine.totals)
        about = self._inputs.held(), self._start.state_lost, self._topics.underreplicated
        return ShardView(reports, totals, lag, *about)

    def finish(self) -> None:
        """Leave the next owner no events to run again, and a local store that is up to date."""
        self._refresh()
        self._commit(last=True)

    def drain(self, alive: Callable[[], None]) -> None:
        """Take no more input. Serve what has already been routed here, and the commands that all have voted on."""
        self._draining, sources = True, [each for each in self._sources if each is not self._inputs]
        if isinstance(routed := self._sources[-1], routing.Routed):
            routed.slack = math.inf
        self._refresh()
        self.run_batch()
        while any(lag for source in sources for lag in source.lag().values()):
            alive()
            self.run_batch()
        self.finish()

    def _read(self) -> Iterable[Event]:
        if self._draining:
            return () if self._router is None else routing.unpack(self._sources[-1].take(0.02))
        if self._router is None:
            return self._decoder.events(self._inputs.take(0.1), _EVENTS)
        own = self._router.route(self._decoder.events(self._inputs.take(0.01), _EVENTS))
        reached = self._clock.time() if self._inputs.caught_up() else self._agenda.routed_until()
        self._unsent += self._router.messages(reached)
        return chain(own, routing.unpack(self._sources[-1].take(0 if self._inputs.taken else 0.02)))

    def _send(self, effects: Effects) -> None:
        """Hand messages to the client while they are in the processor's cache."""
        self._outbox.add(effects)
        self._changed.update(effects.changed)
        if messages := self._outbox.take():
            self._urgent = True
            self._writer.send(messages)

    def _commit(self, last: bool = False) -> None:
        positions, self._committed = self._inputs.positions() | self._sources[-1].positions(), self._clock.monotonic()
        pipeline, topics, news, end = self.pipeline, self._topics, self._outbox.news, self._replica.last_end
        thresholds = self._thresholds.messages(pipeline.engine.models.by_name, self._changed, self._commanded)
        messages = self._unsent + thresholds
        cursors = self._agenda.cursors() | self._inputs.cursors() | self._sources[-1].cursors()
        whole = last or self._journal.copy_due(self._committed)
        stored = self._journal.write(pipeline, topics.shards, self._journal.cursors | cursors, end, whole)
        messages += [Message(topics.state, key, value, (), self._number) for key, value in stored]
        self._writer.commit(messages, topics.group, positions if positions != self._positions else {})
        await_marker(self._client, self._replica.end, end + len(stored))
        self._positions, self._unsent, self._outbox.news = positions, [], []
        self._changed, self._urgent, self._commanded = set(), False, False
        if not self._draining:
            self._replica.save_copy(end + len(stored) - 1, stored[-1][1] or b"", last)
        for each in news:
            log_alarm(each)
        self._agenda.committed()

"""When a shard carries out each command: after the input that came before it, and only if all shards can.

A command takes its turn in the order of the topic, and later input waits for it. With several shards:

1. Each shard routes its input from before the command, and votes to say so. It routes no more until step 3.
2. With all those votes in, each serves what was routed to it, tries the command, and votes with what came of that.
3. With all those votes in, each draws the same conclusion from them, and obeys or refuses.

Votes and results commit with the shard's state, so whoever takes it over reads from the topic how far it had got.
A `freeze` does not wait. It acts at once, and again after each earlier `resume`, which so cannot undo it. Only if the
backlog may yet begin its model does it take its turn too.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from qhat.kafka import commands
from qhat.kafka.clients.messages import Message, Record
from qhat.kafka.commands import RESULT, VOTE, Order, Result, Vote
from qhat.kafka.source.inputs import Inputs
from qhat.kafka.topics import Topics
from qhat.store.blocks import Cursor

log = logging.getLogger("qhat")


class Item(NamedTuple):
    """A command that is not yet behind this shard."""

    offset: int
    time: float
    order: Order


class Agenda:
    """`topic` reads the commands, `inputs` this shard's share of the input, and `served` what its engine takes.

    `run` gives a command to the engine, for real or as a dry run. `firsts` has the offset at which each id first came.
    """

    def __init__(
        self,
        shard: int,
        topics: Topics,
        topic: Inputs,
        inputs: Inputs,
        served: Inputs,
        run: Callable[[Order, bool], Result],
        firsts: dict[str, int],
    ) -> None:
        self._shard = shard
        self._topics = topics
        self._topic = topic
        self._inputs = inputs
        self._served = served
        self._run = run
        self._firsts = firsts
        self._items: list[Item] = []
        self._hastened: set[str] = set()  # the freezes that have acted ahead of their turn
        # By command, and then by shard.
        self._routed: defaultdict[str, set[int]] = defaultdict(set)
        self._trials: defaultdict[str, dict[int, Result]] = defaultdict(dict)
        self._results: dict[str, Result] = {}  # of this shard
        self._known: int | None = None  # the offset before which lies all that the last owner wrote
        self.messages: list[Message] = []  # for the next commit
        self._unsaid: list[Result] = []

    def read(self) -> None:
        """Before each batch of input: take what is new on the topic, and hold back what came after a command."""
        if self._known is None:
            (self._known,) = self._topic.written().values()
        while records := list(self._topic.take(0 if self._topic.caught_up() else 0.1)):
            for record in records:
                self._note(record)
        if self._is_informed():
            for item in self._items:
                if self._is_freeze(item) and item.order.id not in self._results.keys() | self._hastened:
                    self._hasten(item)
        self._hold()
        if not self._topic.caught_up():  # a command that is still unread may be the earliest
            self._inputs.hold(-math.inf)
            self._served.hold(-math.inf)

    def drain(self) -> None:
        """After `read`, when no more is routed: obey what all shards have tried, and then let through all that was."""
        if self._is_current():
            self.advance(draining=True)
            self._served.hold(None)

    def routed_until(self) -> float | None:
        """The time of the command that this shard's router has reached, and waits at."""
        return next((item.time for item in self._unanswered()[:1] if self._has_routed(item)), None)

    def advance(self, draining: bool = False) -> None:
        """After each batch of input: take the commands as far as they can go. While `draining`, none begins."""
        if not self._is_current():
            return
        if self._inputs is not self._served and not draining and self._vote_if_routed():
            return  # what it has routed must first be committed
        while self._items and self._settle(self._items[0], draining):
            done = self._items.pop(0).order
            self._routed.pop(done.id, None)
            self._trials.pop(done.id, None)
            self._results.pop(done.id, None)
            self._hastened.discard(done.id)
            self._freeze_again(done)
            self._hold()

    def cursors(self) -> dict[str, Cursor]:
        """The topic is read again from the first command that still waits."""
        cursors = self._topic.cursors()
        for item in self._items[:1]:
            cursors[self._topics.commands].offsets[0] = item.offset
            cursors[self._topics.commands].times[0] = item.time
        return cursors

    def committed(self) -> None:
        """Log the results that `messages` held."""
        for result in self._unsaid:
            verb = "went" if result.applied else "would go"
            words = [f"qhat of {each.model!r} {verb} from {each.before} to {each.after}" for each in result.changes]
            words += [repr(each) for each in (result.error, result.warning) if each]
            log.info("shard %d: command %r: %s", self._shard, result.id, "; ".join(words))
        self.messages = []
        self._unsaid = []

    def _is_informed(self) -> bool:
        (position,) = self._topic.positions().values()
        return self._known is not None and position >= self._known

    def _is_current(self) -> bool:
        return self._is_informed() and self._topic.caught_up()

    def _is_freeze(self, item: Item) -> bool:
        return item.order.action == "freeze"

    def _is_listed(self, id: str) -> bool:
        return any(item.order.id == id for item in self._items)

    def _note(self, record: Record) -> None:
        if record.key not in commands.NOT_COMMANDS:
            order = commands.read_order(record)
            if self._firsts.setdefault(order.id, record.offset) == record.offset:
                self._items.append(Item(record.offset, record.time, order))
            else:
                log.warning("shard %d: command %r has come before, and is passed over", self._shard, order.id)
        with suppress(msgspec.DecodeError):
            if record.key == VOTE:
                self._count(msgspec.json.decode(record.value or b"", type=Vote))
            elif record.key == RESULT:
                self._take(msgspec.json.decode(record.value or b"", type=Result))

    def _count(self, vote: Vote) -> None:
        if vote.layout == self._topics.layout.changes and self._is_listed(vote.command):
            self._routed[vote.command].add(vote.shard)
            if vote.trial is not None:
                self._trials[vote.command].setdefault(vote.shard, vote.trial)

    def _take(self, result: Result) -> None:
        """A result stands for both votes of a shard that gave none, as one of an older release does."""
        self._count(Vote(result.id, self._topics.layout.changes, result.shard, result))
        if result.shard == self._shard and self._is_listed(result.id):
            self._results[result.id] = result

    def _unanswered(self) -> list[Item]:
        return [item for item in self._items if item.order.id not in self._results]

    def _has_routed(self, item: Item) -> bool:
        return self._shard in self._routed[item.order.id]

    def _hold(self) -> None:
        time = next((item.time for item in self._unanswered()), None)
        self._inputs.hold(time)
        self._served.hold(time)

    def _hasten(self, item: Item) -> None:
        """Freeze now. That settles it, unless the model has yet to begin, or will first be removed and begin again."""
        self._hastened.add(item.order.id)
        result = self._run(item.order, False)
        earlier = [each.order for each in self._unanswered() if each.offset < item.offset]
        if not (result.absent or any(commands.may_remove(order, item.order.model) for order in earlier)):
            self._answer(result)

    def _settle(self, item: Item, draining: bool) -> bool:
        """Return True once the command has its result."""
        order = item.order
        if order.id in self._results:
            return True
        if not draining and self._shard not in self._trials[order.id] and self._has_its_turn(order):
            if self._topics.shards == 1 or order.dry_run:
                self._answer(self._run(order, order.dry_run))
                return True
            self._vote(order, self._run(order, True))
        trials = self._trials[order.id]
        if not trials.keys() >= set(range(self._topics.shards)):
            return False
        objection = commands.dissent(order, sorted(trials.values(), key=lambda each: each.shard))
        if objection is None:
            self._answer(self._run(order, False))
        else:
            self._answer(msgspec.structs.replace(trials[self._shard], error=objection, absent=False))
        return True

    def _has_its_turn(self, order: Order) -> bool:
        """Whether this shard's engine has had all the input that came before the command."""
        routed = self._inputs is self._served or len(self._routed[order.id]) >= self._topics.shards
        return routed and self._served.is_through()

    def _vote_if_routed(self) -> bool:
        for item in self._unanswered()[:1]:
            if not self._has_routed(item) and self._inputs.is_through():
                self._vote(item.order, None)
                return True
        return False

    def _vote(self, order: Order, trial: Result | None) -> None:
        vote = Vote(order.id, self._topics.layout.changes, self._shard, trial)
        self._count(vote)
        self._write(VOTE, vote)

    def _answer(self, result: Result) -> None:
        self._results[result.id] = result
        self._unsaid.append(result)
        self._write(RESULT, result)

    def _write(self, key: bytes, value: Vote | Result) -> None:
        self.messages.append(Message(self._topics.commands, key, msgspec.json.encode(value), (), 0))

    def _freeze_again(self, done: Order) -> None:
        for item in self._items if done.action == "resume" else ():
            if self._is_freeze(item):
                self._run(item.order, False)

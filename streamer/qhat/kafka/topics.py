"""The names of qhat's topics, and making sure that they exist."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from qhat.kafka.clients.interface import MESSAGE_BYTES, QUICK, BrokerError, Client, Topic
from qhat.settings.options import TopicOptions
from qhat_core.config import require

T = TypeVar("T")
log = logging.getLogger("qhat")
_LARGE = {"max.message.bytes": str(MESSAGE_BYTES)}
_COMPACTED = {  # only closed segments are compacted, so close them early
    "cleanup.policy": "compact",
    "segment.bytes": str(32 << 20),
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.2",
}


def sent_labels(options: TopicOptions) -> str:
    """The topic of `qhat send`, whose labels are in qhat's own fields whatever the inputs are like."""
    return f"{options.output}.sent-labels"


def describe(client: Client, name: str) -> Topic:
    if (topic := client.topics([name]).get(name)) is None:
        raise BrokerError(f"topic {name} does not exist")
    return topic


def _patiently(client: Client, ask: Callable[[], T]) -> T:
    """Each broker learns of a new topic in its own time, so one can deny what another has just confirmed."""
    deadline = client.clock.monotonic() + QUICK
    while client.clock.monotonic() < deadline:
        with suppress(BrokerError):
            return ask()
        client.clock.sleep(0.1)
    return ask()


class Topics:
    """A deployment is named after its output topic, so two deployments never share a group or a topic."""

    def __init__(self, options: TopicOptions, shards: int) -> None:
        self.shards = shards
        self.predictions = frozenset(options.predictions)
        self.labels = frozenset(options.labels)
        self.inputs = sorted(self.predictions | self.labels)
        self.output = options.output
        self.dead_letters = options.dead_letters or f"{self.output}.dead-letters"
        self.review, self.outcomes = options.review, options.outcomes
        self.sent = sent_labels(options)
        self.group = f"qhat.{self.output}"
        self.members = f"{self.group}.members"  # the group that deals out shards; `group` holds the input offsets
        self.state = f"{self.output}.state"
        self.commands = f"{self.output}.commands"
        self.thresholds = f"{self.output}.thresholds"
        self.routed = f"{self.output}.routed"
        own = [
            self.output,
            self.dead_letters,
            self.state,
            self.routed,
            self.commands,
            self.thresholds,
            *filter(None, [self.review, self.outcomes]),
        ]
        for name in (*self.inputs, *own):
            require(bool(re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name)), f"{name!r} is not a legal name for a topic")
        for name in own:
            require(name not in self.inputs, f"topic {name} cannot be both read and written")
            require(own.count(name) == 1, f"topic {name} cannot serve two purposes")
        self.own: dict[str, tuple[int | None, dict[str, str]]] = {  # what qhat writes: partitions, and settings
            self.output: (None, _LARGE),
            self.dead_letters: (None, {}),
            self.state: (self.shards, _COMPACTED),
            self.commands: (1, {**_LARGE, "cleanup.policy": "delete", "retention.ms": "-1"}),
            self.thresholds: (None, {**_LARGE, **_COMPACTED}),
        }
        self.own |= {name: (None, _LARGE) for name in (self.review, self.outcomes) if name}
        self.read = self.inputs  # and the topic of `qhat send`, once that is known to exist
        if self.shards > 1:
            week = str(7 * 86400_000)
            self.own[self.routed] = (self.shards**2, {**_LARGE, "cleanup.policy": "delete", "retention.ms": week})

    def prepare(self, client: Client) -> None:
        """Check the inputs, and make whichever of qhat's own topics are missing."""
        found = client.topics([*self.inputs, *self.own, self.sent])
        for name in self.inputs:
            require(name in found, f"the input topic {name} does not exist")
        for name, (partitions, config) in self.own.items():
            if name not in found:
                client.create(name, partitions, config)
                found[name] = _patiently(client, partial(describe, client, name))
            if name == self.state:
                self.check_shards(found[name].partitions)
            require(
                partitions in (None, found[name].partitions),
                f"topic {name} needs {partitions} partitions; delete it, and qhat will make it again",
            )
        require(
            _patiently(client, lambda: client.config(self.state))["cleanup.policy"] == "compact",
            f"topic {self.state} must have cleanup.policy=compact, or Kafka would delete live state",
        )
        try:
            if self.sent not in found:
                client.create(self.sent, 1, {})
                _patiently(client, partial(describe, client, self.sent))
            self.read = sorted({*self.inputs, self.sent})
        except BrokerError as error:
            log.warning("qhat send will not work until topic %s is made, and qhat is restarted: %s", self.sent, error)

    def check_present(self, client: Client) -> None:
        if missing := sorted(self.own.keys() - client.topics(self.own).keys()):
            raise BrokerError(f"topic {missing[0]} does not exist; make it again, or restart qhat, which will")

    def check_shards(self, stored: int | None) -> None:
        require(
            stored in (None, self.shards),
            f"shards is {self.shards}, but the state in {self.state} is for {stored}; either keep shards at {stored}, "
            "or run with a new --output, which rebuilds the state from the input topics, and then switch readers to it",
        )

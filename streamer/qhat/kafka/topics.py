"""The names of qhat's topics, and making sure that they exist."""

import logging
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import product
from typing import NamedTuple, TypeVar

from qhat.kafka.clients.interface import MESSAGE_BYTES, QUICK, BrokerError, Client, Topic
from qhat.settings.options import TopicOptions
from qhat_core.config import require

T = TypeVar("T")
log = logging.getLogger("qhat")
# The values that a setting may have, the best first. A cluster can refuse some, and None leaves it to its default.
Choices = Mapping[str, tuple[object, ...]]
_LARGE: Choices = {"max.message.bytes": (MESSAGE_BYTES, 8 << 20, None)}
_COMPACTED: Choices = {  # only closed segments are compacted, so close them early
    "cleanup.policy": ("compact",),
    "segment.bytes": (50 << 20, None),
    "segment.ms": (600_000, None),
    "min.cleanable.dirty.ratio": (0.2, None),
}


class Layout(NamedTuple):
    """Kafka cannot take partitions away, so each change of the number of shards moves to new topics."""

    shards: int
    changes: int = 0


def _kept(milliseconds: int) -> Choices:
    return {**_LARGE, "cleanup.policy": ("delete", None), "retention.ms": (milliseconds, None)}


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


def _create(client: Client, name: str, partitions: int | None, choices: Choices, replicas: int) -> Topic:
    """With the best settings that the cluster allows."""
    choices = {**choices, "min.insync.replicas": (2, None) if replicas > 2 else (None,)}
    attempts = list(product(*choices.values()))
    for values in attempts:
        config = {key: str(value) for key, value in zip(choices, values, strict=True) if value is not None}
        try:
            client.create(name, partitions, config, replicas if replicas > 1 else None)
            break
        except BrokerError as error:
            if values is attempts[-1] or not error.refuses("PolicyViolation|InvalidConfig|InvalidRequest"):
                raise
    if refused := [key for key, value in zip(choices, values, strict=True) if value != choices[key][0]]:
        log.info("topic %s is made within what the cluster allows for %s", name, ", ".join(refused))
    return _patiently(client, partial(describe, client, name))


class Topics:
    """A deployment is named after its output topic, so two deployments never share a group or a topic."""

    def __init__(self, options: TopicOptions, shards: int) -> None:
        self.predictions = frozenset(options.predictions)
        self.labels = frozenset(options.labels)
        self.inputs = sorted(self.predictions | self.labels)
        self.output = options.output
        self.dead_letters = options.dead_letters or f"{self.output}.dead-letters"
        self.review, self.outcomes = options.review, options.outcomes
        self.sent = sent_labels(options)
        self.group = f"qhat.{self.output}"
        self.members = f"{self.group}.members"  # the group that deals out shards; `group` holds the input offsets
        self.commands = f"{self.output}.commands"
        self.thresholds = f"{self.output}.thresholds"
        self.read = self.inputs  # and the topic of `qhat send`, once that is known to exist
        self.underreplicated: dict[str, int] = {}  # the replicas that each has fewer than the inputs
        self.use(Layout(shards))

    def use(self, layout: Layout) -> None:
        self.layout, self.shards, suffix = (
            layout,
            layout.shards,
            f".{layout.changes}.{layout.shards}" * bool(layout.changes),
        )
        self.state, self.routed = f"{self.output}.state{suffix}", f"{self.output}.routed{suffix}"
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
        self.own: dict[str, tuple[int | None, Choices]] = {  # what qhat writes: partitions, and settings
            self.output: (None, _LARGE),
            self.dead_letters: (None, {}),
            self.state: (self.shards, _COMPACTED),
            self.commands: (1, _kept(-1)),
            self.thresholds: (None, {**_LARGE, **_COMPACTED}),
        }
        self.own |= {name: (None, _LARGE) for name in (self.review, self.outcomes) if name}
        if self.shards > 1:
            self.own[self.routed] = (self.shards**2, _kept(7 * 86400_000))

    def prepare(self, client: Client) -> None:
        """Check the inputs, and make whichever of qhat's own topics are missing, replicated as the inputs are."""
        found = client.topics([*self.inputs, *self.own, self.sent])
        for name in self.inputs:
            require(name in found, f"the input topic {name} does not exist")
        replicas = max(found[name].replicas for name in self.inputs)
        for name, (partitions, choices) in self.own.items():
            found[name] = found.get(name) or _create(client, name, partitions, choices, replicas)
            require(
                partitions in (None, found[name].partitions),
                f"topic {name} needs {partitions} partitions; delete it, and qhat will make it again",
            )
        require(
            _patiently(client, lambda: client.config(self.state))["cleanup.policy"] == "compact",
            f"topic {self.state} must have cleanup.policy=compact, or Kafka would delete live state",
        )
        try:
            found[self.sent] = found.get(self.sent) or _create(client, self.sent, 1, {}, replicas)
            self.read = sorted({*self.inputs, self.sent})
        except BrokerError as error:
            if not error.refuses("Authorization|PolicyViolation"):
                raise
            log.warning("qhat send will not work until topic %s is made, and qhat is restarted: %s", self.sent, error)
        ours = {name: topic.replicas for name, topic in found.items() if name not in self.inputs}
        self.underreplicated = {name: replicas - count for name, count in ours.items() if count < replicas}
        if self.underreplicated:
            names = ", ".join(sorted(self.underreplicated))
            log.warning("these topics have fewer replicas than the inputs' %d, so add some: %s", replicas, names)

    def check_present(self, client: Client) -> None:
        if missing := sorted(self.own.keys() - client.topics(self.own).keys()):
            raise BrokerError(f"topic {missing[0]} does not exist; make it again, or restart qhat, which will")

    def check_shards(self, stored: int | None) -> None:
        """Given the number in the last block of the state, which is negative once that has been left for another."""
        require(
            stored in (None, self.shards),
            f"the state in {self.state} is no longer for {self.shards} shards; start with --shards {abs(stored or 0)}",
        )

"""The names of qhat's topics, and making sure that they exist."""

import re

from qhat.kafka.client import MESSAGE_BYTES, Client
from qhat.options import TopicOptions
from qhat_core.config import require


class Topics:
    """A deployment is named after its output topic, so two deployments never share a group or a topic."""

    def __init__(self, options: TopicOptions) -> None:
        self.predictions = frozenset(options.predictions)
        self.labels = frozenset(options.labels)
        self.inputs = sorted(self.predictions | self.labels)
        self.output = options.output
        self.dead_letters = options.dead_letters or f"{self.output}.dead-letters"
        self.group = f"qhat.{self.output}"
        own = [self.output, self.dead_letters]
        for name in (*self.inputs, *own):
            require(bool(re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name)), f"{name!r} is not a legal name for a topic")
        for name in own:
            require(name not in self.inputs, f"topic {name} cannot be both read and written")
            require(own.count(name) == 1, f"topic {name} cannot serve two purposes")

    def prepare(self, client: Client) -> None:
        """Check the inputs, and make whichever of qhat's own topics are missing."""
        own = {self.output: {"max.message.bytes": str(MESSAGE_BYTES)}, self.dead_letters: {}}
        found = client.topics([*self.inputs, *own])
        for name in self.inputs:
            require(name in found, f"the input topic {name} does not exist")
        for name, config in own.items():
            if name not in found:
                client.create(name, None, config)

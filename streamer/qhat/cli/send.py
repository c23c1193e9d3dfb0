"""`qhat send`: a file of labels, into a running deployment."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from qhat.cli.progress import BadLines, with_progress
from qhat.files import Source
from qhat.kafka.clients import connect
from qhat.kafka.clients.interface import BrokerError
from qhat.kafka.clients.messages import Message
from qhat.kafka.topics import sent_labels
from qhat.reading.decode import encode
from qhat.reading.times import AmbiguousDate, seconds
from qhat.settings.loading import Settings
from qhat.settings.options import MappingOptions, TopicOptions
from qhat_core.config import require
from qhat_core.errors import Rejected, SetupError
from qhat_core.values import check_label, identifier, optional

_BATCH = 2000  # labels


def _messages(source: Source, topic: str, date_order: str | None, bad: BadLines) -> Iterator[Message]:
    for where, pair in with_progress("Sending", source, (False, True)):
        try:
            if isinstance(pair, Rejected):
                raise pair
            fields = pair.label or {}
            label = {"id": (id := identifier(fields.get("id"))), "label": check_label(fields.get("label"))}
            label |= {key: value for key in ("model", "horizon") if (value := optional(fields, key))}
            if pair.labelled_at not in (None, ""):
                label["time"] = seconds(pair.labelled_at, date_order)
            yield Message(topic, id.encode(), encode(label))
        except AmbiguousDate as error:
            raise SetupError(f"{where}: {error}") from None
        except Rejected as error:
            bad.report(where, error)


def main(settings: Settings, file: str) -> int:
    settings.need("bootstrap", "output")
    topic, sent, bad = sent_labels(settings.get(TopicOptions)), 0, BadLines()
    try:
        with Source(file, settings, look_ahead=1000) as source, closing(connect(settings)) as client:
            require(
                topic in client.topics([topic]), f"topic {topic} does not exist; is qhat running with this --output?"
            )
            messages = _messages(source, topic, settings.get(MappingOptions).date_order, bad)
            with closing(client.writer(None)) as writer:
                while batch := list(islice(messages, _BATCH)):
                    writer.commit(batch)
                    sent += len(batch)
    except BrokerError as error:
        raise SetupError(f"{error}; {sent:,} labels were sent, and it is safe to send the file again") from None
    require(bool(sent), f"{source.name} has no usable label")
    print(f"Sent {sent:,} labels, and refused {bad.count:,} rows.")
    return 0

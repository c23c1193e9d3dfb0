"""From input records to events that are ready for the engine."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from qhat.decode import decode, parts
from qhat.kafka.client import Record
from qhat.kafka.topics import Topics
from qhat_core.errors import Rejected

Origin = tuple[str, int, int]  # a topic, partition and offset
Refuse = Callable[[Origin, Rejected, bytes | None], None]


class Item(Struct, array_like=True, gc=False):
    time: float
    origin: Origin
    predicted: bool
    labelled: bool
    event: dict[str, Any]
    raw: bytes | None = None  # for a dead letter


def items(records: Iterable[Record], topics: Topics, refuse: Refuse) -> Iterator[Item]:
    for record in records:
        topic, number = record.partition
        try:
            event = decode(record.value)
            predicted, labelled = parts(event)
        except Rejected as error:
            refuse((topic, number, record.offset), error, record.value)
            continue
        if predicted and labelled:
            # Beside a model's output, `label` is often the predicted class; beside a label, the output is an echo.
            predicted, labelled = topic in topics.predictions, topic in topics.labels
        yield Item(record.time, (topic, number, record.offset), predicted, labelled, event, record.value)

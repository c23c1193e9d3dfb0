"""From a batch of records to the messages of one transaction."""

from collections.abc import Sequence

from qhat.decode import decode, encode, parts
from qhat.engines import new_engine
from qhat.kafka.client import Message, Record
from qhat.kafka.letters import dead_letter, origin
from qhat.kafka.topics import Topics
from qhat.settings import Settings
from qhat_core.engine import Notice, UnusableLabel
from qhat_core.errors import Rejected


class Step:
    def __init__(self, settings: Settings, topics: Topics) -> None:
        self.engine = new_engine(settings, self._notify)
        self.notices: list[Notice] = []  # to log once they are committed
        self._topics = topics
        self._messages: list[Message] = []

    def process(self, records: Sequence[Record]) -> list[Message]:
        self._messages = []
        for record in records:
            try:
                self._handle(record)
            except Rejected as error:
                self.engine.count_rejected(error)
                self._refuse(origin(*record.partition, record.offset), error, record.value)
        return self._messages

    def _handle(self, record: Record) -> None:
        engine, topics = self.engine, self._topics
        engine.advance(record.time)
        event = decode(record.value)
        predicted, labelled = parts(event)
        if predicted and labelled:
            # Beside a model's output, `label` is often the predicted class; beside a label, the output is an echo.
            predicted, labelled = record.partition.topic in topics.predictions, record.partition.topic in topics.labels
        if predicted:
            answer = engine.predict(event)
            self._messages.append(Message(topics.output, answer.id.encode(), encode(answer.to_dict())))
        if labelled:
            engine.learn(event, origin(*record.partition, record.offset))

    def _refuse(self, source: str, error: Rejected, value: bytes | None) -> None:
        self._messages.append(dead_letter(self._topics.dead_letters, source, error, value))

    def _notify(self, notice: Notice) -> None:
        if isinstance(notice, UnusableLabel) and notice.origin:
            self._refuse(notice.origin, notice.error, encode({"id": notice.id, "label": notice.value}))
        else:
            self.notices.append(notice)

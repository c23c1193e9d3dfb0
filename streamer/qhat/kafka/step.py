"""From events to the answers and dead letters of one transaction."""

from collections.abc import Callable, Iterable

from qhat.decode import encode
from qhat.engines import new_engine
from qhat.kafka.items import HEADER_BYTES, Item, Origin
from qhat.kafka.letters import dead_letter
from qhat.kafka.messages import Message
from qhat.kafka.topics import Topics
from qhat.options import MappingOptions
from qhat.settings import Settings
from qhat_core.answer import Answer
from qhat_core.engine import Engine, Notice, UnusableLabel
from qhat_core.errors import Reason, Rejected
from qhat_core.table import Table

Send = Callable[[list[Message]], None]
_FEW = 250
_SANE_LIMIT = 512 * 1024  # a topic that takes less is misconfigured: its refusals pause the work, and lose nothing


class Step:
    def __init__(self, settings: Settings, topics: Topics, tables: tuple[Table, Table], answer_limit: int) -> None:
        self.engine: Engine = new_engine(settings, self._notify, tables)
        self.messages: list[Message] = []
        self.notices: list[Notice] = []  # to log once they are committed
        self._topics, self._output, self._review = topics, topics.output, topics.review
        headers = sum(HEADER_BYTES + len(name) + 10 for name in settings.get(MappingOptions).keep_headers)
        self._answer_limit = max(answer_limit - 1024 - headers, _SANE_LIMIT)

    def process(self, items: Iterable[Item], send: Send | None = None) -> None:
        """`send` is given the messages a few at a time, while they are in the processor's cache. The last few stay."""
        engine = self.engine
        for item in items:
            try:
                engine.advance(item.time)
                if item.prediction is not None:
                    self._answer(engine.predict(item.prediction, item.predicted_at), item)
                if item.label is not None:
                    engine.learn(item.label, item.origin, item.labelled_at)
            except Rejected as error:
                self.refuse(item.origin, error, item.raw or encode(item.prediction or item.label))
            if len(self.messages) >= _FEW and send:
                send(self.messages)
                self.messages = []

    def _answer(self, answer: Answer, item: Item) -> None:
        id = answer.id
        value = encode(answer.to_dict() | item.kept if item.kept else answer.to_dict())
        if len(value) > self._answer_limit:
            raise Rejected(Reason.TOO_LARGE, f"the answer has {len(value):,} bytes, more than the output topic takes")
        self.messages.append(Message(self._output, id.encode(), value, item.headers or ()))
        if self._review and answer.automated is False:
            self.messages.append(Message(self._review, id.encode(), value, item.headers or ()))

    def refuse(self, origin: Origin, error: Rejected, value: bytes | None) -> None:
        self.engine.count_rejected(error)
        self.messages.append(dead_letter(self._topics.dead_letters, origin, error, value))

    def _notify(self, notice: Notice) -> None:
        if isinstance(notice, UnusableLabel):
            value = encode({"id": notice.id, "label": notice.value})
            self.messages.append(dead_letter(self._topics.dead_letters, notice.origin, notice.error, value))
        else:
            self.notices.append(notice)

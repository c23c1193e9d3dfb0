"""The answers, outcomes and dead letters of one transaction."""

import base64
from typing import Any, Final

from qhat.kafka.clients.messages import Message
from qhat.kafka.source.decoder import HEADER_BYTES, Cargo
from qhat.kafka.topics import Topics
from qhat.reading.decode import encode
from qhat.settings.options import MappingOptions
from qhat_core.effects import AlarmChange, Answer, Effects, Reject
from qhat_core.errors import Reason, Rejected
from qhat_core.events import Event, Fields, Labelling, Prediction, Unreadable

_SANE_LIMIT: Final = (
    512 * 1024
)  # a topic that takes less is misconfigured: its refusals pause the work, and lose nothing
_KEPT: Final = 64 * 1024  # of the original value, so that a dead letter always fits a topic


class Outbox:
    def __init__(self, topics: Topics, mapping: MappingOptions, answer_limit: int) -> None:
        self.oversized: list[Event] = []  # answers that cannot be written, for the engine to count as rejects
        self.news: list[AlarmChange] = []  # to log once they are committed
        self._messages: list[Message] = []
        self._topics, self._output, self._review = topics, topics.output, topics.review
        headers = sum([HEADER_BYTES + len(name) + 10 for name in mapping.keep_headers])
        self._answer_limit = max(answer_limit - 1024 - headers, _SANE_LIMIT)

    def add(self, effects: Effects) -> None:
        for index in range(len(effects.answers)):
            self._answer(effects.answers[index], effects.answered[index])
        for record in effects.records:
            self._outcome(record)
        for notice in effects.notices:
            if isinstance(notice, Reject):
                self._dead_letter(notice.event, notice.error)
            elif isinstance(notice, AlarmChange):
                self.news.append(notice)

    def take(self) -> list[Message]:
        messages, self._messages = self._messages, []
        return messages

    def _answer(self, answer: Answer, event: Prediction) -> None:
        cargo: Cargo = event.cargo
        value: bytes = encode(answer.to_dict() | cargo.kept if cargo.kept else answer.to_dict())
        if len(value) > self._answer_limit:
            error = Rejected(Reason.TOO_LARGE, f"the answer has {len(value):,} bytes, more than the output topic takes")
            self.oversized.append(Unreadable(event.origin, Cargo(cargo.raw or encode(event.fields)), error))
            return
        self._messages.append(Message(self._output, answer.id.encode(), value, cargo.headers or ()))
        if self._review and answer.automated is not None and (not answer.automated or (answer.more or {}).get("audit")):
            self._messages.append(Message(self._review, answer.id.encode(), value, cargo.headers or ()))

    def _outcome(self, record: Fields) -> None:
        value: bytes = encode(record)
        if len(value) > self._answer_limit:  # only lists and maps can be so large
            value = encode({key: None if isinstance(each, list | dict) else each for key, each in record.items()})
        self._messages.append(Message(self._topics.outcomes or "", record["id"].encode(), value))

    def _dead_letter(self, event: Event, error: Rejected) -> None:
        """What could not be used, why, and where it came from."""
        topic, partition, offset = event.origin
        letter: dict[str, Any] = {"reason": error.reason.value, "message": str(error), "topic": topic}
        letter |= {"partition": partition, "offset": offset}
        value = event.cargo and event.cargo.raw
        if value is None and isinstance(event, Prediction | Labelling):
            value = encode(event.fields)
        if value is not None:
            try:
                letter["value"] = value[:_KEPT].decode()
            except UnicodeDecodeError:
                letter["value_base64"] = base64.b64encode(value[:_KEPT]).decode()
            letter["truncated"] = len(value) > _KEPT
        self._messages.append(
            Message(self._topics.dead_letters, f"{topic}:{partition}:{offset}".encode(), encode(letter))
        )

"""Messages as they are read and written, with either client."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from mypy_extensions import mypyc_attr

_HEADER_OVERHEAD: Final = 150  # bytes of memory that even an empty header takes
Headers = Sequence[tuple[str, bytes | None]]


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


@mypyc_attr(acyclic=True)
class Record:
    """A message that was read."""

    def __init__(
        self, partition: Partition, offset: int, time: float, key: bytes | None, value: bytes | None, headers: Headers
    ) -> None:
        self.partition, self.offset, self.time = partition, offset, time
        self.key, self.value, self.headers = key, value, headers
        self.read_at = 0.0  # set only if its timestamp is of no use
        self.size = (0 if value is None else len(value)) + (0 if key is None else len(key))
        for name, data in headers:
            self.size += _HEADER_OVERHEAD + len(name) + (0 if data is None else len(data))


@mypyc_attr(acyclic=True)
class Message:
    """A message to write. With no partition, the key picks one, as it does in Java's client."""

    def __init__(
        self, topic: str, key: bytes | None, value: bytes | None, headers: Headers = (), partition: int | None = None
    ) -> None:
        self.topic, self.key, self.value, self.headers, self.partition = topic, key, value, headers, partition

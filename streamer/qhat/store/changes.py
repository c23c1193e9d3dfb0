"""The rows that have changed since the last commit."""

from typing import Any, Final

from msgspec import Raw

from qhat_core.join.rows import JoinRow
from qhat_core.state.parts import encode

_RUN: Final = 1000  # ids and values that are encoded together, while they are in the processor's cache


class Changes:
    """A MessagePack map by id, where nil deletes. An id may come more than once, and then its last value counts."""

    def __init__(self) -> None:
        self._open: dict[str, JoinRow] = {}  # likely to change again before the commit, so encoded last
        self._run: list[Any] = []
        self._encoded: list[bytes] = []
        self._count = 0  # of the pairs in the last two

    def __len__(self) -> int:
        return self._count + len(self._open)

    def note(self, id: str, held: JoinRow | bytes | None) -> None:
        """Bytes are a row as it is stored."""
        if isinstance(held, JoinRow):
            self._open[id] = held
        else:
            self._open.pop(id, None)
            self._add(id, None if held is None else Raw(held))

    def _add(self, id: str, value: Any) -> None:
        if self._run and self._run[-2] is id:  # it has moved from one table to the other
            self._run[-1] = value
            return
        if len(self._run) == _RUN:
            self._encode()
        self._run.append(id)
        self._run.append(value)
        self._count += 1

    def _encode(self) -> None:
        """Past its header, a list of keys and values in turn is a map's body."""
        self._encoded.append(encode(self._run)[1 if len(self._run) < 16 else 3 :])
        self._run.clear()

    def take(self) -> Raw:
        """The map, which then starts again."""
        for id, row in self._open.items():
            self._add(id, row.stored())
        self._encode()
        data = b"".join([b"\xdf", self._count.to_bytes(4), *self._encoded])
        self._open, self._encoded, self._count = {}, [], 0
        return Raw(data)

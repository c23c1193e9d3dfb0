"""A large value as several records in a row, so that it fits a topic with Kafka's default limit."""

from collections.abc import Iterator, Mapping, Sequence

from qhat.kafka.clients.interface import Reader
from qhat.kafka.clients.messages import Message, Partition, Record

_BYTES = 512 * 1024
_HEADER = "qhat-piece"  # its value is as in "2/3"


def cut(topic: str, key: bytes, value: bytes, partition: int) -> Iterator[Message]:
    """They must be written in one transaction, by the only writer of their partition."""
    count = -(-len(value) // _BYTES)
    for index in range(count):
        headers = [(_HEADER, b"%d/%d" % (index + 1, count))] if count > 1 else []
        yield Message(topic, key, value[index * _BYTES : (index + 1) * _BYTES], headers, partition)


class Whole:
    """A `Reader` that joins the pieces. A value has the offset of its first, so a reader that starts later skips it."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._pieces: dict[Partition, list[Record]] = {}

    def assign(self, positions: Mapping[Partition, int]) -> None:
        self._pieces = {}
        self._reader.assign(positions)

    def poll(self, timeout: float) -> Mapping[Partition, Sequence[Record]]:
        found = {partition: list(self._joined(records)) for partition, records in self._reader.poll(timeout).items()}
        return {partition: records for partition, records in found.items() if records}

    def _joined(self, records: Sequence[Record]) -> Iterator[Record]:
        for record in records:
            if not record.headers:
                yield record
                continue
            number, count = (record.headers[0][1] or b"").split(b"/")
            if number == b"1":
                self._pieces[record.partition] = []
            if (pieces := self._pieces.get(record.partition)) is not None:
                pieces.append(record)
                if number == count:
                    first, value = self._pieces.pop(record.partition)[0], b"".join(each.value or b"" for each in pieces)
                    yield Record(first.partition, first.offset, first.time, first.key, value, ())

    def position(self, partition: Partition) -> int:
        return self._pieces[partition][0].offset if partition in self._pieces else self._reader.position(partition)

    def pause(self, partition: Partition, paused: bool) -> None:
        self._reader.pause(partition, paused)

    def close(self) -> None:
        self._reader.close()

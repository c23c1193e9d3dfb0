"""What kafka-python cannot do by itself: bound a batch as it inflates, bound a poll, and pass a bad header name."""

import gzip
import io
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import lz4.frame
import zstandard
from kafka.consumer.fetcher import Fetcher
from kafka.record import default_records, memory_records
from kafka.record.util import decode_varint

from qhat.kafka.clients.interface import BAD_HEADER, BATCH_BYTES, TOO_LARGE, UNREADABLE
from qhat_core import limits

# Snappy needs no bound: it cannot shrink anything to under a twentieth.
_OPENERS: dict[int, Any] = {
    1: lambda data: gzip.GzipFile(fileobj=data),
    3: lz4.frame.open,
    4: lambda data: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True),
}
_POLL_BYTES = 4 << 20
SURVEY = struct.Struct("<qqq")  # of a batch: its bytes as sent, its bytes once inflated, and its records
_mode = threading.local()


@contextmanager
def surveying() -> Iterator[None]:
    """Meanwhile, this thread's polls give one record for each batch, whose value is its `SURVEY`."""
    _mode.surveying = True
    try:
        yield
    finally:
        _mode.surveying = False


class _Batch(default_records.DefaultRecordBatch):  # type: ignore[misc]
    _buffer: bytearray
    _pos: int
    _decompressed: bool

    def __iter__(self) -> Any:
        opener, sent = _OPENERS.get(self.compression_type), len(self._buffer)
        if opener and not self._decompressed:
            inflated, stream = bytearray(), opener(io.BytesIO(self._buffer[self._pos :]))
            while len(inflated) <= BATCH_BYTES and (piece := stream.read(1 << 20)):
                inflated += piece
            self._buffer, self._pos, self._decompressed = inflated, 0, True
        if getattr(_mode, "surveying", False):
            survey = SURVEY.pack(sent, len(self._buffer), self.records_count)
            return iter([self._stand_in(self.last_offset, self.max_timestamp, survey, b"")])
        if len(self._buffer) > BATCH_BYTES:
            return iter([self._stand_in(self.last_offset, self.max_timestamp, None, TOO_LARGE)])
        super().__iter__()
        return self._trimmed() if len(self._buffer) > limits.EVENT_BYTES + (1 << 20) else self

    def _read_msg(self) -> Any:
        start = self._pos
        try:
            return super()._read_msg()
        except UnicodeDecodeError:
            length, body = decode_varint(self._buffer, start)
            _, position = decode_varint(self._buffer, body + 1)  # past the attributes and the timestamp
            self._pos = body + length
            return self._stand_in(
                self.base_offset + decode_varint(self._buffer, position)[0], self.max_timestamp, None, BAD_HEADER
            )

    def _trimmed(self) -> Iterator[Any]:
        for record in iter(self.__next__, None):
            # The margin lets through an event at the limit, in the envelope in which a router sends it.
            large = record.size_in_bytes > limits.EVENT_BYTES * 3
            yield (
                self._stand_in(record.offset, record.timestamp, (record.value or b"")[:1024], TOO_LARGE)
                if large
                else record
            )

    def _stand_in(self, offset: int, timestamp: int, value: bytes | None, why: bytes) -> Any:
        unused = {"key": None, "checksum": None, "size_in_bytes": 0, "timestamp_type": 0, "validate_crc": lambda: True}
        return SimpleNamespace(offset=offset, timestamp=timestamp, value=value, headers=[(UNREADABLE, why)], **unused)


_append = Fetcher._append


def _append_bounded(fetcher: Any, drained: Any, part: Any, most: int, update_offsets: bool) -> Any:
    """A poll counts only records, so once it has enough bytes, say that it has all the records that it asked for."""
    records, room = part.record_iterator, _POLL_BYTES

    def some() -> Iterator[Any]:
        nonlocal room
        before = part.bytes_read
        for record in records:
            room = _POLL_BYTES - (part.bytes_read - before)
            yield record
            if room < 0:
                return

    part.record_iterator = records and some()
    try:
        count = _append(fetcher, drained, part, most, update_offsets)
    finally:
        part.record_iterator = part.record_iterator and records  # None once the part is drained
    return most if room < 0 else count


def install() -> None:
    Fetcher._append = _append_bounded
    memory_records.DefaultRecordBatch = _Batch

"""Records that kafka-python cannot pass by itself: it inflates a batch to any size, and stops at a bad header name."""

import gzip
import io
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import lz4.frame
import zstandard
from kafka.record import default_records, memory_records
from kafka.record.util import decode_varint

from qhat.kafka.client import BAD_HEADER, BATCH_BYTES, TOO_LARGE, UNREADABLE
from qhat_core import limits

# Snappy needs no bound: it cannot shrink anything to under a twentieth.
_OPENERS: dict[int, Any] = {
    1: lambda data: gzip.GzipFile(fileobj=data),
    3: lz4.frame.open,
    4: lambda data: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True),
}


class _Batch(default_records.DefaultRecordBatch):  # type: ignore[misc]
    _buffer: bytearray
    _pos: int
    _decompressed: bool

    def __iter__(self) -> Any:
        opener = _OPENERS.get(self.compression_type)
        if opener and not self._decompressed:
            inflated, stream = bytearray(), opener(io.BytesIO(self._buffer[self._pos :]))
            while len(inflated) <= BATCH_BYTES and (piece := stream.read(1 << 20)):
                inflated += piece
            if len(inflated) > BATCH_BYTES:
                return iter([self._stand_in(self.last_offset, self.max_timestamp, None, TOO_LARGE)])
            self._buffer, self._pos, self._decompressed = inflated, 0, True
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


def install() -> None:
    memory_records.DefaultRecordBatch = _Batch

"""Reading one shard's partition of the state topic into a journal."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from zlib import crc32

from qhat.kafka.clients.interface import Client, OutOfRange, Reader, Replaced, read_range, replaced
from qhat.kafka.clients.messages import Partition, Record
from qhat.kafka.topics import describe
from qhat.store import blocks, copy
from qhat.store.journal import Journal

log = logging.getLogger("qhat")


class Replica:
    """Can be brought up to date again and again, so a standby has little left to read when it takes over."""

    def __init__(self, client: Client, partition: Partition, journal: Journal, alive: Callable[[], None]) -> None:
        self._client, self._partition, self._journal, self._alive = client, partition, journal, alive
        self._reader: Reader | None = None
        self._id, self.last_end = "", 0
        self._orphans: bool | None = None  # whether the records so far continue a log whose topic was deleted

    def catch_up(self) -> None:
        self.check()
        end = self.end()
        if self._reader is None:
            start, self._reader = self._begin(end), self._client.reader()
            self._reader.assign({self._partition: start})
        for record in self._records(self._reader, end):
            if self._orphans is not False:
                self._orphans = self._is_orphan(record)
            if not self._orphans:
                self._journal.apply(record.value or b"")
                self.save_copy(record.offset, record.value or b"")
        self.check()

    def save_copy(self, offset: int, value: bytes, last: bool = False) -> None:
        """If one is due, given the record that the journal has reached."""
        if self._journal.copy_due(now := self._client.clock.monotonic(), last):
            self._journal.save_copy(copy.Bookmark(self._id, offset, crc32(value)), now)

    def _begin(self, end: int) -> int:
        """The offset to read from: past the local copy, if the log still goes on from that."""
        earliest, head = self._client.starts([self._partition])[self._partition], copy.find(self._journal.file)
        with closing(self._client.reader()) as reader:
            newest = self._newest(reader, earliest, end)
            last = head.last if head and newest and newest.first < head.number else None
            if head and last and not replaced(last.topic, self._id) and earliest <= last.offset < end:
                reader.assign({self._partition: last.offset})
                record = next(self._records(reader, end), None)
                if record and (record.offset, crc32(record.value or b"")) == (last.offset, last.checksum):
                    self._journal.resume(head)
                    log.info("%s is read from offset %d, where the local store ends", self._partition, last.offset)
                    self._orphans = False
                    return last.offset + 1
        self._journal.file.delete()
        self._journal.expect(newest.first if newest else 0)
        return newest.start if newest and earliest < newest.start < end else earliest

    def _is_orphan(self, record: Record) -> bool:
        """An owner can write on after its topic is made again. In a whole log, no number is past its offset."""
        number = blocks.read_piece(record.value or b"").number
        if orphan := number > (0 if self._orphans else record.offset):
            self._journal.expect(0)
        return orphan

    def check(self) -> None:
        """Raise `Replaced` if the topic is no longer the one that was read."""
        id = describe(self._client, self._partition.topic).id
        if replaced(self._id, id):
            raise Replaced(f"topic {self._partition.topic} was deleted and made again")
        self._id = id or self._id

    def end(self) -> int:
        before, self.last_end = self.last_end, self._client.ends([self._partition])[self._partition]
        if self.last_end < before:
            raise Replaced(f"{self._partition} has lost records that were already read")
        return self.last_end

    def _newest(self, reader: Reader, earliest: int, end: int) -> blocks.Piece | None:
        """The last record, which tells where the live ones begin, however far compaction has got."""
        low, back, newest = end, 2, None
        while newest is None and low > earliest:
            low, back = max(earliest, end - back), back * 8
            reader.assign({self._partition: low})
            for record in self._records(reader, end):
                newest = blocks.read_piece(record.value or b"")
        return newest

    def _records(self, reader: Reader, end: int) -> Iterator[Record]:
        try:
            for records in read_range(self._client, reader, self._partition, end):
                self._alive()
                yield from (record for record in records if record.value is not None)
                if not records:
                    self.check()
        except OutOfRange:
            self.check()
            raise blocks.DamagedState("records were deleted while they were being read") from None

    def close(self) -> None:
        if self._reader:
            self._reader.close()

"""Every partition of the input topics, merged into one stream in order of time."""

import heapq
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from qhat.kafka.client import Client, Partition, Reader, Record

_AHEAD_RECORDS, _AHEAD_BYTES = 4000, 4 << 20  # read ahead per partition
_BATCH_RECORDS, _BATCH_BYTES = 4000, 16 << 20
_REFRESH = 1.0  # seconds between looks at the ends of the partitions


@dataclass
class _Lane:
    read: int  # the offset after the buffer
    end: int = 0
    buffer: deque[Record] = field(default_factory=deque)
    bytes: int = 0
    paused: bool = False

    @property
    def position(self) -> int:
        return self.buffer[0].offset if self.buffer else self.read

    @property
    def starved(self) -> bool:
        """Whether Kafka holds a record that might be due before the records of the other partitions."""
        return not self.buffer and self.read < self.end


class Inputs:
    def __init__(
        self, client: Client, reader: Reader, topics: Sequence[str], positions: Mapping[Partition, int]
    ) -> None:
        self._client, self._reader = client, reader
        found = client.topics(topics)
        partitions = [Partition(name, number) for name, topic in found.items() for number in range(topic.partitions)]
        self._lanes = {each: _Lane(positions.get(each, start)) for each, start in client.starts(partitions).items()}
        self._refreshed = -_REFRESH
        reader.assign(self.positions())

    def positions(self) -> dict[Partition, int]:
        """The offset after all that `take` has returned."""
        return {partition: lane.position for partition, lane in self._lanes.items()}

    def lag(self) -> dict[Partition, int]:
        return {partition: max(0, lane.end - lane.position) for partition, lane in self._lanes.items()}

    def take(self) -> list[Record]:
        """The next batch, which is empty after a short wait if there is nothing to do."""
        if time.monotonic() - self._refreshed >= _REFRESH:
            for partition, end in self._client.ends(self._lanes).items():
                self._lanes[partition].end = end
            self._refreshed = time.monotonic()
        lanes = self._lanes.values()
        self._fill(0 if any(lane.buffer for lane in lanes) and not any(lane.starved for lane in lanes) else 0.1)
        return [] if any(lane.starved for lane in lanes) else self._merge()

    def _fill(self, timeout: float) -> None:
        for partition, lane in self._lanes.items():
            full = len(lane.buffer) > _AHEAD_RECORDS or lane.bytes > _AHEAD_BYTES
            if full != lane.paused:
                lane.paused = full
                self._reader.pause(partition, full)
        for partition, records in self._reader.poll(timeout).items():
            lane = self._lanes[partition]
            lane.buffer.extend(records)
            lane.bytes += sum(len(record.value or b"") for record in records)
            lane.read = records[-1].offset + 1
        for partition, lane in self._lanes.items():
            if lane.starved:  # perhaps only transaction markers are left
                lane.read = self._reader.position(partition)

    def _merge(self) -> list[Record]:
        heads = [(lane.buffer[0].time, index, lane) for index, lane in enumerate(self._lanes.values()) if lane.buffer]
        heapq.heapify(heads)
        batch: list[Record] = []
        size = 0
        while heads and len(batch) < _BATCH_RECORDS and size < _BATCH_BYTES:
            _, index, lane = heads[0]
            record = lane.buffer.popleft()
            batch.append(record)
            length = len(record.value or b"")
            size += length
            lane.bytes -= length
            if lane.buffer:
                heapq.heapreplace(heads, (lane.buffer[0].time, index, lane))
            elif lane.starved:
                break
            else:
                heapq.heappop(heads)
        return batch

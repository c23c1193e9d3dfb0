"""Some partitions, merged into one stream in order of time."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from heapq import heappop, heapreplace
from typing import Final

from qhat.kafka.clients.interface import (
    POLL_RECORDS,
    RECORD_OVERHEAD,
    BrokerError,
    Client,
    OutOfRange,
    Reader,
    Replaced,
    known_id,
    read_ahead,
    replaced,
)
from qhat.kafka.clients.messages import Partition, Record
from qhat.kafka.source.timestamps import usable
from qhat.store.blocks import Cursor

log = logging.getLogger("qhat")
_BATCH_RECORDS: Final = 40_000
_BATCH_BYTES: Final = 4 << 20
_SHORTEST, _LONGEST = 0.025, 0.25  # seconds of reading and working, after which a batch ends
_REFRESH: Final = 1.0  # seconds between looks at the topics and their ends
_HELD: Final = 10.0  # seconds for which an open transaction may keep a partition's end still, before that is shown


class Lane:
    def __init__(self, read: int, time: float) -> None:
        self.rank = 0  # among the lanes, to break a tie in time
        self.due = 0.0  # the time of the first record in the buffer, while the lane is among the heads
        self.read = read  # the offset after the buffer
        self.time = time  # of the last record taken
        self.end = 0  # up to which every transaction has ended
        self.written = 0  # and up to which anything is written
        self.moved = 0.0  # when those two last agreed, or the first last moved
        self.undated = False  # whether it has had a timestamp that was of no use
        self.warned = False  # of its timestamps
        self.emptied = 0.0  # when it was last found to have nothing left, so all later records are younger
        self.barrier = 0  # the offset before which lies all that came before the time that is held
        self.buffer: deque[Record] = deque()
        self.bytes = 0
        self.paused = False

    def __lt__(self, other: "Lane") -> bool:
        return self.due < other.due or (self.due == other.due and self.rank < other.rank)

    @property
    def position(self) -> int:
        return self.buffer[0].offset if self.buffer else self.read


class Inputs:
    """No record is taken while Kafka holds an earlier one, so a backlog is joined as it would have been live."""

    def __init__(
        self,
        client: Client,
        reader: Reader,
        topics: Sequence[str],
        mine: Callable[[Partition], bool],
        cursors: Mapping[str, Cursor],
    ) -> None:
        self._lost = self._assigned = 0
        self.lookahead = 1  # records that must be buffered behind the next one, unless the partition has no more
        self.taken = self.size = 0  # the records of the last batch, and their bytes
        self._now = self._until = 0.0  # the clock and `_limit`, when last asked
        self._span = _SHORTEST
        self._hold = math.inf
        self._barred = False  # whether the lanes' barriers are for that time
        self._client, self._topics, self._mine = client, topics, mine
        self._cursors = {name: cursors[name] for name in topics if name in cursors}
        self._ids: dict[str, str] = {}
        self._lanes: dict[Partition, Lane] = {}
        self._refreshed = -_REFRESH
        self._reader, self._clock = reader, client.clock

    def refresh(self) -> None:
        """Find new partitions, and where each partition ends. Must come before each `take`."""
        if self._clock.monotonic() - self._refreshed < _REFRESH:
            return
        found = self._client.topics(self._topics)
        for name in self._topics:
            if name not in found:
                raise BrokerError(f"topic {name} does not exist")
            if replaced(self._ids.get(name, ""), found[name].id):
                raise Replaced(f"topic {name} was deleted and made again")
            stored = known_id(self._cursors[name].id) if name in self._cursors else ""
            self._ids[name] = found[name].id or self._ids.get(name, stored)
        every = [Partition(name, number) for name, topic in found.items() for number in range(topic.partitions)]
        if new := [each for each in every if each not in self._lanes and self._mine(each)]:
            for partition, start in sorted(self._client.starts(new).items()):
                self._lanes[partition] = self._open(partition, start)
        if self._assigned < len(self._lanes):  # also after an attempt that failed
            self._assign()
            self._assigned = len(self._lanes)
        asked = self._clock.time()
        written = self._client.ends(self._lanes, committed=False)
        ends, self._refreshed = self._client.ends(self._lanes), self._clock.monotonic()
        for partition, lane in self._lanes.items():
            if not lane.moved or ends[partition] != lane.end or written[partition] <= lane.end:
                lane.moved = self._refreshed
            lane.end, lane.written = ends[partition], max(ends[partition], written[partition])
            if lane.position >= lane.written:
                lane.emptied = asked

    def hold(self, time: float | None) -> None:
        """Take no record that is later than this time. None lets all through again."""
        hold = math.inf if time is None else time
        if time is None or hold != self._hold:
            self._barred = False
        self._hold = hold

    def is_through(self) -> bool:
        """Whether all has been taken that came before the time that is held, and was there when this was first asked.

        Asking for the ends bounds the wait, as a producer can go on writing old timestamps for ever.
        """
        if not self._barred:
            self._refreshed = -_REFRESH
            self.refresh()
            for lane in self._lanes.values():
                lane.barrier = self._barrier(lane)
            self._barred = True
        now = self._clock.time()
        behind = [lane for lane in self._lanes.values() if lane.position < lane.barrier]
        self._barred = not all(len(lane.buffer) and self._time(lane, now) > self._hold for lane in behind)
        return not self._barred

    def _barrier(self, lane: Lane) -> int:
        return lane.end

    def written(self) -> dict[Partition, int]:
        """The offset up to which anything is written, as last seen."""
        return {partition: lane.written for partition, lane in self._lanes.items()}

    def _open(self, partition: Partition, start: int) -> Lane:
        cursor = self._cursors.get(partition.topic)
        if cursor is None:
            return Lane(start, 0.0)
        if replaced(cursor.id, self._ids[partition.topic]):
            log.error("%s was deleted and made again; anything unread in the old one is lost", partition)
            return Lane(0, 0.0)
        return Lane(
            cursor.offsets.get(partition.number, 0 if cursor.id else start), cursor.times.get(partition.number, 0.0)
        )

    def _assign(self) -> None:
        self._reader.assign({partition: lane.read for partition, lane in self._lanes.items()})
        for lane in self._lanes.values():
            lane.paused = False

    def positions(self) -> dict[Partition, int]:
        """The offset after all that `take` has returned."""
        return {partition: lane.position for partition, lane in self._lanes.items()}

    def cursors(self) -> dict[str, Cursor]:
        cursors = {name: Cursor(id, {}) for name, id in self._ids.items()}
        for (name, number), lane in self._lanes.items():
            cursors[name].offsets[number], cursors[name].times[number] = lane.position, lane.time
        return cursors

    def take_lost(self) -> int:
        """How many offsets were found to be deleted unread, since the last call."""
        lost, self._lost = self._lost, 0
        return lost

    def lag(self) -> dict[Partition, int]:
        return {partition: max(0, lane.written - lane.position) for partition, lane in self._lanes.items()}

    def held(self) -> dict[Partition, int]:
        """The offsets that cannot be read until a producer ends a transaction that it has long kept open."""
        since = self._refreshed - _HELD
        return {each: lane.written - lane.end if lane.moved < since else 0 for each, lane in self._lanes.items()}

    def caught_up(self) -> bool:
        return all(lane.position >= lane.end for lane in self._lanes.values())

    def take(self, wait: float) -> Iterator[Record]:
        """The next batch, each record with its `time` made trustworthy. Waits about `wait` at most.

        Records are read as they are asked for, so each is still in the processor's cache. The caller may stop early.
        """
        self.taken = self.size = 0
        if not self._lanes:
            return
        lanes, patience = self._lanes.values(), max(wait, 0.02)
        deadline = self._clock.monotonic() + self._span
        timeout = wait if any(map(self._starved, lanes)) or not self._heads() else 0.0
        while True:
            began = self._clock.monotonic()
            if not (plenty := self._fill(timeout) > POLL_RECORDS // 2):  # a full poll can also hold other events
                patience -= self._clock.monotonic() - began
            if not any(map(self._starved, lanes)):
                heads, self._now, self._until = self._heads(), self._clock.time(), self._limit()
                while (record := self._next(heads)) is not None:
                    yield record
            # With a backlog, a partition's buffer running dry is no reason to commit a small batch.
            starved = any(map(self._starved, lanes))
            if self._full() or patience < 0 or self._clock.monotonic() > deadline or not (starved or plenty):
                # Short batches answer sooner. Long ones spend less on commits, and so catch up.
                self._span = min(1.3 * self._span, _LONGEST) if starved or plenty else max(self._span / 1.3, _SHORTEST)
                return
            timeout = 0.01 if starved else 0.0

    def _full(self) -> bool:
        return self.taken >= _BATCH_RECORDS or self.size >= _BATCH_BYTES

    def _starved(self, lane: Lane) -> bool:
        return len(lane.buffer) <= self.lookahead and lane.read < lane.end

    def _fill(self, timeout: float) -> int:
        """Read once, and say how many records came."""
        room = read_ahead(len(self._lanes))
        for partition, lane in self._lanes.items():
            # Pausing costs a client what it has fetched ahead, so a lane resumes only once it is half empty.
            full = lane.bytes > room / (1 + lane.paused) and len(lane.buffer) > self.lookahead
            if full != lane.paused:
                lane.paused = full
                self._reader.pause(partition, full)
        try:
            polled = self._reader.poll(timeout)
        except OutOfRange:
            self._skip_deleted()
            return 0
        for partition, records in polled.items():
            lane = self._lanes[partition]
            lane.buffer.extend(records)
            for record in records:
                lane.bytes += record.size + RECORD_OVERHEAD
            lane.read = records[-1].offset + 1
        for partition, lane in self._lanes.items():
            if partition not in polled and self._starved(lane):  # perhaps only transaction markers are left
                lane.read = max(lane.read, self._reader.position(partition))
        return sum(map(len, polled.values()))

    def _skip_deleted(self) -> None:
        self._refreshed = -_REFRESH
        self.refresh()
        for partition, start in self._client.starts(self._lanes).items():
            lane = self._lanes[partition]
            if lane.read < start:
                log.error("Kafka deleted offsets %d to %d of %s before they were read", lane.read, start - 1, partition)
                self._lost += start - lane.read
                lane.read = start
            elif lane.read > lane.end:
                log.error("%s has lost its offsets from %d on, which were already read", partition, lane.end)
                lane.read = lane.end
        self._assign()

    def _time(self, lane: Lane, now: float) -> float:
        """The median of a record's timestamp and its neighbours', so that one wild timestamp moves nothing.

        Within a partition it never goes back, as Kafka's own order is the surer.
        """
        record = lane.buffer[0]
        own = usable(record.time, now)
        following = usable(lane.buffer[1].time, now) if len(lane.buffer) > 1 else own
        if own != record.time and not lane.warned:
            lane.warned = True
            use = "are read in another unit than milliseconds" if own else "are ignored"
            log.warning("%s has timestamps from before 2001 or from the future, which %s", record.partition, use)
        if not own:
            return self._undated(lane, following, now)
        return max(lane.time, min(own, following or own, now))

    def _undated(self, lane: Lane, following: float, now: float) -> float:
        """A record with no usable timestamp is taken as early as it can have come, or else first of all, at 0.

        It notes when it was read, as the engine counts its wait from then.
        """
        record = lane.buffer[0]
        record.read_at = now
        lane.undated = True
        dated = [each for each in self._lanes.values() if not each.undated]
        reached = max([each.time for each in dated], default=0.0)  # so that it never moves the stream's clock
        if earliest := max(lane.time, min(lane.emptied, reached or now)):
            return earliest
        heads = [usable(each.buffer[0].time, now) if each.buffer else each.time for each in dated]
        return min([each for each in [following, *heads] if each], default=0.0)

    def _limit(self) -> float:
        """The time past which nothing may be taken yet."""
        return self._hold

    def _heads(self) -> list[Lane]:
        """The lanes that have a record to take, as a heap."""
        now, limit, heads = self._clock.time(), self._limit(), []
        for rank, lane in enumerate(self._lanes.values()):
            if lane.buffer:
                lane.due, lane.rank = self._time(lane, now), rank
                if lane.due <= limit:
                    heads.append(lane)
        return sorted(heads)

    def _next(self, heads: list[Lane]) -> Record | None:
        """Take the earliest of the heads, if it may be taken, and put its successor in its place."""
        if not heads or self._full():
            return None
        lane = heads[0]
        if lane.due > self._until:
            return None
        record = lane.buffer.popleft()
        record.time = lane.time = lane.due
        self.taken += 1
        self.size += record.size
        lane.bytes -= record.size + RECORD_OVERHEAD
        if self._starved(lane):
            heads.clear()
        elif len(lane.buffer):
            lane.due = self._time(lane, self._now)
            if len(heads) > 1:
                heapreplace(heads, lane)
        else:
            heappop(heads)
            self._until = self._limit()
        return record

    def close(self) -> None:
        self._reader.close()


class Commands(Inputs):
    """The commands topic. Its records come from many clocks, so none is placed by the timestamps of the others."""

    def _time(self, lane: Lane, now: float) -> float:
        return min(usable(lane.buffer[0].time, now) or now, now)

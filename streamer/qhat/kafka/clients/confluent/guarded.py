"""Getting confluent-kafka past batches that would inflate beyond the memory of the process.

It inflates all that it fetches at once, and cannot be told to stop. So before it reads, kafka-python surveys as much
as it might fetch before the next commit, and reads any such stretch in its place. A batch that arrives later can still
end the process, but the survey at the restart then finds it.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from qhat.kafka.clients.interface import QUICK, RECORD_OVERHEAD, BrokerError, Client, OutOfRange, Reader, read_ahead
from qhat.kafka.clients.messages import Partition, Record
from qhat.settings.options import BrokerOptions

log = logging.getLogger("qhat")
FETCH_BYTES = 2 << 20  # from one broker at a time
_RATIO = 100  # by which a whole fetch may safely inflate
_HEAVY = 32 << 20  # bytes of batches that inflate by more, which make a stretch unsafe
_BATCH = 4 << 20  # bytes that one commit may take


def stand_in(options: BrokerOptions) -> Client:
    """kafka-python, for what confluent-kafka cannot do safely."""
    from qhat.kafka.clients.kafka_python.client import KafkaPython

    return KafkaPython(replace(options, client_options={}))


class Guarded:
    """A `Reader` that is `quick` wherever that is safe."""

    def __init__(self, client: Client, quick: Reader, options: BrokerOptions) -> None:
        self._client, self._quick, self._options = client, quick, options
        self._reader = quick
        self._careful: Client | None = None
        self._partitions: list[Partition] = []
        self._paused: set[Partition] = set()
        self._unsafe: dict[Partition, int] = {}  # the offsets before which the quick reader must not read

    def assign(self, positions: Mapping[Partition, int]) -> None:
        self._partitions, self._paused = list(positions), set()
        self._choose(positions)

    def _choose(self, positions: Mapping[Partition, int]) -> None:
        ends, self._unsafe = self._client.ends(positions), {}
        if behind := {each: offset for each, offset in positions.items() if offset < ends[each]}:
            with suppress(BrokerError, OutOfRange):  # the quick reader will say so, if it meets the same trouble
                self._unsafe = self._survey(behind, ends)
        if self._careful and self._unsafe and self._reader is self._quick:
            log.warning(
                "batches in %s inflate too far for confluent-kafka, so kafka-python reads them", min(self._unsafe)
            )
            self._quick.assign({})
            self._reader = self._careful.reader()
        elif not self._unsafe:
            self._end_care()
        self._reader.assign(positions)
        for partition in self._paused:
            self._reader.pause(partition, True)

    def _survey(self, positions: Mapping[Partition, int], ends: Mapping[Partition, int]) -> dict[Partition, int]:
        from qhat.kafka.clients.kafka_python import bounded

        self._careful = self._careful or stand_in(self._options)
        held = dict.fromkeys(positions, read_ahead(len(self._partitions)) + _BATCH)  # bytes that qhat may hold,
        fetched = dict.fromkeys(positions, FETCH_BYTES)  # and that the client may then fetch
        unsafe, heavy, deadline = {}, 0, time.monotonic() + QUICK
        with closing(self._careful.reader()) as reader, bounded.surveying():
            reader.assign(positions)
            while fetched and time.monotonic() < deadline:
                for partition, batches in reader.poll(0.1).items():
                    deadline = time.monotonic() + QUICK
                    for batch in (each for each in batches if each.headers):  # an old message format has no batches
                        sent, inflated, count = bounded.SURVEY.unpack(batch.value or b"")
                        if inflated > _RATIO * sent:
                            unsafe[partition], heavy = batch.offset + 1, heavy + inflated
                        fetched[partition] -= sent * (held[partition] < 0)
                        held[partition] -= inflated + count * RECORD_OVERHEAD
                if heavy > _HEAVY:
                    return unsafe
                for done in [p for p, room in fetched.items() if room < 0 or reader.position(p) >= ends[p]]:
                    del fetched[done]
                    reader.pause(done, True)
        return {}

    def poll(self, timeout: float) -> Mapping[Partition, Sequence[Record]]:
        if self._unsafe and all(self.position(each) >= end for each, end in self._unsafe.items()):
            self._choose({each: self.position(each) for each in self._partitions})
        return self._reader.poll(timeout)

    def position(self, partition: Partition) -> int:
        return self._reader.position(partition)

    def pause(self, partition: Partition, paused: bool) -> None:
        (self._paused.add if paused else self._paused.discard)(partition)
        self._reader.pause(partition, paused)

    def _end_care(self) -> None:
        if self._reader is not self._quick:
            self._reader.close()
        if self._careful:
            self._careful.close()
        self._reader, self._careful = self._quick, None

    def close(self) -> None:
        self._end_care()
        self._quick.close()

"""A shard's state as a log of blocks, each holding what one transaction changed.

Invariants:
- Applying the records from `log.first` on, in order, gives the state.
- A small commit stores only its events, as a brief. The next block holds all that the briefs before it changed.
- A sweep marks the log when it is half full. Once it is full, at three times the size of the state, the sweep copies
  what is still live from before the mark into the next blocks, a little per commit. In a busy stream that is little.
- When the sweep ends, all before its mark is obsolete, and gets tombstones for Kafka to compact away.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import msgspec

from qhat.store import blocks, copy
from qhat.store.blocks import Block, Brief, Cursor, DamagedState, Log
from qhat.store.changes import Changes
from qhat.store.file import File
from qhat.store.redo import Redoable
from qhat.store.tables import MEMORY, SpillingTable, restore
from qhat_core.config import EngineConfig
from qhat_core.join.table import pack
from qhat_core.state.parts import Key, Saver, decode, encode

_SETTLED = 72 << 20  # bytes of labelled rows to hold in memory: all of them, unless labels are large
_SLACK = 1 << 20  # bytes of log that are never worth a sweep
_SWEEP = 1 << 19  # bytes to sweep per commit, at least
_TOMBSTONES = 2000  # per commit
_TAIL = 32 << 20  # bytes of log since the local copy, past which another is due
_OFTEN, _SELDOM = 10.0, 300.0  # seconds between those, at least and at most


class _Sweep:
    def __init__(self, first: int, start: int, order: int, parts: Iterable[Key]) -> None:
        self.first, self.start, self.order = first, start, order  # the mark: a record, its offset, the newest row
        self.size = 0  # of the log since the mark
        self.parts = dict.fromkeys(parts)  # those that have not been written since
        self.ids: Iterator[str] | None = None  # until the copying begins
        self.copied = 0  # bytes of rows


class Journal:
    """First `apply` the stored records, then `open` an engine on them, then `write` after each batch."""

    def __init__(self, file: File, share: float = 1.0) -> None:
        """`share` is that of the usual memory which its rows may take."""
        self.file, self.waiting = file, SpillingTable(file, "waiting", int(share * MEMORY))
        self.settled = SpillingTable(file, "settled", int(share * _SETTLED), packed=True)
        self.cursors: dict[str, Cursor] = {}
        self.shards: int | None = None
        self.log = Log()
        self._number = 0  # of the next record
        self._pieces: list[bytes] = []
        self._saver = Saver({})
        self._changes = Changes()
        self._sweep: _Sweep | None = None
        self._runs: list[bytes] = []  # of the briefs that were applied since the last block
        self._unwritten: dict[Key, bytes | None] = {}
        self._briefs = self._tail = 0  # how many since the last block, and the bytes of log since the local copy
        self._copied = 0.0  # when that was made

    def expect(self, first: int) -> None:
        """Before `apply`: the number of the first record that is needed, as the newest record gives it."""
        self._number = self.log.first = first

    def begin_at(self, offset: int) -> None:
        """After `open` with no records: start a log there, which makes obsolete whatever the partition holds."""
        self.expect(offset)
        self.log.start = offset

    def resume(self, head: copy.Head) -> None:
        """In place of `expect`: begin with the local copy."""
        for table, (count, digest) in zip((self.waiting, self.settled), head.on_disk, strict=True):
            table.resume(count, digest)
        for data in copy.blocks_of(self.file, head):
            self._apply(blocks.read_block(data))
        self._number = head.number

    def apply(self, value: bytes) -> None:
        piece = blocks.read_piece(value)
        if piece.number < self.log.first:
            return
        if piece.number != self._number:
            raise DamagedState(f"record {self._number} is missing")
        self._number += 1
        self._pieces.append(piece.data)
        if piece.last:
            data, self._pieces = b"".join(self._pieces), []
            self._apply(blocks.read_block(data))
            self.log.size, self._tail = self.log.size + len(data), self._tail + len(data)

    def _apply(self, block: Block | Brief) -> None:
        if isinstance(block, Brief):
            self._briefs += 1
            self._runs += block.runs
            for topic, number, offset, time in block.moved:
                self.cursors[topic].offsets[number], self.cursors[topic].times[number] = offset, time
            return
        self.shards, self.cursors, self._runs, self._briefs = block.shards, block.cursors, [], 0
        block.log.first = max(block.log.first, self.log.first)
        self.log = block.log
        for key, part in block.parts.items():
            if part is None:
                self._saver.parts.pop(key, None)
            else:
                self._saver.parts[key] = part
        restore(block.entries, self.waiting, self.settled)

    def open(self, config: EngineConfig) -> Redoable:
        """An engine with the stored state, on this journal's tables."""
        if self._pieces or (self._number and self.shards is None):
            raise DamagedState(f"record {self._number} is missing")
        self._saver = Saver(self._saver.parts)
        for table in (self.waiting, self.settled):
            table.sort()
            table.changes = self._changes
        tables, parts = (self.waiting, self.settled), self._saver.parts
        then = msgspec.convert(decode(parts["engine", "", "settings", 0]), EngineConfig) if self._runs else config
        (pipeline := Redoable(then, tables, parts)).begin(noting=False)
        for run in self._runs:
            pipeline.redo(run)
        if then != config:
            self._unwritten = pipeline.save(self._saver)
            (pipeline := Redoable(config, tables, parts)).begin(noting=False)
        self._runs = []
        return pipeline

    @property
    def busy(self) -> bool:
        """Whether there is something to write even if no input comes."""
        copying = self._sweep is not None and self._sweep.ids is not None
        return copying or self.log.buried < self.log.first or self._fullness() > 1

    def write(
        self, pipeline: Redoable, shards: int, cursors: Mapping[str, Cursor], end: int, whole: bool = False
    ) -> list[tuple[bytes, bytes | None]]:
        """The keys and values that store the engine's changes. `end` is the end offset of the state partition.

        With `whole`, they are a block, however few they are.
        """
        moved, runs, obsolete = _moved(self.cursors, cursors), pipeline.runs, range(0)
        if whole or self.busy or self._mark_due() or runs is None or moved is None:
            data, obsolete = self._block(pipeline, shards, cursors, end)
            pipeline.begin(noting=True)
            self._briefs = 0
        else:
            data, pipeline.runs, pipeline.fresh = encode(Brief(runs, moved)), [], 0
            self._briefs += 1
        self.shards, self.cursors = shards, dict(cursors)
        return [*[(blocks.key(number), None) for number in obsolete], *self._cut(data)]

    def leave(self, shards: int) -> list[tuple[bytes, bytes]]:
        """The last records of a log whose state has moved to that many shards."""
        return self._cut(blocks.write_block(-shards, self.cursors, self.log, {}, {}))

    def _cut(self, data: bytes) -> list[tuple[bytes, bytes]]:
        self.log.size, self._tail = self.log.size + len(data), self._tail + len(data)
        if self._sweep:
            self._sweep.size += len(data)
        records = list(blocks.cut(data, self._number, self.log))
        self._number += len(records)
        return records

    def _block(self, pipeline: Redoable, shards: int, cursors: Mapping[str, Cursor], end: int) -> tuple[bytes, range]:
        """With the numbers of the records that are due for their tombstones."""
        log, parts, rows, self._unwritten = self.log, self._unwritten | pipeline.save(self._saver), self._changes, {}
        if self._mark_due():
            self._sweep = _Sweep(self._number, end, pipeline.engine.join.order, self._saver.parts)
        if (sweep := self._sweep) is not None:
            for key in parts:
                sweep.parts.pop(key, None)
        if sweep is not None and sweep.ids is None and self._fullness() > 1:
            sweep.ids = chain(self.settled.ids(sweep.order), self.waiting.ids(sweep.order))
        if sweep is not None and sweep.ids is not None and self._advance(sweep, sweep.ids, parts, rows):
            log.first, log.start, log.size = sweep.first, sweep.start, sweep.size
            # Too low a guess only brings the next sweep forward, which then copies more, and so knows better.
            guess = min(self.waiting.stored_bytes() + self.settled.stored_bytes(), sweep.size)
            log.entry_size = max(guess, sweep.copied) / max(1, self.waiting.length + self.settled.length)
            self._sweep = None
        obsolete = range(log.buried, min(log.first, log.buried + _TOMBSTONES))
        log.buried += len(obsolete)
        return blocks.write_block(shards, dict(cursors), log, parts, rows.take()), obsolete

    def _mark_due(self) -> bool:
        return self._sweep is None and self._fullness() > 0.5

    def _fullness(self) -> float:
        # Each part also has a key, of about 60 bytes.
        live = (
            self._saver.size
            + 60 * len(self._saver.parts)
            + self.log.entry_size * (self.waiting.length + self.settled.length)
        )
        return self.log.size / (3 * live + _SLACK)

    def _advance(self, sweep: _Sweep, ids: Iterator[str], parts: dict[Key, bytes | None], rows: Changes) -> bool:
        """Add more of the state to a block, faster than the state can grow, and say whether that was all."""
        room = _SWEEP + 2 * self.log.entry_size * len(rows) + sum(len(part or b"") for part in parts.values()) / 2
        waiting, settled = self.waiting, self.settled
        while sweep.parts and room > 0:
            if (key := sweep.parts.popitem()[0]) in self._saver.parts:
                parts[key] = self._saver.parts[key]
                room -= len(self._saver.parts[key])
        while room > 0:
            if (id := next(ids, None)) is None:
                return True
            if data := settled.stored(id) or waiting.stored(id):
                rows.note(id, data)
                size = len(id) + len(data)
                sweep.copied += size
                room -= size
        return False

    def copy_due(self, now: float, last: bool = False) -> bool:
        """Only a state that has overflowed to disk is worth a local copy. `last` is for a process that is stopping."""
        pause = 0.0 if last else _OFTEN if self._tail > _TAIL else _SELDOM
        return self.file.database is not None and self._tail > 0 and now >= self._copied + pause

    def save_copy(self, last: copy.Bookmark, now: float) -> None:
        """Call only when memory holds just what the records up to `last` say. They must end with a block."""
        if not (self._briefs or self._pieces):
            head = copy.Head(last, self._number, [self.waiting.on_disk(), self.settled.on_disk()])
            copy.save(self.file, head, self._in_memory())
            self._tail, self._copied = 0, now

    def _in_memory(self) -> Iterator[bytes]:
        parts, held = iter(self._saver.parts.items()), chain(self.settled.held.items(), self.waiting.held.items())
        while True:
            some: dict[Key, Any] = dict(islice(parts, 2000))
            rows = {id: msgspec.Raw(pack(row)) for id, row in islice(held, 2000)}
            yield blocks.write_block(self.shards or 0, self.cursors, self.log, some, rows)
            if not (some or rows):
                return


def _moved(before: Mapping[str, Cursor], now: Mapping[str, Cursor]) -> list[tuple[str, int, int, float]] | None:
    """None if more has changed than offsets and times."""
    moved = []
    for topic, cursor in now.items():
        if (old := before.get(topic)) is None or old.id != cursor.id:
            return None
        for number, offset in cursor.offsets.items():
            if old.offsets.get(number) != offset:
                moved.append((topic, number, offset, cursor.times.get(number, 0.0)))
    return moved

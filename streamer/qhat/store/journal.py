"""A shard's state as a log of blocks, each holding what one transaction changed.

Invariants:
- Applying the records from `log.first` on, in order, gives the state.
- A sweep marks the log when it is half full. Once it is full, at three times the size of the state, the sweep copies
  what is still live from before the mark into the next blocks, a little per commit. In a busy stream that is little.
- When the sweep ends, all before its mark is obsolete, and gets tombstones for Kafka to compact away.
"""

from collections.abc import Iterator, Mapping
from itertools import chain

from qhat.pipeline import Pipeline
from qhat.store import blocks
from qhat.store.blocks import Block, Cursor, DamagedState, Log
from qhat.store.changes import Changes
from qhat.store.tables import SpillingTable
from qhat_core.config import EngineConfig
from qhat_core.join.rows import restored_row
from qhat_core.state.parts import Key, Saver

_SETTLED = 48 << 20  # bytes of labelled rows to hold in memory: all of them, unless labels are large
_SLACK = 1 << 20  # bytes of log that are never worth a sweep
_SWEEP = 1 << 19  # bytes to sweep per commit, at least
_TOMBSTONES = 2000  # per commit


class _Sweep:
    def __init__(self, first: int, start: int, order: int) -> None:
        self.first, self.start, self.order = first, start, order  # the mark: a record, its offset, the newest row
        self.size = 0  # of the log since the mark
        self.parts: list[Key] = []
        self.ids: Iterator[str] | None = None  # until the copying begins
        self.copied = 0  # bytes of rows


class Journal:
    """First `apply` the stored records, then `open` an engine on them, then `write` after each batch."""

    def __init__(self, folder: str | None) -> None:
        self.waiting, self.settled = SpillingTable(folder), SpillingTable(folder, _SETTLED, packed=True)
        self.cursors: dict[str, Cursor] = {}
        self.shards: int | None = None
        self.log = Log()
        self._number = 0  # of the next record
        self._pieces: list[bytes] = []
        self._saver = Saver({})
        self._changes = Changes()
        self._sweep: _Sweep | None = None

    def expect(self, first: int) -> None:
        """Before `apply`: the number of the first record that is needed, as the newest record gives it."""
        self._number = self.log.first = first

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
            self.log.size += len(data)

    def _apply(self, block: Block) -> None:
        self.shards, self.cursors = block.shards, block.cursors
        block.log.first = max(block.log.first, self.log.first)
        self.log = block.log
        for key, part in block.parts.items():
            if part is None:
                self._saver.parts.pop(key, None)
            else:
                self._saver.parts[key] = part
        for id, stored in block.entries.items():
            for table in (self.settled, self.waiting):
                if (old := table.get(id)) is not None:
                    table.remove(id, old)
                    break
            if stored is not None:
                row = restored_row(stored)
                (self.waiting if row.waits() else self.settled).append(id, row)

    def open(self, config: EngineConfig) -> Pipeline:
        """An engine with the stored state, on this journal's tables."""
        if self._pieces or (self._number and self.shards is None):
            raise DamagedState(f"record {self._number} is missing")
        self._saver = Saver(self._saver.parts)
        for table in (self.waiting, self.settled):
            table.sort()
            table.changes = self._changes
        return Pipeline(config, (self.waiting, self.settled), self._saver.parts)

    @property
    def busy(self) -> bool:
        """Whether there is something to write even if no input comes."""
        copying = self._sweep is not None and self._sweep.ids is not None
        return bool(self._changes) or copying or self.log.buried < self.log.first or self._fullness() > 1

    def write(
        self, pipeline: Pipeline, shards: int, cursors: Mapping[str, Cursor], end: int
    ) -> list[tuple[bytes, bytes | None]]:
        """The keys and values that store the engine's changes. `end` is the end offset of the state partition."""
        log, parts, rows = self.log, pipeline.save(self._saver), self._changes
        if self._sweep is None and self._fullness() > 0.5:
            self._sweep = _Sweep(self._number, end, pipeline.engine.join.order)
        sweep = self._sweep
        if sweep is not None and sweep.ids is None and self._fullness() > 1:
            sweep.parts = list(self._saver.parts)
            sweep.ids = chain(self.settled.ids(sweep.order), self.waiting.ids(sweep.order))
        if sweep is not None and sweep.ids is not None and self._advance(sweep, sweep.ids, parts, rows):
            log.first, log.start, log.size = sweep.first, sweep.start, sweep.size
            # Too low a guess only brings the next sweep forward, which then copies more, and so knows better.
            guess = min(self.waiting.stored_bytes() + self.settled.stored_bytes(), sweep.size)
            log.entry_size = max(guess, sweep.copied) / max(1, self.waiting.length + self.settled.length)
            self._sweep = None
        obsolete = range(log.buried, min(log.first, log.buried + _TOMBSTONES))
        log.buried += len(obsolete)
        data = blocks.write_block(shards, dict(cursors), log, parts, rows.take())
        log.size += len(data)
        if self._sweep:
            self._sweep.size += len(data)
        records = list(blocks.cut(data, self._number, log))
        self._number += len(records)
        return [*[(blocks.key(number), None) for number in obsolete], *records]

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
        room, waiting, settled = _SWEEP + 2 * self.log.entry_size * len(rows), self.waiting, self.settled
        while sweep.parts and room > 0:
            if (key := sweep.parts.pop()) in self._saver.parts:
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

    def close(self) -> None:
        self.waiting.close()
        self.settled.close()

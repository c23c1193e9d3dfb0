"""The ids that are remembered: found by their text, and queued by age.

An id is in one of two queues. It is `waiting` exactly when an answer lacks its label, or a label lacks its prediction.
Otherwise it is `settled`, and kept only for repeats and corrections.
"""

import numpy as np

from qhat_core.join import heap as heaps
from qhat_core.tables import (
    Row,
    Rows,
    address_of,
    at,
    kernel,
    move,
    part,
    record,
    resize,
    rows,
    span_of,
    table_of,
    zero,
)
from qhat_core.tables.index import mix

_BYTE = np.dtype("u1")

ENTRY = record(  # a block. Links are addresses, and 0 ends a list.
    older="i8",
    newer="i8",
    answers="i8",  # the first of a list, oldest first
    labels="i8",  # the same, newest first
    time="f8",  # from when its wait counts
    code="i8",  # the hash of the id
    id=span_of(_BYTE),
    is_queued="?",
    is_waiting="?",
    is_closed="?",  # whether it has passed its deadline, and is kept only for corrections
)
QUEUE = record(oldest="i8", newest="i8", length="i8")
_SLOT = record(entry="i8", code="i8")
IDS = record(derived={"heap": heaps.HEAP, "slots": table_of(_SLOT), "waiting": QUEUE, "settled": QUEUE, "seed": "i8"})
_HEAD = ENTRY.itemsize


@kernel
def _probe(ids: Row, code: int, text: Rows) -> int:
    """The slot that has this id, or the free one where it would go."""
    slots = rows(ids.slots)
    place = code & (len(slots) - 1)
    while slots[place].entry:
        if slots[place].code == code:
            entry = at(slots[place].entry, ENTRY)
            known = part(entry, entry.id)
            is_same = len(known) == len(text)
            for index in range(len(text) * is_same):
                is_same &= known[index] == text[index]
            if is_same:
                break
        place = (place + 1) & (len(slots) - 1)
    return int(place)


@kernel
def _enter(ids: Row, entry: Row) -> None:
    slot = rows(ids.slots)[_probe(ids, entry.code, part(entry, entry.id))]
    slot.entry = address_of(entry)
    slot.code = entry.code


@kernel
def _spread_out(ids: Row) -> None:
    resize(ids.slots, max(1024, 2 * ids.slots.length))
    zero(ids.slots.address, 16 * ids.slots.length)
    for address in (ids.waiting.oldest, ids.settled.oldest):
        while address:
            _enter(ids, at(address, ENTRY))
            address = at(address, ENTRY).newer


@kernel
def entry_of(ids: Row, text: Rows) -> Row:
    """That of an id, or a new one. A new one must be put in a queue, or forgotten, before the next is asked for."""
    if 2 * (ids.waiting.length + ids.settled.length) >= ids.slots.length:
        _spread_out(ids)
    code = ids.seed
    for byte in text:
        code = mix(code, byte)
    slot = rows(ids.slots)[_probe(ids, code, text)]
    if not slot.entry:
        slot.entry = heaps.allocate(ids.heap, _HEAD + len(text))
        slot.code = code
        entry = at(slot.entry, ENTRY)
        entry.code = code
        entry.id.length = len(text)
        move(slot.entry + _HEAD, address_of(text), len(text))
    return at(slot.entry, ENTRY)


@kernel
def _unqueue(ids: Row, entry: Row) -> None:
    if not entry.is_queued:
        return
    queue = ids.waiting if entry.is_waiting else ids.settled
    queue.length -= 1
    entry.is_queued = False
    if entry.older:
        at(entry.older, ENTRY).newer = entry.newer
    else:
        queue.oldest = entry.newer
    if entry.newer:
        at(entry.newer, ENTRY).older = entry.older
    else:
        queue.newest = entry.older


@kernel
def requeue(ids: Row, entry: Row, is_waiting: bool, now: float) -> None:
    """Make an id the newest of its queue, with its full time again."""
    _unqueue(ids, entry)
    queue = ids.waiting if is_waiting else ids.settled
    entry.is_queued = True
    entry.is_waiting = is_waiting
    entry.time = now
    entry.older = queue.newest
    entry.newer = 0
    if queue.newest:
        at(queue.newest, ENTRY).newer = address_of(entry)
    else:
        queue.oldest = address_of(entry)
    queue.newest = address_of(entry)
    queue.length += 1


@kernel
def forget(ids: Row, entry: Row) -> None:
    """Drop an id whose lists are empty, and move up those that had probed past it."""
    _unqueue(ids, entry)
    slots = rows(ids.slots)
    mask = len(slots) - 1
    hole = entry.code & mask
    while slots[hole].entry != address_of(entry):
        hole = (hole + 1) & mask
    place = (hole + 1) & mask
    while slots[place].entry:
        if (place - slots[place].code) & mask >= (place - hole) & mask:
            slots[hole].entry = slots[place].entry
            slots[hole].code = slots[place].code
            hole = place
        place = (place + 1) & mask
    slots[hole].entry = 0
    heaps.release(ids.heap, address_of(entry), _HEAD + entry.id.length)

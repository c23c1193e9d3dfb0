"""Blocks of any size, cut from slabs that never move. A freed block is used again for one of its own size class."""

from qhat_core.tables import Row, append, at, kernel, record, reserve, rows, table_of, zero

_SLAB = 4 << 20  # bytes
_SMALL = 64  # classes that are 16 bytes apart. Each later one is an eighth larger than the last.

_FREE = record(next="i8")
HEAP = record(derived={"slabs": table_of(record(data=table_of("u1"))), "top": "i8", "end": "i8", "free": ("i8", 160)})


@kernel
def _class_of(size: int) -> tuple[int, int]:
    """A size's class, and the bytes that its blocks take."""
    number = min((size + 15) // 16, _SMALL)
    room = 16 * number
    while room < size:
        number += 1
        room += room // 128 * 16
    return number, room


@kernel
def allocate(heap: Row, size: int) -> int:
    """The address of so many zeros."""
    number, room = _class_of(size)
    address = heap.free[number]
    if address:
        heap.free[number] = at(address, _FREE).next
    else:
        if heap.top + room > heap.end:
            last = append(heap.slabs, 1)
            slab = rows(heap.slabs)[last].data
            reserve(slab, max(room, _SLAB))
            heap.top = slab.address
            heap.end = slab.address + slab.capacity
        address = heap.top
        heap.top += room
    zero(address, size)
    return int(address)


@kernel
def release(heap: Row, address: int, size: int) -> None:
    """Give back a block."""
    number = _class_of(size)[0]
    at(address, _FREE).next = heap.free[number]
    heap.free[number] = address

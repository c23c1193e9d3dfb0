"""Where the rows on disk are, in 16 to 32 bytes of memory for each."""

from typing import Any, Final
from zlib import crc32

import numpy as np
from librt.vecs import vec
from mypy_extensions import i32, i64

_CODE: Final = 2**31 - 1  # the bits of a hash that are kept
_SLOTS = 1024  # at first


def code(id: str) -> int:
    """A hash that is the same in every process."""
    return crc32(id.encode()) & _CODE


class Index:
    """From the code of an id to the order of its row, by linear probing. Ids can share a code."""

    def __init__(self, expected: int = 0) -> None:
        self.count = self.digest = 0  # which sums all that it holds
        self._clear(max(_SLOTS, 1 << (4 * expected // 3).bit_length()))

    def _clear(self, slots: int) -> None:
        self._codes, self._orders, self._mask = (
            vec[i32](np.zeros(slots, np.int32)),
            vec[i64](np.full(slots, -1)),
            slots - 1,
        )

    def matches(self, code: int) -> list[int]:
        found = []
        slot = code & self._mask
        while self._orders[slot] >= 0:
            if int(self._codes[slot]) == code:
                found.append(int(self._orders[slot]))
            slot = (slot + 1) & self._mask
        return found

    def extend(self, codes: Any, orders: Any) -> None:
        given, places = vec[i64](codes), vec[i64](orders)
        for index in range(len(given)):
            self.add(given[index], places[index])

    def add(self, code: int, order: int) -> None:
        self.count, self.digest = self.count + 1, self.digest + (code ^ order)
        if 4 * self.count > 3 * len(self._codes):
            codes, orders = self._codes, self._orders
            self._clear(2 * len(codes))
            for slot in range(len(codes)):
                if orders[slot] >= 0:
                    self._put(int(codes[slot]), orders[slot])
        self._put(code, order)

    def _put(self, code: int, order: int) -> None:
        slot = code & self._mask
        while self._orders[slot] >= 0:
            slot = (slot + 1) & self._mask
        self._codes[slot], self._orders[slot] = code, order

    def remove(self, code: int, order: int) -> None:
        """Each later slot of the run moves back into the gap, unless that would put it before its own start."""
        mask = self._mask
        gap = code & mask
        while self._orders[gap] != order:
            if self._orders[gap] < 0:
                raise KeyError(order)
            gap = (gap + 1) & mask
        slot = (gap + 1) & mask
        while self._orders[slot] >= 0:
            if (slot - int(self._codes[slot])) & mask >= (slot - gap) & mask:
                self._codes[gap], self._orders[gap] = self._codes[slot], self._orders[slot]
                gap = slot
            slot = (slot + 1) & mask
        self._orders[gap] = -1
        self.count, self.digest = self.count - 1, self.digest - (code ^ order)

"""Numbers in sorted order, which can be added, removed and found by rank."""

from array import array
from bisect import bisect_left, bisect_right, insort
from typing import Any, Final

import numpy as np
from librt.vecs import vec
from mypy_extensions import i64

_PAGE: Final = 512  # numbers in a new page. One that has grown to twice that is split.


class Ranks:
    """Sorted pages of numbers, and a Fenwick tree (Fenwick 1994) of their lengths. Each operation is about O(log n).

    >>> ranks = Ranks([3.0, 1.0, 3.0])
    >>> ranks.add(2.0)
    >>> ranks.remove(1.0)
    >>> ranks.at(0), ranks.below(3.0), ranks.up_to(3.0)
    (2.0, 1, 3)
    """

    def __init__(self, numbers: Any) -> None:
        ordered = array("d", np.sort(numbers).tobytes())
        self._pages = [ordered[low : low + _PAGE] for low in range(0, len(ordered) or 1, _PAGE)]
        self._fences = array("d", [page[0] for page in self._pages[1:]])  # each lies between a page and the next
        self._tree = vec[i64]()
        self._index()

    def _index(self) -> None:
        """Node i of the tree counts the last `i & -i` of the first i pages."""
        totals, nodes = np.cumsum([0, *map(len, self._pages)], dtype=np.int64), np.arange(len(self._pages) + 1)
        self._tree = vec[i64](totals - totals[nodes & (nodes - 1)])

    def _count(self, page: int, change: int) -> None:
        node = page + 1
        while node < len(self._tree):
            self._tree[node] += change
            node += node & -node

    def _before(self, page: int) -> int:
        count = 0
        while page:
            count += self._tree[page]
            page &= page - 1
        return count

    def add(self, number: float) -> None:
        page = bisect_left(self._fences, number)
        numbers = self._pages[page]
        insort(numbers, number)
        if len(numbers) < 2 * _PAGE:
            self._count(page, 1)
        else:
            self._pages[page : page + 1] = numbers[:_PAGE], numbers[_PAGE:]
            self._fences.insert(page, numbers[_PAGE])
            self._index()

    def remove(self, number: float) -> None:
        """It must be there."""
        page = bisect_left(self._fences, number)
        while (place := bisect_left(self._pages[page], number)) == len(self._pages[page]):
            page += 1
        del self._pages[page][place]
        if self._pages[page] or not self._fences:
            self._count(page, -1)
        else:
            del self._pages[page], self._fences[max(0, page - 1)]
            self._index()

    def at(self, rank: int) -> float:
        """The number that has `rank` others before it."""
        page, step = 0, 1 << len(self._pages).bit_length()
        while step:
            if page + step < len(self._tree) and self._tree[page + step] <= rank:
                page += step
                rank -= self._tree[page]
            step >>= 1
        return self._pages[page][rank]

    def below(self, number: float) -> int:
        page = bisect_left(self._fences, number)
        return self._before(page) + bisect_left(self._pages[page], number)

    def up_to(self, number: float) -> int:
        page = bisect_right(self._fences, number)
        return self._before(page) + bisect_right(self._pages[page], number)

"""Numbers in sorted order, which can be added, removed and found by rank.

They lie in pages, so that adding one moves at most a page of others.
"""

from qhat_core.tables import Row, Rows, address_of, append, kernel, move, record, rows, table_of

PAGE = 128  # numbers. A page that is full is split in two.

RANKS = record(
    pages=table_of(record(values=("f8", PAGE))),  # in any order
    directory=table_of(record(page="i4", length="i4", last="f8")),  # in sorted order; `last` bounds the page's values
    free=table_of("i4"),  # pages that have become empty
)


@kernel
def _first_from(values: Rows, length: int, value: float) -> int:
    """The first index whose value is no less. The loop has no branch, as a processor could not predict one."""
    low = 0
    while length > 1:
        half = length // 2
        low += half * (values[low + half - 1] < value)
        length -= half
    return int(low + (length > 0 and values[low] < value))


@kernel
def _place_of(ranks: Row, value: float) -> int:
    """In the directory, of the first page that can hold a value."""
    directory = rows(ranks.directory)
    low = 0
    length = len(directory)
    while length > 1:
        half = length // 2
        low += half * (directory[low + half - 1].last < value)
        length -= half
    return low


@kernel
def _open_page(ranks: Row, place: int) -> None:
    """Put an empty page into the directory."""
    if ranks.free.length:
        page = rows(ranks.free)[ranks.free.length - 1]
        ranks.free.length -= 1
    else:
        page = append(ranks.pages, 1)
    later = append(ranks.directory, 1) - place
    entry = rows(ranks.directory)[place]
    move(address_of(entry) + 16, address_of(entry), 16 * later)
    entry.page = page
    entry.length = 0


@kernel
def _split(ranks: Row, place: int) -> None:
    _open_page(ranks, place)
    lower = rows(ranks.directory)[place]
    upper = rows(ranks.directory)[place + 1]
    values = rows(ranks.pages)[upper.page].values
    half = PAGE // 2
    lower.length = half
    lower.last = values[half - 1]
    upper.length = half
    move(address_of(rows(ranks.pages)[lower.page]), address_of(values), 8 * half)
    move(address_of(values), address_of(values) + 8 * half, 8 * half)


@kernel
def insert(ranks: Row, value: float) -> None:
    """Add a number."""
    if not ranks.directory.length:
        _open_page(ranks, ranks.directory.length)
    place = _place_of(ranks, value)
    entry = rows(ranks.directory)[place]
    values = rows(ranks.pages)[entry.page].values
    index = _first_from(values, entry.length, value)
    move(address_of(values) + 8 * (index + 1), address_of(values) + 8 * index, 8 * (entry.length - index))
    values[index] = value
    entry.length += 1
    entry.last = values[entry.length - 1]
    if entry.length == PAGE:
        _split(ranks, place)


@kernel
def remove(ranks: Row, value: float) -> None:
    """Take out a number, which must be there."""
    place = _place_of(ranks, value)
    entry = rows(ranks.directory)[place]
    values = rows(ranks.pages)[entry.page].values
    index = _first_from(values, entry.length, value)
    entry.length -= 1
    move(address_of(values) + 8 * index, address_of(values) + 8 * (index + 1), 8 * (entry.length - index))
    if entry.length:
        entry.last = values[entry.length - 1]
        return
    last = append(ranks.free, 1)
    rows(ranks.free)[last] = entry.page
    ranks.directory.length -= 1
    move(address_of(entry), address_of(entry) + 16, 16 * (ranks.directory.length - place))


@kernel
def from_top(ranks: Row, above: int) -> float:
    """The number that has so many others after it."""
    directory = rows(ranks.directory)
    place = len(directory) - 1
    while above >= directory[place].length:
        above -= directory[place].length
        place -= 1
    return float(rows(ranks.pages)[directory[place].page].values[directory[place].length - 1 - above])


@kernel
def at_least(ranks: Row, value: float) -> int:
    """How many numbers are no less than this one."""
    directory = rows(ranks.directory)
    if not len(directory):
        return 0
    place = _place_of(ranks, value)
    count = -_first_from(rows(ranks.pages)[directory[place].page].values, directory[place].length, value)
    for later in range(place, len(directory)):
        count += directory[later].length
    return count

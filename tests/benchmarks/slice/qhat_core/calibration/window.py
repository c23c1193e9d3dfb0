"""The latest scores, and the split conformal threshold that is read from them (Vovk, Gammerman and Shafer 2005)."""

import math
from fractions import Fraction

from qhat_core.calibration import ranks
from qhat_core.tables import Row, append, kernel, move, record, rows, size_of, table_of

_LONGEST = 2**31  # scores in a window

SCORE = record(value="f8", time="f8", sequence="i8")  # `sequence` numbers the prediction; -1 in a calibration set
WINDOW = record(
    capacity="i8",
    length="i8",
    oldest="i8",  # its place in the ring
    ring=table_of(SCORE),  # it grows as it fills
    derived={"ranks": ranks.RANKS, "is_ranked": "?"},  # kept only once a rank has been asked for
)
LEVEL = record(alpha="f8", numerator="i8", denominator="i8")  # the last two are the coverage


def set_level(level: Row, alpha: float) -> None:
    """Ranks are computed in whole numbers from alpha as it is written, since floats get some of them wrong.

    The least fraction that is no less than the coverage, and whose terms are small enough, gives the same ranks.
    """
    coverage = 1 - Fraction(str(alpha))
    numerator, denominator = coverage.limit_denominator(_LONGEST).as_integer_ratio()
    if Fraction(numerator, denominator) < coverage:  # take its successor in the Farey sequence
        next_denominator = _LONGEST - (_LONGEST + pow(numerator, -1, denominator)) % denominator
        numerator = (numerator * next_denominator + 1) // denominator
        denominator = next_denominator
    level.alpha = alpha
    level.numerator = numerator
    level.denominator = denominator


@kernel
def score_at(window: Row, index: int) -> Row:
    """Counting from the oldest."""
    place = window.oldest + index
    return rows(window.ring)[place - window.ring.length * (place >= window.ring.length)]


@kernel
def evict(window: Row) -> None:
    """Drop the oldest score."""
    if window.is_ranked:
        ranks.remove(window.ranks, score_at(window, 0).value)
    window.length -= 1
    window.oldest = window.oldest + 1 if window.oldest + 1 < window.ring.length else 0


@kernel
def _widen(window: Row) -> None:
    """Open a gap in a full ring, just before its oldest score."""
    gap = min(window.length // 2 + 8, window.capacity - window.length)
    append(window.ring, gap)
    if window.oldest:
        oldest = window.ring.address + window.oldest * size_of(window.ring)
        move(oldest + gap * size_of(window.ring), oldest, (window.length - window.oldest) * size_of(window.ring))
        window.oldest += gap


@kernel
def add(window: Row, value: float, time: float, sequence: int) -> None:
    """Take a score, in place of the oldest if the window is full."""
    if window.length == window.capacity:
        evict(window)
    elif window.length == window.ring.length:
        _widen(window)
    score = score_at(window, window.length)
    score.value = value
    score.time = time
    score.sequence = sequence
    window.length += 1
    if window.is_ranked:
        ranks.insert(window.ranks, value)


@kernel
def revise(window: Row, sequence: int, value: float) -> None:
    """Give a prediction another score, if the window holds it. The search begins with the newest."""
    for index in range(window.length - 1, -1, -1):
        score = score_at(window, index)
        if score.sequence == sequence:
            if window.is_ranked:
                ranks.remove(window.ranks, score.value)
                ranks.insert(window.ranks, value)
            score.value = value
            return


@kernel
def _rank_all(window: Row) -> None:
    if not window.is_ranked:
        window.is_ranked = True
        for index in range(window.length):
            ranks.insert(window.ranks, score_at(window, index).value)


@kernel
def threshold(window: Row, level: Row) -> float:
    """The ceil((n + 1)(1 - alpha))-th smallest of n scores. Infinite while they are too few."""
    rank = -(-(window.length + 1) * level.numerator // level.denominator)
    if rank > window.length:
        return math.inf
    _rank_all(window)
    return ranks.from_top(window.ranks, window.length - rank)


@kernel
def p_value(window: Row, value: float) -> float:
    """The share of the scores, this one included, that are no less than this one."""
    _rank_all(window)
    return float((ranks.at_least(window.ranks, value) + 1) / (window.length + 1))

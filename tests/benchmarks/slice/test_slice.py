"""The window, the exact rank and the serializer, against plain Python. Kernels run here as Python."""

import math
from fractions import Fraction

import numpy as np
import pytest

from qhat_core.calibration import window as windows
from qhat_core.storage.serializer import dump, load
from qhat_core.tables import State, append, array, fill, record, rows, table_of


@pytest.mark.parametrize("alpha", [0.1, 0.18, 1 / 3, 1e-6, 0.1 + 0.2, 0.9999999999, math.pi / 10])
def test_ranks_are_exact(alpha):
    state = State(windows.LEVEL)
    windows.set_level(state.row, alpha)
    for count in [*range(1, 3000), *np.random.default_rng(0).integers(1, 2**31, 3000).tolist()]:
        assert -(-count * state.row.numerator // state.row.denominator) == math.ceil(count * (1 - Fraction(str(alpha))))


@pytest.mark.parametrize("distinct", [3, 10**9])
def test_a_window_agrees_with_a_sorted_list(distinct):
    random, plain = np.random.default_rng(0), []
    state = State(record(window=windows.WINDOW, level=windows.LEVEL))
    window, level = state.row.window, state.row.level
    window.capacity = 700
    windows.set_level(level, 0.25)
    for step in range(4000):
        if plain and random.random() < (0.9 if 1500 < step < 2500 else 0.1):
            windows.evict(window)
            del plain[0]
        else:
            windows.add(window, value := float(random.integers(distinct)), 0.0, step)
            plain = [*plain, value][-700:]
        assert windows.threshold(window, level) == [*sorted(plain), math.inf][-(-(len(plain) + 1) * 3 // 4) - 1]
        assert windows.p_value(window, value) == (sum(each >= value for each in plain) + 1) / (len(plain) + 1)


def test_a_later_format_can_add_drop_and_widen_fields():
    old = State(record(gone="f8", kept="i4", groups=table_of(record(scores=table_of("f4"))), derived={"cache": "i8"}))
    old.row.kept = old.row.cache = 7
    append(old.row.groups, 2)
    fill(rows(old.row.groups)[1].scores, [1.5, 2.5])
    new = State(record(added="f8", groups=table_of(record(n="i8", scores=table_of("f8"))), kept="i8", cache="i8"))
    load(new.row, dump(old.row))
    assert (new.row.kept, new.row.added, new.row.cache) == (7, 0, 0)
    assert [array(each.scores).tolist() for each in rows(new.row.groups)] == [[], [1.5, 2.5]]

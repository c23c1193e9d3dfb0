"""The containers of our own, against the plain ones that they stand in for."""

from bisect import bisect_left, bisect_right, insort

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qhat import Monitor, Rejected
from qhat_core.calibrators.ranks import Ranks
from qhat_core.calibrators.recent import Recent
from qhat_core.classes import Classes


@pytest.mark.parametrize("distinct", [3, 10**9])
def test_ranks_agree_with_a_sorted_list_while_pages_split_and_empty(distinct):
    random, ranks, plain = np.random.default_rng(0), Ranks(np.empty(0)), []
    for grow in (0.9, 0.05, 0.8, 0.0):
        for step in range(5000):
            number = float(random.integers(distinct))
            if random.random() < grow:
                ranks.add(number)
                insort(plain, number)
            elif plain:
                ranks.remove(plain.pop(random.integers(len(plain)) if step % 2 else 0))
            assert (ranks.below(number), ranks.up_to(number)) == (
                bisect_left(plain, number),
                bisect_right(plain, number),
            )
            if step % 500 == 0:
                assert [ranks.at(rank) for rank in range(len(plain))] == plain


@pytest.mark.parametrize("delay", [0, 5, 50, 1000])
def test_recent_windows_hold_the_latest_predictions_whenever_their_labels_come(delay):
    random, lengths, plain = np.random.default_rng(0), [4, 16, 64], []
    recent = Recent(lengths)
    for turn in np.argsort(np.arange(2000) + random.exponential(delay, 2000)).tolist():
        recent.add(score := random.random(), turn)
        insort(plain, (turn, score))
        for length in lengths:
            assert (recent.held >= length) == (len(plain) >= length)
            if recent.held >= length:
                assert list(recent.ordered(length)) == sorted(score for _, score in plain[-length:])


SPELLINGS = st.lists(st.sampled_from(["cat", "Cat", "CAT", "1", "1.0", "true", "dog", "2"]), unique=True)


@given(SPELLINGS, SPELLINGS)
def test_classes_that_are_taken_back_leave_no_trace(kept, rejected):
    classes, fresh = Classes(kept), Classes(kept)
    classes.extend(rejected)
    classes.truncate(len(kept))
    assert (classes.names, classes.index, classes.exact) == (fresh.names, fresh.index, fresh.exact)
    for label in ("cat", "cAt", "1.00", "TRUE", "DOG", "2.0"):
        assert classes.find(label) == fresh.find(label)


def test_the_classes_of_a_rejected_event_are_named_anew_by_the_next():
    monitor = Monitor()
    monitor.predict_one("x", probs={"a": 1.0})
    with pytest.raises(Rejected, match="already predicted"):
        monitor.predict_one("x", probs={"a": 0.6, "b": 0.4})
    assert monitor.predict_one("y", probs={"a": 0.6, "b": 0.4}).set == ["a", "b"]

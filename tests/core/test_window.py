import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mapie.regression import SplitConformalRegressor
from sklearn.dummy import DummyRegressor

from qhat_core.calibrators.window import Level, Window
from tests.helpers import residuals, rolling, teach

tied = st.integers(-3, 3).map(float) | st.floats(-1e9, 1e9)


@given(st.integers(1, 12), st.lists(st.tuples(tied, st.none() | st.integers(0, 8)), max_size=60))
def test_window_agrees_with_a_sorted_list(capacity, steps):
    window, plain = Window(capacity), []
    for time, (score, age) in enumerate(steps):
        window.add(score, time)
        plain = [*plain, (time, score)][-capacity:]
        if age is not None:
            window.drop_before(time - age)
            plain = [entry for entry in plain if entry[0] >= time - age]
        ordered = sorted(value for _, value in plain)
        assert [window.kth(k) for k in range(1, len(plain) + 2)] == [*ordered, math.inf]
        for probe in (score, score - 0.5, 0.0):
            assert window.rank(probe) == sum(value <= probe for value in ordered)


def test_a_large_window_agrees_with_a_sorted_list():
    scores = np.random.default_rng(0).integers(0, 500, 45_000).astype(float).tolist()
    window = Window(21_000)
    for i, score in enumerate(scores, 1):
        window.add(score)
        if i % 2500 == 0:
            ordered = sorted(scores[max(0, i - 21_000) : i])
            assert [window.kth(k + 1) for k in range(len(ordered))] == ordered
            assert window.rank(250) == sum(value <= 250 for value in ordered)


@pytest.mark.parametrize("lateness", [0, 300, 6000])
def test_corrections_agree_with_a_plain_map_however_late_the_labels_came(lateness):
    random = np.random.default_rng(0)
    turns = np.argsort(np.arange(9000) + random.exponential(lateness, 9000)).tolist()
    window, plain = Window(5000), {}
    for count, turn in enumerate(turns, 1):
        if len(plain) == window.capacity:
            del plain[next(iter(plain))]
        plain[turn] = float(random.integers(100))
        window.add(plain[turn], turn=turn)
        if not count % 20:
            old, score = turns[random.integers(count)], random.choice([math.nan, random.integers(100)])
            assert window.revise(old, score) == (old in plain)
            if old in plain:
                plain[old] = score
            plain = {turn: score for turn, score in plain.items() if not math.isnan(score)}
            assert dict(zip(window.turns().tolist(), window.scores().tolist(), strict=True)) == plain
            assert window.turns().tolist() == list(plain)
            assert window.kth(len(plain) // 2 + 1) == sorted(plain.values())[len(plain) // 2]


@pytest.mark.parametrize("percent", range(1, 100, 7))
def test_rank_is_exact(percent):
    level = Level(percent / 100)
    assert all(level.rank(n) == math.ceil((n + 1) * Fraction(100 - percent, 100)) for n in range(2000))


@given(st.lists(st.integers(0, 40) | st.floats(0, 100), min_size=34, max_size=120), st.sampled_from([2, 4, 8, 16, 32]))
def test_threshold_agrees_with_mapie(scores, inverse):
    alpha = 1 / inverse  # exact in binary, so MAPIE's float arithmetic has no round-off
    model = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])
    peer = SplitConformalRegressor(model, confidence_level=1 - alpha, prefit=True)
    peer.conformalize(np.zeros((len(scores), 1)), np.array(scores, dtype=float))
    expected = peer.predict_interval([[0]])[1][0, :, 0].tolist()
    assert teach(rolling(alpha=alpha), residuals(scores)).predict_one("x", prediction=0).interval == expected

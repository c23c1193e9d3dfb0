import numpy as np
import pytest

from qhat.cli.diagnosis import permuted_classes, unmatched_ids

IDS = {f"order-{i}" for i in range(1000, 1100)}


@pytest.mark.parametrize(
    ("labelled", "complete", "words"),
    [
        (IDS, True, None),
        ({id.upper() for id in IDS}, True, "letter case"),
        ({f"00{i}" for i in range(1000, 1100)}, False, "a prefix"),
        ({f"user:{i}" for i in range(100)}, False, "No labels find a prediction"),
        ({f"order-{i}" for i in range(100)}, False, "may just be late"),
        ({f"order-{i}" for i in range(100)}, True, "No labels find a prediction"),
    ],
)
def test_ids(labelled, complete, words):
    advice = unmatched_ids(IDS, labelled, complete)
    assert advice is None if words is None else words in advice


@pytest.mark.parametrize(("classes", "n"), [(2, 30), (3, 1000), (100, 300), (100, 5000)])
def test_a_useless_model_is_not_called_permuted(classes, n):
    for seed in range(20):
        assert (
            permuted_classes(
                list(map(str, range(classes))), np.random.default_rng(seed).integers(0, classes, (n, 2)).tolist()
            )
            is None
        )


def test_a_rotation_is_found_with_the_order_that_mends_it():
    assert "called a,b,c are b,c,a" in permuted_classes("abc", [((i + 1) % 3, i % 3) for i in range(60)])

import pytest

from qhat.cli.diagnosis import unmatched_ids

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

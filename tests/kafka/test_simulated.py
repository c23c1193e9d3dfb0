"""A share of the seeded faults on the in-memory Kafka. `make simulate` runs 10,000."""

import pytest

from qhat.kafka.serving import shard, worker
from tests.kafka import simulated


# The last three: a window that stragglers filled; a failed assignment; a fenced owner that saw an abort.
@pytest.mark.parametrize("seed", [*range(16), 72, 157, 164])
def test_nothing_is_lost_or_doubled(seed):
    assert simulated.episode(seed).total() >= simulated.EPISODE


def test_a_seed_decides_the_faults():
    assert simulated.episode(1) == simulated.episode(1)


@pytest.mark.parametrize(("module", "precaution"), [(shard, "await_marker"), (worker, "end_hanging")])
def test_the_audit_fails_without_a_precaution(monkeypatch, module, precaution):
    monkeypatch.setattr(module, precaution, lambda *_: None)
    with pytest.raises(AssertionError):
        [simulated.episode(seed) for seed in range(16)]

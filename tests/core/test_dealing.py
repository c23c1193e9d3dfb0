"""Changing the number of shards."""

from zlib import crc32

import numpy as np
import pytest

from qhat import SetupError
from qhat.settings.loading import Settings
from qhat_core.dealing import deal
from qhat_core.engine import Engine
from qhat_core.report import report
from tests.helpers import as_event


class Shards:
    def __init__(self, count, **settings):
        self.settings, self.engines = settings, [Engine(Settings(settings).engine()) for _ in range(count)]

    def of(self, id):
        return crc32(id.encode()) % len(self.engines)

    def send(self, **fields):
        return self.engines[self.of(fields["id"])].process([as_event(fields | {"at": 1.0})])

    def dealt(self, count, **settings):
        new = Shards(count, **self.settings | settings)
        assert list(deal(self.engines, new.engines, new.of))[-1]
        return new

    def totals(self):
        every = [model.totals for engine in self.engines for model in engine.models.by_name.values()]
        return np.sum(
            [(t.predictions, t.pending, t.coverage.labels, t.coverage.misses) for t in every], axis=0
        ).tolist()


@pytest.mark.parametrize(
    "settings", [{}, {"score": "aps"}, {"by": "class"}, {"by": "group"}, {"fit_temperature": True}], ids=str
)
@pytest.mark.parametrize("classes", [4, 40], ids=["all classes", "the top four"])
def test_answers_are_judged_as_they_were_issued_and_totals_add_up(settings, classes):
    random, shards, events, sets, labels = np.random.default_rng(0), Shards(2, **settings), {}, {}, {}

    def label(id):
        labels[id] = random.choice(list(events[id]["probs"]), p=list(events[id]["probs"].values())).item()
        shards.send(id=id, label=labels[id])

    for count in (3, 1, 2):
        for id in map(str, range(len(events), len(events) + 1200)):
            names = map("c{}".format, random.choice(classes, 4, replace=False))
            probs = dict(zip(names, random.dirichlet([0.5] * 4).tolist(), strict=True))
            events[id] = {"id": id, "probs": probs, "group": "ab"[int(id) % 2], "model_version": "1"}
            (sets[id],) = shards.send(**events[id]).answers
            label(str(random.integers(len(events))) if int(id) % 3 else id)  # some of which are corrections
        before, shards = shards.totals(), shards.dealt(count)
        assert shards.totals() == before
        assert all(report(model).window > 50 for each in shards.engines for model in each.models.by_name.values())
        assert [shards.send(**events[id]).answers[0] for id in list(events)[::7]] == list(sets.values())[::7]
    for id in sorted(events.keys() - labels.keys()):
        label(id)
    assert shards.totals() == [3600, 0, 3600, sum(labels[id] not in sets[id].set for id in events)]


def test_it_is_refused_if_pending_predictions_would_expire():
    shards = Shards(2, max_pending=80)
    for id in range(100):
        shards.send(id=str(id), prediction=0)
    with pytest.raises(SetupError, match="max_pending"):
        shards.dealt(1)

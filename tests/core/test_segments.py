import pickle

import numpy as np
import pytest

from qhat import Monitor
from qhat_core import limits
from qhat_core.events import Command
from tests.simulation import classifier


class Stream:
    """Twenty cities, of which the later are harder, and three devices."""

    def __init__(self, cities=20, **settings):
        self.monitor, self.random, self.cities = (
            Monitor(context="device", clock=float, **settings),
            np.random.default_rng(0),
            cities,
        )
        self.count = 0

    def feed(self, count, error=lambda city, device, prediction: 0):
        for _ in range(count // 20):
            ids, self.count = range(self.count, self.count + 20), self.count + 20
            city, device = self.random.integers(0, self.cities, 20), self.random.choice(["phone", "web", "tv"], 20)
            prediction = self.random.uniform(0, 100, 20)
            self.monitor.predict_many(ids, prediction=prediction, group=city, device=device)
            noise = self.random.normal(size=20) * (1 + city % 20 / 10)
            self.monitor.learn_many(ids, prediction + noise + error(city, device, prediction))
        return self

    def named(self):
        return [each.where for each in self.monitor.report().episodes if each.kind == "segment_drop"]


@pytest.mark.parametrize(
    ("error", "where"),
    [
        (lambda city, device, prediction: 8 * (city == 7), {"group": "7"}),
        (lambda city, device, prediction: 8 * (device == "tv"), {"device": "tv"}),
    ],
)
def test_only_the_broken_segment_is_named_until_it_is_mended(error, where):
    stream = Stream().feed(8000)
    assert stream.monitor.report().alarms["segment_drop"].count == 0
    while not stream.named():
        assert stream.feed(100, error).count < 10_000
    assert stream.feed(300, error).named() == [where]
    assert stream.feed(6000).named() == []


def test_a_range_of_predictions_is_named():
    stream = Stream().feed(8000).feed(1200, lambda city, device, prediction: 9 * (prediction > 88))
    assert any(where["prediction"].startswith("over ") for where in stream.named())
    assert {field for where in stream.named() for field in where} == {"prediction"}


def test_a_predicted_class_is_named():
    (probs, labels), monitor = classifier(np.random.default_rng(0), 7000, classes=5), Monitor()
    labels[6000:] = np.where(probs[6000:].argmax(axis=1) == 3, 0, labels[6000:])
    for low in range(0, 7000, 10):
        monitor.predict_many(range(low, low + 10), probs=probs[low : low + 10])
        monitor.learn_many(range(low, low + 10), labels[low : low + 10])
    assert [each.where for each in monitor.report().episodes if each.where] == [{"predicted_class": "3"}]


def test_a_model_that_breaks_everywhere_blames_no_segment():
    stream = Stream().feed(8000).feed(2000, lambda *_: 20)
    assert stream.monitor.report().alarms["segment_drop"].count == 0


def test_neither_a_recalibration_nor_a_restart_clears_a_broken_segment():
    def error(city, *_):
        return 8 * (city == 7)

    stream = Stream().feed(8000).feed(1200, error)
    stream.monitor._pipeline.run([Command(None, "recalibrate", "default")])
    stream.monitor = pickle.loads(pickle.dumps(stream.monitor))
    assert stream.feed(200, error).named() == [{"group": "7"}]


def test_one_of_thousands_is_found_and_no_other():
    stream = Stream(cities=2000, method="rolling").feed(100_000)
    assert stream.monitor.report().alarms["segment_drop"].count == 0
    monitor, named = stream.monitor, set()
    for id in range(-80, 0):
        monitor.predict_one(id, prediction=50, group=1200, device="tv")
        monitor.learn_one(id, 70)
        named.update(each for where in stream.feed(100).named() for each in where.items())
    assert named == {("group", "1200")}


def test_memory_is_bounded_and_the_frequent_stay():
    monitor, count = Monitor(method="rolling"), 3 * limits.SEGMENTS
    groups = [f"once {i}" if i % 50 else "often" for i in range(count)]
    monitor.predict_many(range(count), prediction=np.zeros(count), group=groups)
    monitor.learn_many(range(count), np.random.default_rng(0).normal(size=count))
    rows = monitor.report().segments.rows()
    assert len(rows) <= limits.SEGMENTS
    assert [row.labels for row in rows if row.value == "often"] == [groups.count("often")]

import numpy as np

from tests.helpers import residuals, rolling, teach


def test_drift_is_noticed_and_calm_is_not():
    random = np.random.default_rng(0)
    monitor = teach(rolling(), residuals(random.random(5000)))
    assert monitor.report().alarms["score_drift"].count == 0
    assert teach(monitor, residuals(3 * random.random(500)), "u").report().alarms["score_drift"].active

"""crepes' conformal predictive system in ten bins of the prediction, refitted every 200 on the last 4,000 labels."""

import sys

import numpy as np
from crepes import ConformalPredictiveSystem

given = np.load(sys.argv[1])
points, labels, order, arrived = (given[key] for key in ("points", "labels", "order", "arrived"))
ends = np.full((len(points), 2), np.nan)
for low in range(0, len(points), 200):
    known, part = order[: arrived[low]][-4000:], slice(low, low + 200)
    if len(known) >= 500:
        edges = np.quantile(points[known], np.arange(1, 10) / 10)
        system = ConformalPredictiveSystem().fit(
            labels[known] - points[known], bins=np.searchsorted(edges, points[known])
        )
        bins = np.searchsorted(edges, points[part])
        ends[part] = system.predict(points[part], bins=bins, lower_percentiles=5, higher_percentiles=95)
np.save(sys.argv[2], ends)

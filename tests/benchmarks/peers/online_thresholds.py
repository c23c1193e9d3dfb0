"""For each method of the online-conformal package, its threshold after each score. Usage: SCORES.npy OUT.npz"""

import sys

import numpy as np
import pandas as pd
from online_conformal.faci import FACI_S
from online_conformal.ogd import ScaleFreeOGD
from online_conformal.saocp import SAOCP

scores = np.load(sys.argv[1])
scale = scores[:1000].max() * np.sqrt(3)  # as the package derives it from a calibration set
found = {}
for name, method in {"SAOCP": SAOCP, "scale-free OGD": ScaleFreeOGD, "FACI-S": FACI_S}.items():
    predictor = method(None, None, coverage=0.9, max_scale=scale)
    predictor.scale[1] = scale
    found[name] = [np.inf]
    for score in scores:
        predictor.update(pd.Series([score]), 0.0, 1)
        found[name].append(predictor.predict(1)[1])
np.savez(sys.argv[2], **found)

"""Print a peer's events per CPU-second, at 10 classes and a window of 10,000. Usage: crepes|mapie [SCORE]|saocp"""

import sys
import time

import numpy as np

WINDOW = 10_000
random = np.random.default_rng(0)
probs = random.dirichlet(np.ones(10) / 4, 70_000)
labels = (random.random((len(probs), 1)) > probs.cumsum(axis=1)[:, :-1]).sum(axis=1)
scores = 1 - probs[np.arange(len(probs)), labels]


def crepes():
    from crepes import ConformalClassifier

    def step(i):
        ConformalClassifier().fit(scores[i : i + WINDOW]).predict_set(
            1 - probs[None, i + WINDOW], confidence=0.9, smoothing=False
        )

    return step, 4000, 1


def mapie_intervals(score):
    from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
    from sklearn.base import BaseEstimator, RegressorMixin

    class Given(RegressorMixin, BaseEstimator):
        def __init__(self, shift=0):
            self.shift = shift

        def fit(self, x, y):
            self.n_features_in_ = 1
            return self

        def predict(self, x):
            return x[:, 0] + self.shift

    x = random.normal(size=(len(probs), 1))
    y = x[:, 0] + random.normal(size=len(x))
    models = [Given(shift).fit(x, y) for shift in (-1, 1, 0)]

    def step(i):
        held = slice(1000 * i, 1000 * i + WINDOW)
        kind, model = (
            (ConformalizedQuantileRegressor, models) if score == "cqr" else (SplitConformalRegressor, models[2])
        )
        kind(model, 0.9, prefit=True).conformalize(x[held], y[held]).predict_interval(x[held.stop : held.stop + 1000])

    return step, 60, 1000


def mapie(score="lac"):
    if score in ("residual", "cqr"):
        return mapie_intervals(score)
    from mapie.classification import SplitConformalClassifier
    from sklearn.base import BaseEstimator, ClassifierMixin

    class Given(ClassifierMixin, BaseEstimator):
        def fit(self, x, y):
            self.classes_ = np.arange(10)
            return self

        def predict_proba(self, x):
            return x

        def predict(self, x):
            return x.argmax(axis=1)

    model = Given().fit(probs, labels)

    def step(i):
        held = slice(1000 * i, 1000 * i + WINDOW)
        fitted = SplitConformalClassifier(model, 0.9, score, prefit=True).conformalize(probs[held], labels[held])
        fitted.predict_set(probs[held.stop : held.stop + 1000])

    return step, 60, 1000


def saocp():
    import pandas as pd
    from online_conformal.saocp import SAOCP

    predictor = SAOCP(None, None, coverage=0.9, max_scale=1)

    def step(i):
        predictor.predict(1)
        predictor.update(pd.Series([scores[i]]), pd.Series([0.0]), 1)

    return step, 1000, 1


step, steps, each = {"crepes": crepes, "mapie": mapie, "saocp": saocp}[sys.argv[1]](*sys.argv[2:])
began = time.process_time()
for i in range(steps):
    step(i)
print(steps * each / (time.process_time() - began))

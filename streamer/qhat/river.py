"""Any classifier or regressor of river, made conformal."""

import inspect
import logging
import math
from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from river import base, compose

from qhat.monitor import Answer, Monitor

log = logging.getLogger("qhat")
_WAITING = 100_000  # answers, within which one must have had its label
_SEARCHED = 2000  # of the newest, for features that a pipeline has changed since
_NEAR = 0.25  # the distance within which those can be the same event's
_CLEARLY = 4.0  # times as far, every other event must be


class _Asked(NamedTuple):
    """An answer that waits for its label."""

    answer: Answer
    features: Any
    labels: int  # how many had come before it


class _Conformal(base.Wrapper[Any]):
    """river has no ids, so a label is matched to the oldest answer for the same features that has none."""

    def __init__(self, model: Any, **settings: Any) -> None:
        self.model = model
        self.settings = settings
        self.monitor = Monitor(**settings)
        self._waiting: OrderedDict[str, list[_Asked]] = OrderedDict()
        self._answers = 0
        self._labels = 0
        self._head_start = 0  # questions before the first label, which an untrained scaler makes all alike
        self._warned = False

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    def _output(self, x: Any, **more: Any) -> dict[str, Any]:
        raise NotImplementedError

    def _answer(self, x: Any, output: dict[str, Any]) -> Answer | None:
        """To ask again, with no label in between, is the same prediction."""
        if not output:
            return None
        self._head_start += not self._labels
        waiting = self._waiting.setdefault(_key(x), [])
        if not waiting or waiting[-1].labels < self._labels:
            self._answers += 1
            answer = self.monitor.predict_one(self._answers, **output)
            waiting.append(_Asked(answer, dict(x) if isinstance(x, dict) else x, self._labels))
        while int(waiting[0].answer.id) <= self._answers - _WAITING and len(waiting) > 1:
            del waiting[0]
        if len(self._waiting) > _WAITING:
            self._waiting.popitem(last=False)
        return waiting[-1].answer

    def answer_one(self, x: Any, **more: Any) -> Answer | None:
        """The set or interval. None while the model itself can say nothing."""
        return self._answer(x, self._output(x, **more))

    def learn_one(self, x: Any, y: Any, **more: Any) -> None:
        key: str | None = _key(x)
        if key not in self._waiting:
            if self._waiting and _called_by_pipeline():
                key = self._nearest(x)
            else:
                self.answer_one(x)
        if key is not None and key in self._waiting:
            self.monitor.learn_one(self._waiting[key].pop(0).answer.id, y)
            if not self._waiting[key]:
                del self._waiting[key]
        self._labels += 1
        self.model.learn_one(x, y, **more)

    def _nearest(self, x: Any) -> str | None:
        """The steps before this one have learned since the prediction, so they give other features for its label.

        Where that leaves a doubt, the label is matched to none.
        """
        newest = {key: self._waiting[key][0] for key in islice(reversed(self._waiting), _SEARCHED)}
        if self._head_start <= 1 and [asked.labels for asked in newest.values()] == [self._labels]:
            return next(iter(newest))  # as when each prediction is followed by its label
        distances = {key: _distance(x, asked.features) for key, asked in newest.items()}
        nearest, *others = sorted(distances, key=distances.__getitem__)
        if distances[nearest] < min([_NEAR, *(distances[key] / _CLEARLY for key in others[:1])]):
            return nearest
        if not self._warned:
            log.warning("some labels fit no one answer, as earlier steps change the features; wrap the whole pipeline")
        self._warned = True
        return None


def _key(x: Any) -> str:
    return repr(sorted(map(repr, x.items())) if isinstance(x, dict) else x)


def _called_by_pipeline() -> bool:
    """Whether `learn_one` is the last step of a pipeline. river tells a step in no other way."""
    frame = inspect.currentframe()
    for _ in range(2):
        frame = frame.f_back if frame else None
    return frame is not None and isinstance(frame.f_locals.get("self"), compose.Pipeline)


def _distance(x: Any, other: Any) -> float:
    """Between two sets of features, as a share of their sizes: from 0 to 1."""
    if not (isinstance(x, dict) and isinstance(other, dict)):
        return 1.0
    apart = size = 0.0
    for name in x.keys() | other.keys():
        one, two = x.get(name, 0), other.get(name, 0)
        try:
            apart += abs(one - two)
            size += abs(one) + abs(two)
        except TypeError:  # a category, which no step changes
            if one != two:
                return 1.0
    return apart / size if size and math.isfinite(size) else 1.0


class ConformalClassifier(_Conformal, base.Classifier):
    """It predicts as `model` does. Other keyword arguments are the settings of `Monitor`."""

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import naive_bayes

        yield {"model": naive_bayes.GaussianNB()}

    def _output(self, x: Any, **more: Any) -> dict[str, Any]:
        return _of_probs(self.model.predict_proba_one(x, **more))

    def predict_proba_one(self, x: Any, **more: Any) -> Any:
        self._answer(x, _of_probs(probs := self.model.predict_proba_one(x, **more)))
        return probs


def _of_probs(probs: dict[Any, float]) -> dict[str, Any]:
    return {"probs": probs} if sum(probs.values()) > 0 else {}


class ConformalRegressor(_Conformal, base.Regressor):
    """It predicts as `model` does. Other keyword arguments are the settings of `Monitor`."""

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model, preprocessing

        yield {"model": preprocessing.StandardScaler() | linear_model.LinearRegression()}

    def _output(self, x: Any, **more: Any) -> dict[str, Any]:
        return {} if (prediction := self.model.predict_one(x, **more)) is None else {"prediction": prediction}

    def predict_one(self, x: Any, **more: Any) -> Any:
        self._answer(x, output := self._output(x, **more))
        return output.get("prediction")

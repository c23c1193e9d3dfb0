"""Any classifier or regressor of river, made conformal."""

from collections import OrderedDict
from typing import Any

from river import base

from qhat.monitor import Answer, Monitor

_WAITING = 100_000  # answers, within which one must have had its label


class _Conformal(base.Wrapper[Any]):
    """river has no ids, so a label is matched to the oldest answer for the same features that has none."""

    def __init__(self, model: Any, **settings: Any) -> None:
        self.model, self.settings, self.monitor = model, settings, Monitor(**settings)
        self._waiting: OrderedDict[str, list[tuple[Answer, int]]] = OrderedDict()
        self._answers = self._labels = 0

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    def _get_params(self) -> dict[str, Any]:
        return {"model": self.model, **self.settings}

    def _output(self, x: Any, **more: Any) -> dict[str, Any]:
        raise NotImplementedError

    def _answer(self, x: Any, output: dict[str, Any]) -> Answer | None:
        """To ask again, with no label in between, is the same prediction."""
        if not output:
            return None
        waiting = self._waiting.setdefault(_key(x), [])
        if not waiting or waiting[-1][1] < self._labels:
            self._answers += 1
            waiting.append((self.monitor.predict_one(self._answers, **output), self._labels))
        while int(waiting[0][0].id) <= self._answers - _WAITING and len(waiting) > 1:
            del waiting[0]
        if len(self._waiting) > _WAITING:
            self._waiting.popitem(last=False)
        return waiting[-1][0]

    def answer_one(self, x: Any, **more: Any) -> Answer | None:
        """The set or interval. None while the model itself can say nothing."""
        return self._answer(x, self._output(x, **more))

    def learn_one(self, x: Any, y: Any, **more: Any) -> None:
        if (key := _key(x)) not in self._waiting:
            self.answer_one(x)
        if waiting := self._waiting.pop(key, None):
            self.monitor.learn_one(waiting.pop(0)[0].id, y)
        if waiting:
            self._waiting[key] = waiting
        self._labels += 1
        self.model.learn_one(x, y, **more)


def _key(x: Any) -> str:
    return repr(sorted(map(repr, x.items())) if isinstance(x, dict) else x)


class ConformalClassifier(_Conformal, base.Classifier):
    """It predicts as `model` does. Other keyword arguments are the settings of `Monitor`."""

    def _output(self, x: Any, **more: Any) -> dict[str, Any]:
        return _of_probs(self.model.predict_proba_one(x, **more))

    def predict_proba_one(self, x: Any, **more: Any) -> Any:
        self._answer(x, _of_probs(probs := self.model.predict_proba_one(x, **more)))
        return probs


def _of_probs(probs: dict[Any, float]) -> dict[str, Any]:
    return {"probs": probs} if sum(probs.values()) > 0 else {}


class ConformalRegressor(_Conformal, base.Regressor):
    """It predicts as `model` does. Other keyword arguments are the settings of `Monitor`."""

    def _output(self, x: Any, **more: Any) -> dict[str, Any]:
        return {} if (prediction := self.model.predict_one(x, **more)) is None else {"prediction": prediction}

    def predict_one(self, x: Any, **more: Any) -> Any:
        self._answer(x, output := self._output(x, **more))
        return output.get("prediction")

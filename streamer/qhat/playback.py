"""Driving the engine with the events of files."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from qhat.files.arrival import Arrival
from qhat_core.engine import Engine
from qhat_core.errors import Rejected


def play(
    engine: Engine, arrivals: Iterable[Arrival], refuse: Callable[[str, Rejected], None]
) -> Iterator[dict[str, Any]]:
    """Yield the answers."""
    for where, pair, time in arrivals:
        try:
            if isinstance(pair, Rejected):
                raise pair
            engine.advance(time)
            if pair.label is not None:
                engine.learn(pair.label, where)
            elif pair.prediction is not None:
                prediction, pair.prediction = pair.prediction, None  # so that the label of a refused row is dropped
                answer = engine.predict(prediction).to_dict()
                pair.prediction = prediction
                yield answer | pair.kept if pair.kept else answer
        except Rejected as error:
            engine.count_rejected(error)
            refuse(where, error)

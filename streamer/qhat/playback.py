"""Driving the engine with the rows of a file."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from qhat.decode import parts
from qhat.files import Row
from qhat_core.answer import Answer
from qhat_core.engine import Engine
from qhat_core.errors import Rejected


def play(engine: Engine, rows: Iterable[Row], delay: int, refuse: Callable[[str, Rejected], None]) -> Iterator[Answer]:
    """Yield the answers. The label in a prediction's own row arrives `delay` predictions later, or at the end."""
    held: deque[tuple[int, int, dict[str, Any]]] = deque()
    predictions = 0

    def reject(line: int, error: Rejected) -> None:
        engine.count_rejected(error)
        refuse(f"line {line}", error)

    def learn(line: int, event: dict[str, Any]) -> None:
        try:
            engine.learn(event, f"line {line}")
        except Rejected as error:
            reject(line, error)

    for line, event in rows:
        try:
            if isinstance(event, Rejected):
                raise event
            predicted, labelled = parts(event)
            if not predicted:
                learn(line, event)
                continue
            answer = engine.predict(event)
        except Rejected as error:
            reject(line, error)
            continue
        yield answer
        predictions += 1
        if labelled:
            held.append(
                (predictions + delay, line, {key: event.get(key) for key in ("id", "model", "horizon", "label")})
            )
        while held and held[0][0] <= predictions:
            learn(*held.popleft()[1:])
    for _, line, event in held:
        learn(line, event)

"""From a decoded message or line to its rows."""

from typing import Any

from qhat.reading.mapping import Mapper
from qhat.reading.pair import Pair
from qhat_core.catalogue import OUTPUT_FIELDS
from qhat_core.errors import Reason, Rejected, show
from qhat_core.events import Fields


def pairs(mapper: Mapper, value: Any, about: Fields, predictions: bool, labels: bool) -> list[Pair | Rejected]:
    """Empty if it was filtered out. The flags say what its source should carry, and `about` is for paths to see.

    Raises `Rejected` for the whole message; a row that is bad by itself comes back as its error.
    """
    if type(value) is dict and mapper.plain:
        return [_plain(value, predictions, labels)]
    return mapper.mapped(value, about, predictions, labels)


def _plain(event: Fields, predictions: bool, labels: bool) -> Pair:
    """Beside a model's output, `label` is often the predicted class; beside a label, the output is an echo."""
    named = predicted = False
    for field, value in event.items():
        if field in OUTPUT_FIELDS:
            named, predicted = True, predicted or value is not None
    labelled = event.get("label") is not None
    if predicted and labelled:
        return Pair(event if predictions else None, event if labels else None)
    if not named and "label" not in event:
        raise Rejected(Reason.MALFORMED, f"the event has neither a model output nor a label, only {show(list(event))}")
    return Pair(event, None) if named and not labelled else Pair(None, event)

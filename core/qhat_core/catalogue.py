"""Every score, calibrator and observer, and the fields of an event that they read."""

from typing import Any, Final

from qhat_core import plugins
from qhat_core.calibrators.base import Calibrator
from qhat_core.effects import AnswerFields
from qhat_core.observers.base import Observer
from qhat_core.scores.base import Score

SCORES: Final[dict[str, type[Score]]] = plugins.find("qhat_core.scores", Score)
METHODS: Final[dict[str, type[Calibrator]]] = plugins.find("qhat_core.calibrators", Calibrator)
OBSERVERS: Final[dict[str, type[Observer]]] = plugins.find("qhat_core.observers", Observer)
OUTPUT_FIELDS: Final = frozenset([field for score in SCORES.values() for field in score.needs])
NAME_FIELDS: Final = frozenset(("id", "model", "model_version", "horizon", "group"))
EVENT_FIELDS: Final = OUTPUT_FIELDS | NAME_FIELDS | {"label"}  # all that the engine reads
ANSWER_FIELDS: Final = frozenset([*AnswerFields.__annotations__, *[score.region_name for score in SCORES.values()]])
CONTEXT: Final = "context "  # before the name of a context field that a mapping has found


def read_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Without those that the engine never looks at."""
    if EVENT_FIELDS.issuperset(fields):
        return fields.copy()
    return {key: value for key, value in fields.items() if key in EVENT_FIELDS or str(key).startswith(CONTEXT)}

"""Nonconformity scores. A new kind of model output is one new module here, and one entry in `SCORES`."""

from qhat_core.errors import Reason, Rejected
from qhat_core.scores.base import Event, Recipe, Score
from qhat_core.scores.intervals import Residual
from qhat_core.scores.sets import Lac

# With no setting, a model gets the first score whose fields its first event carries.
SCORES: dict[str, type[Score]] = {score.name: score for score in (Lac, Residual)}
OUTPUT_FIELDS = frozenset(field for score in SCORES.values() for field in score.needs)
EVENT_FIELDS = OUTPUT_FIELDS | {"id", "model", "label"}  # all that the engine reads


def choose(event: Event, chosen: str | None) -> str:
    """The score that an event calls for, or else the one chosen by a setting."""
    for score in SCORES.values():
        if all(event.get(field) is not None for field in score.needs):
            return score.name
    if chosen is None:
        raise Rejected(Reason.BAD_OUTPUT, "the event has no usable model output, such as probs or prediction")
    return chosen


__all__ = ["EVENT_FIELDS", "OUTPUT_FIELDS", "SCORES", "Event", "Recipe", "Score", "choose"]

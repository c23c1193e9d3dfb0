"""Nonconformity scores. A new kind of model output is one new module here, and one entry in `SCORES`."""

from qhat_core.errors import Reason, Rejected
from qhat_core.scores.base import Event, Score
from qhat_core.scores.intervals import Residual
from qhat_core.scores.sets import Lac

# With no setting, a model gets the first score whose fields its first event carries.
SCORES: dict[str, type[Score]] = {score.name: score for score in (Lac, Residual)}
OUTPUT_FIELDS = frozenset(field for score in SCORES.values() for field in score.needs)


def choose(event: Event) -> type[Score]:
    for score in SCORES.values():
        if all(event.get(field) is not None for field in score.needs):
            return score
    raise Rejected(Reason.BAD_OUTPUT, "the event has no usable model output, such as probs or prediction")


__all__ = ["OUTPUT_FIELDS", "SCORES", "Event", "Score", "choose"]

"""Nonconformity scores. A new kind of model output is one new module here, and one entry in `SCORES`."""

from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected
from qhat_core.scores.base import Event, Recipe, Score
from qhat_core.scores.boxes import Box
from qhat_core.scores.intervals import Cqr, Residual, Scaled
from qhat_core.scores.language import Answers, Claims
from qhat_core.scores.multilabel import MultiLabel
from qhat_core.scores.sets import Aps, Lac, Raps

# With no setting, a model gets the first score that suits its first event.
SCORES: dict[str, type[Score]] = {
    score.name: score for score in (Lac, Aps, Raps, MultiLabel, Cqr, Scaled, Residual, Box, Answers, Claims)
}
OUTPUT_FIELDS = frozenset(field for score in SCORES.values() for field in score.needs)
NAME_FIELDS = frozenset(("id", "model", "model_version", "horizon", "group"))
EVENT_FIELDS = OUTPUT_FIELDS | NAME_FIELDS | {"label"}  # all that the engine reads


def choose(event: Event, config: ModelConfig) -> str:
    """The score that an event calls for, or else the one chosen by a setting."""
    chosen = config.score
    for score in SCORES.values():
        if score.suits(event):
            if config.classes and chosen is None and score.kind.field == "interval":
                raise Rejected(
                    Reason.BAD_OUTPUT,
                    f"classes is set, so the model must give probabilities (probs, logits or probability), not "
                    f"{score.needs[0]}; for a regressor, leave classes out of its settings",
                )
            return score.name
    if chosen is None:
        raise Rejected(Reason.BAD_OUTPUT, "the event has no usable model output, such as probs or prediction")
    return chosen


__all__ = ["EVENT_FIELDS", "NAME_FIELDS", "OUTPUT_FIELDS", "SCORES", "Event", "Recipe", "Score", "choose"]

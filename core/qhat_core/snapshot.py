"""All that it takes to form a model's answers somewhere else, with no scores and no labels."""

import math
from dataclasses import replace

import msgspec

from qhat_core.calibrators.base import Calibrator, Query
from qhat_core.calibrators.mondrian import NO_GROUP
from qhat_core.calibrators.window import Window
from qhat_core.config import ModelConfig
from qhat_core.identity import Identity
from qhat_core.limits import ENDLESS, OTHER
from qhat_core.model import Model
from qhat_core.scoring import load_scoring
from qhat_core.state.parts import Saver, bundled, unbundled


class Published(Calibrator):
    """Thresholds as they were: for each alpha, by class or group."""

    def __init__(self, config: ModelConfig, thresholds: dict[float, dict[str, float]]) -> None:
        super().__init__(config)
        self._thresholds = thresholds

    def threshold(self, query: Query) -> float:
        found, by = self._thresholds[query.level.alpha], self.config.by
        group = (query.context.group or NO_GROUP) if by in ("group", "both") else None
        if group is not None and group not in found and OTHER in found:
            group = OTHER
        return found.get("/".join(name for name in (group, query.class_name) if name is not None), math.inf)

    def window(self, query: Query | None = None) -> Window:
        """One that gives the same threshold, which is asked for only when that is out of reach."""
        window = Window(self.config.shortest)
        if query is not None:
            threshold = self.threshold(query)
            for _ in range(window.capacity):
                window.add(threshold)
        return window


def take(model: Model) -> bytes:
    def save(saver: Saver) -> None:
        model.scoring.save(saver)
        for part in (model.learner, model.triage):
            if part is not None:
                part.save(saver, brief=True)

    thresholds = {level.alpha: model.thresholds(level) for level in (*model.levels.values(), model.level)}
    turn = model.turn
    return bundled(
        (model.identity, model.config, thresholds, turn, model.inherited if turn < model.own_from else None), save
    )


def restore(data: bytes) -> Model:
    """A frozen model. It gives no p-values, which take the whole window. Raises `SetupError`."""
    (identity, given, thresholds, turn, inherited), stored = unbundled(data)
    config = msgspec.convert(given, ModelConfig)
    learns, config = config.learns, replace(config, p_values=False)
    model = Model(Identity(*identity), config, load_scoring(stored, config, turn)[0])
    model.calibrator, model.frozen, model.learner = (
        Published(config, thresholds),
        turn,
        model.learner if learns else None,
    )
    if inherited:
        model.inherited, model.own_from = inherited, ENDLESS
    for part in (model.learner, model.triage):
        if part is not None:
            part.load(stored)
    return model

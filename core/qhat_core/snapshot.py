"""All that it takes to form a model's answers somewhere else, with no scores and no labels."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from qhat_core.calibrators.base import Calibrator, Query, Seed
from qhat_core.calibrators.mondrian import NO_GROUP
from qhat_core.calibrators.window import Window
from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import SetupError
from qhat_core.identity import Identity
from qhat_core.join.rows import Context
from qhat_core.limits import ENDLESS, OTHER
from qhat_core.model import Model
from qhat_core.scoring import Scoring, load_scoring
from qhat_core.state.parts import Saver, bundled, unbundled

_UNSEEN = "\0"  # stands for any class or group that the calibrator has not met
Thresholds = dict[float, dict[str, float]]  # for each alpha, by class or group


class Published(Calibrator):
    """Thresholds as they were. `bequest` has those that a new version of the model would begin with, if any."""

    def __init__(self, config: ModelConfig, thresholds: Thresholds, bequest: Any = None) -> None:
        super().__init__(config)
        self._thresholds = thresholds
        self.bequest = bequest

    def has_scores(self) -> bool:
        return self.bequest is not None

    def sample(self, count: int) -> list[Seed]:
        return []

    def threshold(self, query: Query) -> float:
        found, by = self._thresholds[query.level.alpha], self.config.by
        group = (query.context.group or NO_GROUP) if by in ("group", "both") else None
        if group is not None and group not in found:
            group = OTHER if OTHER in found else _UNSEEN
        unseen = found.get(_key(group, query.class_name and _UNSEEN), math.inf)
        return found.get(_key(group, query.class_name), unseen)

    def window(self, query: Query | None = None) -> Window:
        """One that gives the same threshold, which is asked for only when that is out of reach."""
        window = Window(self.config.shortest)
        if query is not None:
            threshold = self.threshold(query)
            for _ in range(window.capacity):
                window.add(threshold)
        return window


def _key(group: str | None, class_name: str | None) -> str:
    return "/".join(name for name in (group, class_name) if name is not None)


def _thresholds(model: Model) -> Thresholds:
    """The calibrator itself is asked what it would give a class or a group that it has not met."""
    by, found = model.config.by, Thresholds()
    classes = [_UNSEEN, *model.config.alphas] if by in ("class", "both") else []
    for level in (*model.levels.values(), model.level):
        thresholds = found[level.alpha] = model.thresholds(level)
        groups: list[str | None] = [*model.calibrator.groups(), _UNSEEN] if by in ("group", "both") else [None]
        for group in groups:
            for class_name in [None, *classes]:
                if (key := _key(group, class_name)) not in thresholds:
                    query = Query(Context(0.0, group), level, model.clock(), class_name)
                    thresholds[key] = model.calibrator.threshold(query)
    return found


def configured(model: Model) -> ModelConfig:
    """The settings that a new model of its name would have, which no command has changed."""
    with suppress(SetupError):
        return replace(model.config, alpha=model.configured_alpha)
    return model.config


def _bequest(model: Model) -> Thresholds | None:
    if not (model.config.adapts and model.calibrator.has_scores()):
        return None
    config = configured(model)
    heir = Model(model.identity, config, Scoring(config, model.scoring.inferred, Classes()))
    heir.inherit(model)
    return _thresholds(heir)


def inherit(heir: Model, other: Model) -> None:
    """As `Model.inherit`, from a model that was restored."""
    assert isinstance(other.calibrator, Published)
    heir.inherit(other)
    heir.calibrator = Published(heir.config, other.calibrator.bequest)


def take(model: Model) -> bytes:
    def save(saver: Saver) -> None:
        model.scoring.save(saver)
        saver.put("lineage", "", {"last": model.last, "alpha": model.configured_alpha, "bequest": _bequest(model)})
        for part in (model.learner, model.triage):
            if part is not None:
                part.save(saver, brief=True)

    thresholds = _thresholds(model)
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
    lineage = stored.get("lineage") or {"last": 0.0, "alpha": config.alpha, "bequest": None}
    model.calibrator = Published(config, thresholds, lineage["bequest"])
    model.frozen = turn
    model.learner = model.learner if learns else None
    model.last = lineage["last"]
    model.configured_alpha = lineage["alpha"]
    if inherited:
        model.inherited, model.own_from = inherited, ENDLESS
    for part in (model.learner, model.triage):
        if part is not None:
            part.load(stored)
    return model

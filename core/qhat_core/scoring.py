"""A model's score, and the scores that it had before, by which its pending answers are still judged."""

from dataclasses import replace
from typing import Any, NamedTuple

import jiter

from qhat_core.catalogue import SCORES
from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected, show
from qhat_core.events import Fields
from qhat_core.scores.base import Score
from qhat_core.scores.sets import ClassScore
from qhat_core.scores.temperature import Tuning
from qhat_core.state.parts import Saver, Stored


class Recipe(NamedTuple):
    """All that defines a score. Scores can share a window only if their names and settings agree."""

    name: str
    settings: dict[str, Any]
    first: int  # the turn from which a model has used it
    classes: list[str] | None = None  # for the answers of another shard, if that numbered them otherwise


def _recipe(score: Score, first: int, classes: list[str] | None = None) -> Recipe:
    return Recipe(score.name, {key: getattr(score.config, key) for key in score.settings}, first, classes)


def infer(fields: Fields, config: ModelConfig) -> str:
    """The score that an event calls for, or else the one chosen by a setting."""
    for score in SCORES.values():
        if score.suits(fields):
            if config.classes and config.plain_score is None and score.region_name == "interval":
                raise Rejected(
                    Reason.BAD_OUTPUT,
                    "classes is set, so the model must give probabilities (probs, logits or probability), not "
                    f"{score.needs[0]}; for a regressor, leave classes out of its settings",
                )
            return score.name
    if config.plain_score is None:
        raise Rejected(Reason.BAD_OUTPUT, "the event has no usable model output, such as probs or prediction")
    return config.plain_score


class Scoring:
    def __init__(self, config: ModelConfig, inferred: str, classes: Classes, tuning: Tuning | None = None) -> None:
        """`inferred` is the score that the first event called for, which a setting can override."""
        self.inferred, self.classes, self._config = inferred, classes, config
        classes.extend(config.classes)
        kind = SCORES[config.plain_score or inferred]
        if config.by in ("class", "both") and not issubclass(kind, ClassScore):
            raise Rejected(
                Reason.BAD_OUTPUT, f"calibrating by class needs one true class, but the score is {kind.name}"
            )
        self.tuning = (tuning or Tuning()) if config.fit_temperature and issubclass(kind, ClassScore) else None
        self.score = self._build(kind)
        self.recipes = [_recipe(self.score, 0)]  # every score that has answered, the present one last
        self.first = 0  # the turn from which that one has
        self.default_label = self._default_label()
        self._former: dict[int, Score] = {}
        self._before = 0  # how many classes there were before the last event

    def _build(self, kind: type[Score]) -> Score:
        fitted = self.tuning.fitted if self.tuning else None
        return kind(replace(self._config, temperature=fitted) if fitted else self._config, self.classes)

    def _default_label(self) -> Any:
        label = self._config.default_label
        if label is None or isinstance(self.score, ClassScore):
            return label
        try:
            return jiter.from_json(label.encode())
        except ValueError:
            raise Rejected(
                Reason.BAD_OUTPUT, f"default_label {show(label)} is no label for {self.score.name}"
            ) from None

    def follow(self, recipes: list[Recipe], turn: int) -> bool:
        """Take over from earlier scores at a turn, and say whether the last of them was this one."""
        same = _recipe(self.score, recipes[-1].first) == recipes[-1]
        self.recipes = recipes if same else [*recipes, _recipe(self.score, turn)]
        self.first = self.recipes[-1].first
        return same

    def at(self, turn: int) -> Score:
        """The score that answered a prediction."""
        if turn >= self.first:
            return self.score
        recipe = [each for each in self.recipes if each.first <= turn].pop()
        if recipe.first not in self._former:
            classes = self.classes if recipe.classes is None else Classes(recipe.classes)
            classes.extend(self._config.classes)
            self._former[recipe.first] = SCORES[recipe.name](replace(self._config, **recipe.settings), classes)
        return self._former[recipe.first]

    def admit(self, score: Score) -> int | None:
        """Prepare to judge the answers of another shard's score. Give a turn for them, unless it is the present one."""
        ours, theirs = self.classes.names, score.classes.names
        alike = ours[: len(theirs)] == theirs[: len(ours)]
        self.classes.extend(theirs)
        recipe = _recipe(score, min(self.recipes[0].first, 0) - 1, None if alike else theirs[:])
        if alike and recipe[:2] == self.recipes[-1][:2]:
            return None
        self.recipes = [recipe, *self.recipes]
        return recipe.first

    def read(self, id: str, fields: Fields) -> bytes:
        """An event's output, which may bring new classes. Raises `Rejected`, and then has changed nothing."""
        self._before = len(self.classes.names)
        try:
            return self.score.read(id, fields)
        except Rejected:
            self.unread()
            raise

    def unread(self) -> None:
        """The event that was read last has been rejected after all."""
        self.forget_classes(self._before)

    def forget_classes(self, count: int) -> None:
        """Keep only the first `count`, as the event that brought the others was rejected."""
        if count < len(self.classes.names):
            self.classes.truncate(count)
            self.score, self._former = self._build(type(self.score)), {}

    def is_tuning(self) -> bool:
        return self.tuning is not None and self.tuning.fitted is None

    def tune(self, examples: list[tuple[bytes, Any]], enough: int, turn: int) -> bool:
        """Take outputs and their truths toward the temperature, and say whether the score has now changed."""
        assert self.tuning is not None
        assert isinstance(self.score, ClassScore)
        for output, truth in examples:
            if (place := self.score.place(output, truth)) >= 0:
                self.tuning.add(self.score.offered(output).probs, place)
        if self.tuning.labels < enough:
            return False
        self.tuning.fit()
        self.score = self._build(type(self.score))
        self.recipes, self.first = [*self.recipes, _recipe(self.score, turn)], turn
        return True

    def save(self, saver: Saver) -> None:
        tuning = self.tuning.dump() if self.tuning else None
        saver.put("scoring", "", {"natural": self.inferred, "recipes": self.recipes, "tuning": tuning})
        version = self.classes, len(self.classes.names)
        if saver.last_version("classes", "", version) != version:
            saver.put("classes", "", self.classes.names)


def load_scoring(stored: Stored, config: ModelConfig, turn: int) -> tuple[Scoring, bool]:
    """With whether the stored scores are of the present kind."""
    part, names = stored.get("scoring"), stored.get("classes")
    # A stored class that the settings now spell otherwise, as 1.0 and 1, is the same class.
    known, listed = Classes(names), set(config.classes)
    for name in listed.difference(names):
        if (number := known.find(name)) is not None and names[number] not in listed:
            stored.respelt[names[number]] = name
    classes = Classes([stored.respelt.get(name, name) for name in names])
    scoring = Scoring(config, part["natural"], classes, Tuning(part["tuning"]))
    return scoring, scoring.follow([Recipe(*each) for each in part["recipes"]], turn)

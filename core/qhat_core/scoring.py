"""A model's score, and the scores that it had before, by which its pending answers are still judged."""

from dataclasses import replace
from typing import Any, Final, NamedTuple

import jiter

from qhat_core import limits
from qhat_core.catalogue import SCORES
from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected, show
from qhat_core.events import Fields
from qhat_core.scores.base import Score
from qhat_core.scores.sets import ClassScore
from qhat_core.scores.temperature import Tuning
from qhat_core.state.parts import Saver, Stored

# The settings by which an answer is read, formed and recorded, and which leave the scores comparable if they change.
TERMS: Final = ("floor", "cap", "classes", "context", "never_empty")


class Recipe(NamedTuple):
    """All that defines a model's answers for a stretch of its life, besides their thresholds."""

    name: str
    settings: dict[str, Any]
    first: int  # the turn from which a model has used it
    classes: list[str] | None  # for the answers of another shard, if that numbered them otherwise
    terms: dict[str, Any]

    @property
    def measure(self) -> tuple[str, dict[str, Any]]:
        """Scores can share a window only if this agrees."""
        return self.name, self.settings

    def answers_like(self, other: "Recipe") -> bool:
        return (self.measure, self.classes, self.terms) == (other.measure, other.classes, other.terms)


def _recipe(score: Score, first: int, classes: list[str] | None = None) -> Recipe:
    settings = {key: getattr(score.config, key) for key in score.settings}
    return Recipe(score.name, settings, first, classes, {key: getattr(score.config, key) for key in TERMS})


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
        self.comparable_from = 0  # and from which scores have been measured as they are now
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
        """Take over from earlier scores at a turn. Return True if the last of them measured as this one does."""
        present = _recipe(self.score, turn)
        self.recipes = recipes if present.answers_like(recipes[-1]) else [*recipes, present]
        self.first = self.recipes[-1].first
        for recipe in self.recipes[::-1]:
            if recipe.measure != present.measure or recipe.first < 0:
                break
            self.comparable_from = recipe.first
        return recipes[-1].measure == present.measure

    def at(self, turn: int) -> Score:
        """The score that answered a prediction, with the settings of that time."""
        if turn >= self.first:
            return self.score
        recipe = [each for each in self.recipes if each.first <= turn].pop()
        if recipe.first not in self._former:
            config = replace(self._config, **recipe.settings, **recipe.terms)
            classes = self.classes if recipe.classes is None else Classes(recipe.classes)
            classes.extend(config.classes)
            self._former[recipe.first] = SCORES[recipe.name](config, classes)
        return self._former[recipe.first]

    def admit(self, score: Score) -> range:
        """Prepare to judge the answers of another shard's score, and give the turns that stand for that score."""
        ours, theirs = self.classes.names, score.classes.names
        alike = ours[: len(theirs)] == theirs[: len(ours)]
        self.classes.extend(theirs)
        recipe = _recipe(score, min(self.recipes[0].first, 0) - 1, None if alike else theirs[:])
        end = limits.ENDLESS
        for known in self.recipes[::-1]:
            if known.answers_like(recipe) and known.first < end:
                return range(known.first, end)
            end = known.first
        self.recipes = [recipe, *self.recipes]
        return range(recipe.first, recipe.first + 1)

    def read(self, id: str, fields: Fields, score: Score) -> bytes:
        """An event's output, as one of the model's scores reads it. It may bring new classes.

        Raises `Rejected`, and then has changed nothing.
        """
        self._before = len(self.classes.names)
        try:
            return score.read(id, fields)
        except Rejected:
            self.unread()
            raise

    def unread(self) -> None:
        """The event that was read last has been rejected after all."""
        self.classes.truncate(self._before)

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
        self.recipes = [*self.recipes, _recipe(self.score, turn)]
        self.first = self.comparable_from = turn
        return True

    def save(self, saver: Saver) -> None:
        tuning = self.tuning.dump() if self.tuning else None
        recipes = [(each.name, each.settings, each.first, each.classes) for each in self.recipes]
        saver.put("scoring", "", {"natural": self.inferred, "recipes": recipes, "tuning": tuning})
        if saver.last_version("terms", "", self.recipes) is not self.recipes:
            saver.put("terms", "", [each.terms for each in self.recipes])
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
    return scoring, scoring.follow(_load_recipes(stored, config), turn)


def _load_recipes(stored: Stored, config: ModelConfig) -> list[Recipe]:
    """With no terms stored, they are taken to be the present ones."""
    rows, recipes = stored.get("scoring")["recipes"], list[Recipe]()
    every = stored.get("terms") or [{key: getattr(config, key) for key in TERMS}] * len(rows)
    for (name, settings, first, *rest), terms in zip(rows, every, strict=True):
        classes = rest[0] if rest else None
        respelt = stored.respelt if classes is None else {}
        listed = tuple([respelt.get(each, each) for each in terms["classes"]])
        terms_now = {key: terms[key] for key in TERMS} | {"classes": listed, "context": tuple(terms["context"])}
        recipes.append(Recipe(name, settings, first, classes, terms_now))
    return recipes

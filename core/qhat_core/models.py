"""All the models of a stream: which one an event is for, and when one begins and ends."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from qhat_core import limits
from qhat_core.catalogue import EVENT_FIELDS, METHODS, SCORES
from qhat_core.classes import Classes
from qhat_core.config import EngineConfig, require
from qhat_core.errors import Reason, Rejected, SetupError, show
from qhat_core.events import Fields
from qhat_core.identity import identify
from qhat_core.join.rows import Context, IssuedAnswer
from qhat_core.model import Example, Model, load_model
from qhat_core.scoring import Scoring, infer
from qhat_core.state.parts import Saver, by_model
from qhat_core.values import check_label, identifier, optional


class Models:
    def __init__(self, config: EngineConfig) -> None:
        for each in config.every():
            require(
                each.plain_score is None or each.score in SCORES,
                f"score must be one of learned, {', '.join(SCORES)}, not {show(each.score)}",
            )
            require(each.method in METHODS, f"method must be one of {', '.join(METHODS)}, not {show(each.method)}")
            for name in each.context:
                require(name not in EVENT_FIELDS - {"group"}, f"context cannot name {name}, which qhat reads itself")
        self.by_name: dict[str, Model] = {}
        self.retired = 0
        self._config, self._default = config, config.join.model

    def find(self, fields: Fields) -> Model:
        """The event's model. A new one exists only once it is admitted, with its first usable event."""
        key = optional(fields, "model") or self._default
        model = self.by_name.get(key)
        if model is None or model.base != key or "horizon" in fields or "model_version" in fields:
            identity = identify(fields, self._default)
            model = self.by_name.get(key := str(identity))
            if model is None:
                if len(self.by_name) >= limits.MODELS:
                    raise Rejected(Reason.TOO_MANY_MODELS, f"model {show(key)} is past the limit of {limits.MODELS:,}")
                config = self._config.of(identity.model)
                model = Model(identity, config, Scoring(config, infer(fields, config), Classes()))
                model.life = self.retired
        if model.undecided and model.config.plain_score is None:
            inferred = infer(fields, replace(model.config, classes=()))
            return model if inferred == model.scoring.inferred else model.successor(inferred)
        return model

    def admit(self, model: Model) -> None:
        self.by_name[model.name], model.undecided = model, False

    def predecessor(self, model: Model) -> Model | None:
        """For a new version, the calibrated one of the same kind that has predicted last."""
        found = None
        for other in self.by_name.values():
            alike = (other.base, other.identity.horizon) == (model.base, model.identity.horizon)
            if (
                alike
                and other.scoring.recipes[-1].measure == model.scoring.recipes[-1].measure
                and other.calibrator.has_scores()
            ):
                found = other if found is None or (other.last, other.name) > (found.last, found.name) else found
        return found

    def named(self, name: str) -> list[Model]:
        """All versions and horizons of the model of this name, or else the one whose full name it is."""
        models = self.by_name.values()
        return [each for each in models if each.base == name] or [each for each in models if each.name == name]

    def of(self, issued: IssuedAnswer) -> Model | None:
        """None if the answer's model has been retired since."""
        model = self.by_name.get(issued.model)
        return model if model is not None and model.life == issued.life else None

    def idle(self, since: float) -> list[str]:
        """One that was calibrated from a file is kept, until another version of it has predicted later."""
        latest: dict[tuple[str, str | None], float] = {}
        for model in self.by_name.values():
            kind = model.base, model.identity.horizon
            latest[kind] = max(latest.get(kind, 0.0), model.last)
        idle = [model for model in self.by_name.values() if 0 < model.last < since and not model.totals.pending]
        return [each.name for each in idle if not each.seeded or each.last < latest[each.base, each.identity.horizon]]

    def retire(self, names: list[str]) -> None:
        self.retired += len(names)
        for name in names:
            del self.by_name[name]

    def copies(self, models: list[Model]) -> "Models":
        """To try a command on."""
        trial = Models(self._config)
        trial.retired = self.retired
        for model in models:
            (saver := Saver({})).begin("")
            model.save(saver)
            trial.by_name[model.name] = load_model(by_model(saver.parts)[""], self._config.of(model.base))
        return trial

    def examples(self, rows: Iterable[Fields], refused: list[tuple[Fields, Rejected]]) -> dict[Model, list[Example]]:
        """A calibration set by model. Raises `SetupError`, and changes nothing, if most labels of one are no class."""
        found: dict[Model, list[Example]] = {}
        unknown: dict[Model, list[Any]] = {}
        before = {name: (model, len(model.scoring.classes.names)) for name, model in self.by_name.items()}
        for row in rows:
            try:
                model, example = self._example(row)
            except Rejected as error:
                refused.append((row, error))
                continue
            found.setdefault(model, []).append(example)
            if example.truth is None:
                unknown.setdefault(model, []).append(row.get("label"))
        for model, labels in unknown.items():
            if 2 * len(labels) > len(found[model]):
                shown, classes = (
                    ", ".join(list(dict.fromkeys(map(show, labels)))[:5]),
                    show(model.scoring.classes.names),
                )
                self.by_name.clear()
                for name, (old, count) in before.items():
                    old.scoring.classes.truncate(count)
                    self.by_name[name] = old
                raise SetupError(
                    f"most labels, such as {shown}, are not among the classes {classes}; set classes to match"
                )
        return found

    def _example(self, row: Fields) -> tuple[Model, Example]:
        model, label, group = self.find(row), row.get("label"), optional(row, "group")
        values = model.context_values(row)
        scoring = model.scoring
        output = scoring.read(identifier(row.get("id")), row, scoring.score)
        try:
            truth = scoring.score.truth(output, check_label(scoring.default_label if label is None else label))
        except Rejected:
            scoring.unread()
            raise
        self.admit(model)
        return model, Example(output, truth, Context(0.0, group, values))

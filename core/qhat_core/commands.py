"""What an operator can do to running models."""

from qhat_core.effects import Change, Result
from qhat_core.errors import Rejected, SetupError, show
from qhat_core.events import Command, Fields
from qhat_core.model import Example, Model
from qhat_core.models import Models
from qhat_core.report import report

ACTIONS = (
    "calibrate",
    "recalibrate",
    "set-alpha",
    "freeze",
    "resume",
)  # the first is for whichever models its rows name


def apply(command: Command, models: Models) -> Result:
    changes, refused = list[Change](), list[tuple[Fields, Rejected]]()
    try:
        for model, examples in _targets(command, models, refused).items():
            before = report(model).threshold
            if command.action == "calibrate":
                model.calibrate(examples)
            elif command.action == "recalibrate":
                model.recalibrate(command.recent, examples)
            elif command.action == "set-alpha":
                model.set_alpha(command.alpha)
            else:
                model.freeze(command.action == "freeze")
            after = report(model)
            changes.append(Change(model.name, before, after.threshold, after.window))
    except SetupError as error:
        return Result(command.origin, changes, refused, str(error))
    return Result(command.origin, changes, refused, None)


def _targets(command: Command, models: Models, refused: list[tuple[Fields, Rejected]]) -> dict[Model, list[Example]]:
    if command.action not in ACTIONS:
        raise SetupError(f"{command.action} is no command")
    if command.action == "calibrate":
        return models.examples(command.rows, refused)
    if not (named := models.named(command.model)):
        raise SetupError(f"there is no model {show(command.model)}, only {show(list(models.by_name))}; set --model")
    if command.recent < 0:
        raise SetupError("recent cannot be negative")
    if not command.rows:
        return {model: [] for model in named}
    rows = []
    for row in command.rows:  # a row that names no version or horizon is for each
        for model in named:
            tags = dict(zip(("model", "model_version", "horizon"), model.identity, strict=True))
            if all(row.get(field) in (None, tags[field]) for field in ("model_version", "horizon")):
                rows.append(row | tags)
    if not (examples := models.examples(rows, refused)):
        raise SetupError(
            "the file has no usable row for this model" + "".join(f": {error}" for _, error in refused[:1])
        )
    return examples

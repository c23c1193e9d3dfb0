"""What an operator can do to running models. A command is tried on copies, which take their place if all is well."""

import math
from typing import NamedTuple

from qhat_core import answering
from qhat_core.checkpoints import LARGEST
from qhat_core.config import require
from qhat_core.effects import Change, Result
from qhat_core.errors import Rejected, SetupError, show
from qhat_core.events import Command, Fields
from qhat_core.identity import Identity
from qhat_core.join.rows import IssuedAnswer
from qhat_core.join.table import Table
from qhat_core.model import Example, Model
from qhat_core.models import Models
from qhat_core.report import report

ACTIONS = (
    "recalibrate",
    "set-alpha",
    "freeze",
    "resume",
    "undo",
    "remove",
)  # and calibrate, for the models of its rows
_SEVERAL = 3.0  # times larger or smaller, past which a recalibration must be forced
_ROWS, _EVENTS = 20_000, 500  # the latest labelled ids to look through, and how many of a model to try answers on

Refused = list[tuple[Fields, Rejected]]


class _View(NamedTuple):
    """A model's answers to its latest labelled events."""

    threshold: float | None
    window: int
    cold: bool
    size: float | None
    coverage: float | None


def apply(command: Command, models: Models, labelled: Table, now: float) -> Result:
    changes, refused = list[Change](), Refused()
    try:
        if command.action == "calibrate":
            return Result(command.origin, _calibrate(models.examples(command.rows, refused)), refused, None, True)
        require(command.action in ACTIONS, f"{command.action} is no command")
        require(command.recent >= 0, "recent cannot be negative")
        trial, latest = models.copies(models.named(command.model)), _latest(models, labelled)
        objections = []
        for model, examples in _targets(command, models, trial, refused).items():
            events = latest.get(model.name, [])
            before, plain = _view(model, events), _view(model, events, plain=True)
            _do(command, model, examples, now)
            after = _View(None, 0, True, None, None) if command.action == "remove" else _view(model, events)
            sizes, coverages = (before.size, after.size), (before.coverage, after.coverage)
            changes.append(Change(model.name, before.threshold, after.threshold, after.window, sizes, coverages))
            if command.action == "recalibrate" and (command.recent or command.rows) and not command.force:
                objections += [f"model {model.name!r} {words}" for words in _objections(before, plain, after, model)]
        require(not objections, "".join(objections[:1]) + ", so nothing was done; if that is meant, add --force")
    except SetupError as error:
        return Result(command.origin, changes, refused, str(error), False)
    if not command.dry_run and command.action == "remove":
        models.retire([change.model for change in changes])
    elif not command.dry_run:
        models.by_name |= {change.model: trial.by_name[change.model] for change in changes}
    alphas = {name: model.config.alpha for name, model in trial.by_name.items()}
    return Result(command.origin, changes, refused, None, not command.dry_run, alphas)


def _calibrate(sets: dict[Model, list[Example]]) -> list[Change]:
    changes = []
    for model, examples in sets.items():
        before = _view(model, [])
        if model.calibrated():
            _remember(model)
        model.calibrate(examples)
        after = _view(model, [])
        changes.append(Change(model.name, before.threshold, after.threshold, after.window))
    return changes


def _remember(model: Model) -> None:
    model.checkpoints.before_command = data if len(data := model.calibration()) <= LARGEST else None


def _do(command: Command, model: Model, examples: list[Example], now: float) -> None:
    if command.action in ("freeze", "resume", "remove"):
        model.freeze(command.action == "freeze")
        return
    earlier = model.checkpoints.before_command if command.to is None else model.checkpoints.before(command.to)
    _remember(model)
    model.checkpoints.hasten()
    model.learned_at = now
    if command.action == "set-alpha":
        model.set_alpha(command.alpha)
    elif command.action == "recalibrate":
        model.recalibrate(command.recent, examples)
        model.last = model.last or now
    elif earlier is not None:
        model.restore(earlier)
    elif command.to is None:
        raise SetupError(
            f"no command has changed the calibration of model {model.name!r}; to go back in time, give --to"
        )
    else:
        raise SetupError(f"model {model.name!r} has no calibration from before that time; use qhat recalibrate")


def _latest(models: Models, labelled: Table) -> dict[str, list[IssuedAnswer]]:
    found: dict[str, list[IssuedAnswer]] = {}
    for issued in (issued for row in labelled.newest(_ROWS) for issued in row.answers):
        if (model := models.of(issued)) and issued.label is not None and issued.turn >= model.scoring.comparable_from:
            found.setdefault(model.name, []).append(issued)
    return found


def _view(model: Model, events: list[IssuedAnswer], plain: bool = False) -> _View:
    score, learner, sizes, hits = model.scoring.score, model.learner, list[float](), list[bool]()
    model.learner = None if plain else learner
    for output, event in [(each.output, each) for each in events[:_EVENTS] if each.output is not None]:
        answer, issued = model.foresee("", output, model.context_of(event))
        sizes.append(score.size(output, answer.region))
        hits.append(
            answering.verdict(score, output, issued, score.truth(output, event.label), model.level.alpha).covered
        )
    model.learner, bounded = learner, [size for size in sizes if size != math.inf]
    now, size = report(model), sum(bounded) / len(bounded) if bounded else None
    cold = now.threshold is None and not now.unreachable
    return _View(now.threshold, now.window, cold, size, sum(hits) / len(hits) if hits else None)


def _objections(before: _View, plain: _View, after: _View, model: Model) -> list[str]:
    """A new learner begins with plain answers, which is no cause for alarm."""
    if before.cold or after.cold:
        return [f"would have only {after.window} scores, and warm up again"] * (not before.cold)
    what, old, new = "the size of its answers", [before.size, plain.size], after.size
    if (new is None or plain.size is None) and not model.scoring.score.discrete:
        what, old, new = "its threshold", [before.threshold], after.threshold
    if new is None or not (known := [abs(each) for each in old if each is not None]):
        return []
    far = all(abs(new) > _SEVERAL * each or each > _SEVERAL * abs(new) for each in known)
    return [f"would have {what} go from {known[0]:,.4g} to {new:,.4g}"] * far


def _identities(command: Command, models: Models) -> list[Identity]:
    """Those that a calibration set is for. It may name a version that has not been seen, and so may the command."""
    found, (base, _, version) = [model.identity for model in models.named(command.model)], command.model.rpartition("@")
    if not found and version:
        return list(dict.fromkeys(Identity(base, version, each.identity.horizon) for each in models.named(base)))
    if found and found[0].model == command.model:
        versions = {each for row in command.rows if isinstance(each := row.get("model_version"), str)}
        found += [Identity(command.model, each, one.horizon) for each in sorted(versions) for one in found]
    return list(dict.fromkeys(found))


def _targets(command: Command, models: Models, trial: Models, refused: Refused) -> dict[Model, list[Example]]:
    identities = _identities(command, models) if command.rows else [each.identity for each in trial.by_name.values()]
    require(
        bool(identities), f"there is no model {show(command.model)}, only {show(list(models.by_name))}; set --model"
    )
    if not command.rows:
        return {model: [] for model in trial.by_name.values()}
    rows = []
    for row in command.rows:  # a row that names no version or horizon is for each
        for identity in identities:
            tags = dict(zip(("model", "model_version", "horizon"), identity, strict=True))
            if all(row.get(field) in (None, tags[field]) for field in ("model_version", "horizon")):
                rows.append(row | tags)
    examples = trial.examples(rows, refused)
    require(
        bool(examples), "the file has no usable row for this model" + "".join(f": {error}" for _, error in refused[:1])
    )
    return examples

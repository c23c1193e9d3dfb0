"""Calibration files."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

from qhat.files import Source
from qhat.pipeline import Pipeline
from qhat.settings.loading import Settings
from qhat.settings.options import CalibrationOptions
from qhat_core import limits
from qhat_core.catalogue import OUTPUT_FIELDS
from qhat_core.effects import Result
from qhat_core.errors import Reason, Rejected, SetupError, show
from qhat_core.events import Command, Fields
from qhat_core.identity import Identity, identify
from qhat_core.join.rows import JoinRow, Label
from qhat_core.values import identifier, optional

log = logging.getLogger("qhat")
Refused = list[tuple[Fields, Rejected]]  # each row says `where` it stands


def calibrate(pipeline: Pipeline, settings: Settings) -> None:
    """Calibrate the models that have no scores. A model's own file takes the place of its rows in the general one."""
    own = {model: str(each["calibration"]) for model, each in settings.models.items() if "calibration" in each}
    known = {model.base for model in pipeline.engine.models.by_name.values() if model.calibrated()}
    for model, path in own.items():
        if model not in known:
            _apply(pipeline, settings, path, model, model.__eq__, needed=True)
    if general := settings.get(CalibrationOptions).calibration:
        default = pipeline.engine.config.join.model
        _apply(pipeline, settings, general, default, lambda name: name not in known and name not in own, needed=False)


def _apply(
    pipeline: Pipeline, settings: Settings, path: str, model: str, wanted: Callable[[str], bool], needed: bool
) -> None:
    refused: Refused = []
    rows = list(read_examples(path, settings, model, refused))
    chosen = [row for row in rows if wanted(row["model"])]
    notices = pipeline.run([Command(None, "calibrate", rows=chosen)]).notices
    result = next(notice for notice in notices if isinstance(notice, Result))
    if result.error:
        raise SetupError(f"in the calibration file {path}, {result.error}")
    bad = [f"{row['where']}: {error}" for row, error in refused + result.refused]
    if not result.changes and (needed or chosen or not rows):
        cause = bad[0] if bad else f"it holds no output with a label for model {model!r}"
        raise SetupError(f"the calibration file {path} has no usable row; {cause}")
    if bad:
        log.warning("%s: %d rows of the calibration file were rejected, such as %s", path, len(bad), bad[0])


def read_examples(path: str, settings: Settings, model: str, refused: Refused) -> Iterator[dict[str, Any]]:
    """A file's outputs, each with its label. Ids matter only where the label is in another row."""
    unlabelled: dict[tuple[str, Identity], list[dict[str, Any]]] = {}
    labels: dict[str, JoinRow] = {}
    seen: set[tuple[str, Identity]] = set()
    with Source(path, settings, look_ahead=limits.ENDLESS) as source:
        for count, (where, pair) in enumerate(source.rows()):
            try:
                if isinstance(pair, Rejected):
                    raise pair
                given = (pair.prediction or pair.label or {}).get("id")
                id = f"row {count}" if given is None or given == "" else identifier(given)
                if event := pair.prediction:
                    key = id, identify(event, model)
                    # Some scores draw a random share from the id, so each row needs its own.
                    row = {**event, "id": f"row {count}" if key in seen else id, "model": key[1].model, "where": where}
                    seen.add(key)
                    if pair.label:
                        yield row | {"label": pair.label["label"]}
                    else:
                        unlabelled.setdefault(key, []).append(row)
                if event := pair.label:
                    label = Label(optional(event, "model"), optional(event, "horizon"), 0.0, event["label"])
                    label.used = pair.prediction is not None
                    labels.setdefault(id, JoinRow()).labels += (label,)
            except Rejected as error:
                refused.append(({"where": where}, error))
    configs = settings.engine()
    for (id, identity), (first, *others) in unlabelled.items():
        truths = labels[id].labels_for(identity) if id in labels else []
        silent = configs.of(identity.model).default_label is not None
        # Under a default label, an empty cell is a label, whatever other rows of that id say.
        if found := next((truth for truth in truths if not (truth.used and silent)), None):
            yield first | {"label": found.value}
            for other in others:
                if any(other.get(field) != first.get(field) for field in OUTPUT_FIELDS):
                    refused.append(
                        (other, Rejected(Reason.CONFLICT, f"id {show(id)} was already predicted, differently"))
                    )
        elif silent:
            yield from (row | {"label": None} for row in (first, *others))

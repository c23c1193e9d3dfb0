"""Building the engine from settings, calibration files included."""

import difflib
import logging
from collections.abc import Callable, Iterator
from typing import Any

from qhat.files import Source
from qhat.options import CalibrationOptions, MappingOptions
from qhat.settings import Settings
from qhat_core.config import WAIT, JoinConfig
from qhat_core.engine import Engine, Notice
from qhat_core.entries import Entry, Truth
from qhat_core.errors import Reason, Rejected, SetupError, show
from qhat_core.identity import Identity
from qhat_core.scores import OUTPUT_FIELDS, Event
from qhat_core.table import Table
from qhat_core.values import identifier, optional

log = logging.getLogger("qhat")


def new_engine(
    settings: Settings, notify: Callable[[Notice], None], tables: tuple[Table, Table] | None = None, wait: float = WAIT
) -> Engine:
    configs = settings.model_configs()
    engine = Engine(configs.general, configs.own, settings.get(JoinConfig), notify, tables, wait)
    engine.mapped = sorted(OUTPUT_FIELDS.intersection(settings.get(MappingOptions).prediction_fields))
    return engine


def unused_settings(engine: Engine) -> list[str]:
    """A sentence for each table of settings whose model no prediction has named."""
    named = sorted({model.identity.model for model in engine.models.values() if model.totals.predictions})
    return [
        f"the settings of model {name!r} went unused: no prediction names that model"
        + "".join(f"; did you mean {close!r}?" for close in difflib.get_close_matches(name, named, 1))
        for name in engine.overrides
        if name not in named
    ]


class Calibration:
    """The rows of the calibration files. A model's own file takes the place of its rows in the general one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._own = {model: str(own["calibration"]) for model, own in settings.models.items() if "calibration" in own}

    def apply(self, engine: Engine) -> None:
        """Calibrate the models that the engine has no scores for."""
        known = {model.identity.model for model in engine.models.values() if model.calibrated}
        for model, path in self._own.items():
            if model not in known:
                self._apply(engine, path, model, lambda row: row["model"] == model)  # noqa: B023
        if path := self._settings.get(CalibrationOptions).calibration or "":
            skipped = known | set(self._own)
            self._apply(engine, path, engine.join.config.model, lambda row: row["model"] not in skipped)

    def _apply(self, engine: Engine, path: str, model: str, wanted: Callable[[Event], bool]) -> None:
        bad: list[str] = []

        def refuse(event: Event, error: Rejected) -> None:
            bad.append(f"{event['where']}: {error}")

        rows = list(read_examples(path, self._settings, model, refuse))
        chosen, unread = [row for row in rows if wanted(row)], len(bad)
        try:
            engine.calibrate(chosen, refuse)
        except SetupError as error:
            raise SetupError(f"in the calibration file {path}, {error}") from None
        if not rows or (len(bad) - unread == len(chosen) and (chosen or model in self._own.keys() - engine.models)):
            cause = bad[0] if bad else f"it holds no output with a label for model {model!r}"
            raise SetupError(f"the calibration file {path} has no usable row; {cause}")
        if bad:
            log.warning("%s: %d rows of the calibration file were rejected, such as %s", path, len(bad), bad[0])


def read_examples(
    path: str, settings: Settings, model: str, refuse: Callable[[Event, Rejected], None]
) -> Iterator[dict[str, Any]]:
    """A file's outputs, each with its label. Ids matter only where the label is in another row."""
    unlabelled: dict[tuple[str, Identity], list[dict[str, Any]]] = {}
    labels: dict[str, Entry] = {}
    seen: set[tuple[str, Identity]] = set()
    with Source(path, settings, calibration=True) as source:
        for count, (where, pair) in enumerate(source.rows()):
            try:
                if isinstance(pair, Rejected):
                    raise pair
                given = (pair.prediction or pair.label or {}).get("id")
                id = f"row {count}" if given is None or given == "" else identifier(given)
                if event := pair.prediction:
                    key = id, Identity.of(event, model)
                    # Some scores draw a random share from the id, so each row needs its own.
                    row = {**event, "id": f"row {count}" if key in seen else id, "model": key[1].model, "where": where}
                    seen.add(key)
                    if pair.label:
                        yield row | {"label": pair.label["label"]}
                    else:
                        unlabelled.setdefault(key, []).append(row)
                if event := pair.label:
                    truth = Truth()
                    truth.model, truth.horizon = optional(event, "model"), optional(event, "horizon")
                    truth.value, truth.used = event["label"], pair.prediction is not None
                    labels.setdefault(id, Entry()).truths += (truth,)
            except Rejected as error:
                refuse({"where": where}, error)
    configs = settings.model_configs()
    for (id, identity), (first, *others) in unlabelled.items():
        truths = labels[id].truths_for(identity) if id in labels else []
        silent = configs.of(identity.model).default_label is not None
        # Under a default label, an empty cell is a label, whatever other rows of that id say.
        if found := next((truth for truth in truths if not (truth.used and silent)), None):
            yield first | {"label": found.value}
            for other in others:
                if any(other.get(field) != first.get(field) for field in OUTPUT_FIELDS):
                    refuse(other, Rejected(Reason.CONFLICT, f"id {show(id)} was already predicted, differently"))
        elif silent:
            yield from (row | {"label": None} for row in (first, *others))

"""What an operator can do to a running model. Each raises `SetupError`, and changes nothing, if it cannot be done."""

from collections.abc import Sequence
from dataclasses import replace

from qhat_core.model import Example, Model
from qhat_core.strata import OVERALL, Strata


def recalibrate(model: Model, recent: int = 0, examples: Sequence[Example] = ()) -> None:
    """Start the windows and the reference period again: empty, from the `recent` newest labels, or from examples."""
    old, model.strata = model.strata, Strata(model.config, model.classes)
    model.since, model.seeded, model.commanded = model.totals.predictions, False, True
    model.watch.renew()
    if examples:
        model.calibrate(examples)
    elif recent:
        turns = old.latest(OVERALL).rows()["turn"]
        first = min(sorted(turns[turns >= 0].tolist())[-recent:], default=model.since)
        for stratum in old.calibrators:
            rows = old.latest(stratum).rows()
            rows = rows[rows["turn"] >= first]
            model.strata.refill(stratum, rows, rows, model.clock(stratum))


def set_alpha(model: Model, alpha: float) -> None:
    """Keep the scores. It lasts until the model's alpha is changed in the settings."""
    config = replace(model.config, alpha=alpha)
    model.commanded = model.calibrated
    old, model.config, model.strata = model.strata, config, Strata(config, model.classes)
    for stratum, calibrator in old.calibrators.items():
        own, latest = calibrator.window.rows(), old.latest(stratum).rows()
        model.strata.refill(stratum, own, latest, model.clock(stratum), settled=len(own) == calibrator.window.capacity)
    model.since = model.totals.predictions
    model.watch.retarget(alpha)


def freeze(model: Model, frozen: bool) -> None:
    """While frozen, labels are judged and counted, but the threshold neither learns nor ages."""
    if frozen != (model.frozen is not None):
        model.frozen = model.totals.predictions if frozen else None

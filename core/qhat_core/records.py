"""An outcome as one flat record, in the names under which `qhat replay` reads a table."""

from qhat_core.effects import Answer, Outcome
from qhat_core.events import Fields
from qhat_core.model import Model


def flat_region(answer: Answer) -> Fields:
    if answer.field != "interval":
        return {"set" if answer.field == "set" else "answer": answer.region}
    low, high = answer.region or (None, None)
    return {"interval_low": low, "interval_high": high}


def record(model: Model, outcome: Outcome) -> Fields:
    issued, (name, version, horizon) = outcome.issued, model.identity
    score = model.scoring.at(issued.turn)
    answer = model.answer(score, outcome.id, outcome.output, issued)
    about = {
        "id": outcome.id,
        "model": name,
        "model_version": version,
        "horizon": horizon,
        "group": issued.context.group,
    }
    judged = {
        **score.describe(outcome.output),
        **flat_region(answer),
        "status": answer.status,
        **({} if answer.automated is None else {"automated": answer.automated}),
        "label": _label(outcome),
        "covered": outcome.covered,
        "replaces": None if outcome.replaces is None else _label(outcome.replaces),
        "prediction_time": issued.context.time or None,
        "label_time": issued.context.time + outcome.delay or None,
    }
    for key, value in model.named_context(issued).items():
        about[f"context_{key}" if key in judged else key] = value
    return about | judged


def _label(outcome: Outcome) -> object:
    """A class as the model spells it."""
    return outcome.label if outcome.class_name is None else outcome.class_name

"""Forecasts in long form: a row for each quantile, which has its level as `quantile` and its value as `prediction`."""

from collections.abc import Sequence

from qhat.reading.pair import Pair
from qhat_core.config import EngineConfig
from qhat_core.errors import Reason, Rejected, show
from qhat_core.identity import identify
from qhat_core.values import identifier, number

QUANTILE = "quantile"


def is_long(pair: Pair | Rejected) -> bool:
    return isinstance(pair, Pair) and pair.prediction is not None and QUANTILE in pair.prediction


def forecast_of(pair: Pair) -> str:
    """What its rows share. Raises `Rejected`."""
    fields = pair.prediction or {}
    return repr((identifier(fields.get("id")), identify(fields, "")))


def fold(rows: Sequence[Pair], models: EngineConfig) -> Pair | Rejected:
    """One prediction, from the levels that are nearest to the model's target. A row with no level is passed over."""
    first, values = rows[0].prediction or {}, dict[float, object]()
    try:
        for fields in (each.prediction or {} for each in rows):
            if fields.get(QUANTILE) is not None:
                level = round(number(fields[QUANTILE], QUANTILE), 9)
                if not 0 <= level <= 1:
                    raise Rejected(Reason.BAD_OUTPUT, f"quantile must be a level between 0 and 1, not {level:g}")
                if values.setdefault(level, fields.get("prediction")) != fields.get("prediction"):
                    raise Rejected(Reason.CONFLICT, f"id {show(first.get('id'))} has two values at level {level:g}")
    except Rejected as error:
        return error
    config = models.of(first.get("model"))
    below, above = config.side != "upper", config.side != "lower"
    lows, highs = [each for each in values if each < 0.5], [each for each in values if each > 0.5]
    if (below and not lows) or (above and not highs):
        return Rejected(
            Reason.BAD_OUTPUT,
            f"id {show(first.get('id'))} has the levels {show(sorted(values))}, which give no interval; "
            "all the quantiles of a forecast must share an id, and in a stream one message",
        )
    tail, ends = config.alpha / (below + above), {}
    if below:
        ends["lower"] = values[min(sorted(lows), key=lambda level: round(abs(level - tail), 9))]
    if above:
        ends["upper"] = values[min(sorted(highs, reverse=True), key=lambda level: round(abs(1 - level - tail), 9))]
    ends = dict.fromkeys(("lower", "upper"), next(iter(ends.values()))) | ends  # an open side needs a value too
    prediction = {key: value for key, value in first.items() if key not in (QUANTILE, "prediction")} | ends
    labelled = next((each for each in rows if each.label is not None), rows[0])
    return Pair(prediction, labelled.label, rows[0].predicted_at, labelled.labelled_at, rows[0].kept)


def folded(rows: list[Pair | Rejected], models: EngineConfig) -> list[Pair | Rejected]:
    """The rows of one message. Raises `Rejected`."""
    forecasts: dict[str, list[Pair]] = {}
    for pair in rows:
        if isinstance(pair, Pair) and pair.prediction is not None:
            forecasts.setdefault(forecast_of(pair), []).append(pair)
    others = [pair for pair in rows if isinstance(pair, Rejected) or pair.prediction is None]
    return [*(fold(each, models) for each in forecasts.values()), *others]

"""Noticing, past the rows that a reading was chosen by, that it would pool what must be calibrated apart."""

from collections.abc import Sequence
from typing import Any, Protocol

from qhat.files import guessing
from qhat.files.columns import missing
from qhat.files.fitting import Fitting
from qhat.reading.steps import usual_step
from qhat_core.errors import SetupError, show


class Guard(Protocol):
    def check(self, cells: Sequence[Any]) -> None:
        """Raises `SetupError`, with the flags that read the table rightly."""


def guards(headings: list[str], fitting: Fitting) -> list[Guard]:
    """What a table's rows must pass. The parts of one table share what they have seen, through `fitting`."""
    mapped, found = fitting.options.prediction_fields, list[Guard]()
    if "model" not in mapped and guessing.candidates(headings):
        found.append(_OneCandidate(headings, fitting))
    if "horizon" not in mapped and fitting.guessed and (times := guessing.forecast_times(headings)):
        found.append(_OneStep(headings, times, fitting))
    return found


def _place(headings: list[str], name: str) -> int | None:
    return next((place for place, each in enumerate(headings) if each.lower() == name), None)


class _OneCandidate:
    """Each model must be a single one of the candidates that tidymodels tried."""

    def __init__(self, headings: list[str], fitting: Fitting) -> None:
        self._headings = headings
        self._places = {name: headings.index(name) for name in guessing.candidates(headings)}
        self._model = _place(headings, "model")
        self._first = fitting.first

    def check(self, cells: Sequence[Any]) -> None:
        model = None if self._model is None else str(cells[self._model])
        for name, place in self._places.items():
            if missing(cells[place]):
                continue
            first = self._first.setdefault((name, model), cells[place])
            if cells[place] != first:
                flags = guessing.Reading({"model": guessing.candidate_path(self._headings)}, {}).flags()
                both = f"{show(first)} and {show(cells[place])}"
                raise SetupError(f"the table holds the models {both}; to keep them apart, add {flags}")


class _OneStep:
    """A backtest must have one forecast from each cutoff. Its first series stands for all."""

    def __init__(self, headings: list[str], times: tuple[str, str], fitting: Fitting) -> None:
        self._times = times
        self._cutoff, self._ds = map(headings.index, times)
        self._series = _place(headings, "unique_id")
        self._first = fitting.first
        self._date_order = fitting.options.date_order

    def check(self, cells: Sequence[Any]) -> None:
        series = None if self._series is None else str(cells[self._series])
        cutoff, ds = cells[self._cutoff], cells[self._ds]
        if series != self._first.setdefault(("unique_id", None), series) or missing(cutoff) or missing(ds):
            return
        first = self._first.setdefault(("ds", str(cutoff)), ds)
        if ds != first and (step := usual_step(guessing.spans([cutoff] * 2, [first, ds], self._date_order))):
            flags = guessing.Reading({"horizon": guessing.steps_path(self._times, step)}, {}).flags()
            raise SetupError(f"the table holds several steps from one cutoff; to keep them apart, add {flags}")

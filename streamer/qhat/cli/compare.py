"""`qhat compare`: the methods and scores that suit a file, backtested side by side."""

import math
import re
import shlex
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from msgspec import Struct
from rich.console import Console

from qhat.cli.progress import BadLines
from qhat.cli.replay import read_events
from qhat.cli.summary import cell, new_table, plain
from qhat.files import Source
from qhat.files.calibration import calibrate
from qhat.files.overlap import refuse_parts_as_labels
from qhat.pipeline import BATCH, Pipeline
from qhat.reading.decode import encode
from qhat.settings.loading import Settings
from qhat.settings.options import ReplayOptions, StoreOptions
from qhat.store.file import DiskError, File, cannot_write
from qhat.store.tables import SpillingTable
from qhat_core.catalogue import SCORES
from qhat_core.config import require
from qhat_core.effects import Effects, Reject
from qhat_core.errors import SetupError
from qhat_core.events import Fields, Prediction
from qhat_core.join.table import Table

_LEAST = 100  # labels of a slice
_STRETCH = 500  # labels in a slice of time
_SLACK = 0.01, 0.03  # by which coverage may fall short, and the worst slice of the best one, beyond chance


class Result(Struct):
    model: str
    flags: str
    labels: int
    coverage: float
    worst_slice: str | None
    worst_coverage: float | None
    size: float | None
    interval_score: float | None
    chosen: bool = False


class _Trial:
    def __init__(self, settings: Settings, own: dict[str, str], file: File) -> None:
        self.flags = shlex.join(word for key, value in own.items() for word in (f"--{key}", value))
        models = {
            name: {key: value for key, value in table.items() if key not in own}
            for name, table in settings.models.items()
        }
        settings = Settings({**settings.values, **own}, models)
        self.pipeline = Pipeline(
            replace(settings.engine(), finite=True, outcomes=False), (SpillingTable(file), Table(packed=True))
        )
        calibrate(self.pipeline, settings)
        self._labels, self._misses = Counter[str](), Counter[tuple[str, int]]()

    def take(self, effects: Effects) -> None:
        for outcome in effects.outcomes:
            if outcome.replaces is None:
                self._misses[
                    outcome.issued.model, self._labels[outcome.issued.model] // _STRETCH
                ] += not outcome.covered
                self._labels[outcome.issued.model] += 1

    def result(self, model: str) -> Result | None:
        if (report := self.pipeline.reports().get(model)) is None or report.totals.coverage.overall is None:
            return None
        slices = [(f"{each.field} {each.value}", each.misses, each.labels) for each in report.segments.rows()]
        for index in range(self._labels[model] // _STRETCH):
            slices.append(
                (f"labels {index * _STRETCH + 1:,}-{(index + 1) * _STRETCH:,}", self._misses[model, index], _STRETCH)
            )
        worst = min(
            ((1 - misses / labels, name) for name, misses, labels in slices if labels >= _LEAST), default=(None, None)
        )
        totals, loss = report.totals, report.readings["interval_score"]
        return Result(
            model,
            self.flags,
            totals.coverage.labels,
            report.totals.coverage.overall,
            worst[1],
            worst[0],
            totals.sizes.mean,
            loss,
        )


def _candidates(first: Fields, given: Any) -> list[dict[str, str]]:
    """The default comes first. What the settings name is kept."""
    suited = [name for name, score in SCORES.items() if score.suits(first) and name != "multilabel"]
    scores = [given["score"]] if given.get("score") else suited
    found = [{}, *({"method": method, "score": score} for score in scores for method in ("adaptive", "rolling"))]
    found += [{"method": "fixed", "score": score} for score in scores[:1]]
    found += [{"by": "class"}] * ("lac" in scores) + [{"by": "group"}] * (first.get("group") is not None)
    return [each for each in found if all(given.get(key, value) == value for key, value in each.items())]


def _choose(results: list[Result], target: float) -> None:
    """The sharpest of those that hold their coverage, overall and nearly as well as any in their worst slice."""
    chance = 2 * math.sqrt(target * (1 - target) / results[0].labels)
    valid = [each for each in results if each.coverage >= target - _SLACK[0] - chance and each.size is not None]
    best = min(max((each.worst_coverage or 0 for each in valid), default=0), target)
    even = [each for each in valid if (each.worst_coverage or 0) >= best - _SLACK[1]]
    if even:  # the default has a head start of 2%, as a difference so small is mostly chance
        min(even, key=lambda each: (each.interval_score or each.size or 0) * (1 if each.flags else 0.98)).chosen = True


def _print(results: list[Result], target: float, console: Console) -> None:
    scored = any(each.interval_score is not None for each in results)
    table = new_table("settings", "coverage", "size", *["interval\nscore"] * scored, "worst\nslice", "which is")
    table.columns[0].no_wrap = True
    for each in results:
        name = re.sub("--(method |score )?", "", each.flags) or "default"
        figures = [f"{each.coverage:.1%}", cell(each.size, ".4g"), *[cell(each.interval_score, ".4g")] * scored]
        worst = cell(each.worst_coverage, ".1%"), plain(each.worst_slice or "-")
        table.add_row(name, *figures, *worst, style="bold" if each.chosen else None)
    console.print(
        plain(f"Model {results[0].model!r}: {results[0].labels:,} labels, and a target of {target:.1%}."), table
    )
    if (chosen := next((each for each in results if each.chosen), None)) is None:
        console.print("None holds its coverage. See what `qhat replay` finds wrong with the file.")
    else:
        console.print(f"Use {chosen.flags or 'the default settings'}.", soft_wrap=True)


def _backtest(settings: Settings, paths: list[str]) -> list[_Trial]:
    with ExitStack() as stack:
        sources, bad, trials = (
            [stack.enter_context(Source(path, settings)) for path in paths],
            BadLines(),
            list[_Trial](),
        )
        events = read_events(stack, sources, settings)
        head = list(islice(events, 10_000))
        first = next((each.fields for each in head if isinstance(each, Prediction)), None)
        require(first is not None, f"{sources[0].name} has no usable prediction")
        for own in _candidates(first or {}, settings.values):
            with suppress(*[SetupError] * bool(trials)):  # it does not go with the other settings
                trials.append(_Trial(settings, own, stack.enter_context(File(settings.get(StoreOptions).state_dir))))
        events = chain(head, events)
        while batch := list(islice(events, 8 * BATCH)):
            for trial in trials:
                trial.take(effects := trial.pipeline.run(batch))
                for reject in (each for each in effects.notices if isinstance(each, Reject)):
                    if trial is trials[0]:
                        bad.report(reject.event.origin, reject.error)
                    elif isinstance(reject.event, Prediction):
                        reject.event.rejected = False
    return trials


def main(settings: Settings, file: str, label_file: str | None) -> int:
    refuse_parts_as_labels("compare", file, label_file, settings)
    try:
        trials = _backtest(settings, [path for path in (file, label_file) if path])
    except DiskError as error:
        raise SetupError(cannot_write(error)) from None
    every, console, quiet = list[Result](), Console(highlight=False), settings.get(ReplayOptions).json
    for model, report in trials[0].pipeline.reports().items():
        found = [result for trial in trials if (result := trial.result(model))]
        if results := [each for each in found if each.labels == found[0].labels]:
            _choose(results, report.target)
            every += results
            if not quiet:
                _print(results, report.target, console)
    require(bool(every), "no prediction has a label, so there is nothing to compare")
    if quiet:
        print(encode(every).decode())
    return 0

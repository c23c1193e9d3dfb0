"""Which columns of a table look like the output, the label and the times, when they have other names than qhat's."""

import json
import math
import re
import shlex
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qhat.files.columns import missing
from qhat.files.fitting import Fitting
from qhat.files.numbers import Numbers
from qhat.files.table import Table
from qhat.reading.paths import names_in
from qhat.reading.steps import usual_step
from qhat.reading.times import HISTORY, AmbiguousDate, seconds
from qhat_core.classes import Classes
from qhat_core.errors import Rejected, SetupError, show

# The headings of scikit-learn with pandas, NannyML, tidymodels, H2O and Nixtla, and others like them.
_CLASS = re.compile(
    r"(\.pred_|(?:y_)?(?:pred(?:icted)?_)?prob(?:a|ability)?[_. ](?:class_)?|(?:class|score)_|p(?=\d+$))(.+)", re.I
)
_PROBABILITY = re.compile(r"(y_?)?(pred(icted)?[_ ]?)?(prob(a|s|ability)?|score)(_1)?|p1|p_\w+", re.I)
_PREDICTED = re.compile(
    r"(y_?)?(pred(ict(ed|ions?)?)?|hat)([_ ](class|label|value))?|\.pred(_class)?|\.fitted|forecast", re.I
)
_LABEL = re.compile(
    r"y([_ ]?(true|test|val|actual))?|(true|actual)([_ ](label|class|value))?|"
    r"label|target|(ground[_ ])?truth|obs(erved|ervation)?|outcome",
    re.I,
)
_LEVEL = re.compile(r"quantile(_level)?|output_type_id", re.I)
_BOOKKEEPING = re.compile(r"|id\d?|identifier|index|unnamed: \d+|\.row|\.config|\.resid|.*_id|fold", re.I)
_TIME = re.compile(r"ds|ts|cutoff|.*(time|date|timestamp|_at)", re.I)
_OF_A_FORECAST = re.compile(r"-((lo|hi)-[\d.]+|median|loc|scale|df)$", re.I)  # the ending of a column of Nixtla's
_CANDIDATES = ("wflow_id", ".config")  # by which tidymodels tells the models of one export apart
_SHOWN = 6  # readings


class Reading(NamedTuple):
    predictions: dict[str, str]
    labels: dict[str, str]
    known: bool = True  # whether its headings say what they are
    classes: tuple[str, ...] = ()

    def flags(self) -> str:
        sides = ("--prediction-fields", self.predictions), ("--label-fields", self.labels)
        words = [word for flag, paths in sides for field, path in paths.items() for word in (flag, f"{field}={path}")]
        return shlex.join(words + ["--classes", ",".join(self.classes)] * bool(self.classes))

    def keywords(self) -> str:
        given = {"prediction_fields": self.predictions, "label_fields": self.labels, "classes": self.classes}
        return ", ".join(f"{key}={value!r}" for key, value in given.items() if value)


class _Output(NamedTuple):
    paths: dict[str, str]
    columns: list[str]
    known: bool
    classes: list[str] | None = None  # of a column each


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else json.dumps(name)


def candidates(headings: list[str]) -> list[str]:
    """The columns that tell apart the models in an export of tidymodels."""
    return [name for name in headings if name.lower() in _CANDIDATES]


def candidate_path(headings: list[str]) -> str:
    """A path that names each of those models."""
    columns = [name for name in headings if name.lower() == "model"] + candidates(headings)
    return columns[0] if len(columns) == 1 else f"join('/', [{', '.join(map(_quoted, columns))}])"


def forecast_times(headings: list[str]) -> tuple[str, str] | None:
    """The columns of a backtest for when a forecast was made and when it is for, unless one gives its horizon."""
    spelt = {name.lower(): name for name in headings}
    return (spelt["cutoff"], spelt["ds"]) if {"cutoff", "ds"} <= spelt.keys() and "horizon" not in spelt else None


def spans(starts: list[Any], ends: list[Any], date_order: str | None) -> set[tuple[float, float]]:
    """In seconds, of the rows whose cells are times."""
    found = set()
    for start, end in zip(starts, ends, strict=True):
        try:
            found.add((seconds(start, date_order, HISTORY), seconds(end, date_order, HISTORY)))
        except AmbiguousDate as doubt:
            raise SetupError(str(doubt)) from None
        except Rejected:
            continue
    return found


def steps_path(times: tuple[str, str], step: str) -> str:
    return f"steps({', '.join(map(_quoted, times))}, '{step}')"


class Guess:
    """From the headings and the first rows. Without `labelled`, the labels are in another file."""

    def __init__(self, table: Table, sample: list[Any], fitting: Fitting, labelled: bool) -> None:
        options = fitting.options
        self._coverage = 100 * (1 - fitting.models.general.alpha)
        self._date_order = options.date_order
        self._names, self._labelled = table.names, labelled and "label" not in options.label_fields
        self._cells = {name: [row[place] for row in sample] for place, name in enumerate(table.names)}
        texts = (cell for cells in self._cells.values() for cell in cells[:50] if isinstance(cell, str))
        numbers = Numbers(None, table.delimiter or ",", texts)
        read = {name: [_number(cell, numbers) for cell in cells] for name, cells in self._cells.items()}
        self._numbers = {
            name: np.array(values)
            for name, values in read.items()
            if 2 * np.isfinite(values).sum() > len(self._values(name, distinct=False))
            and not _BOOKKEEPING.fullmatch(name)
        }
        self.named_labels = [name for name in self._names if _LABEL.fullmatch(name)]
        self._times = [name for name in self._names if _TIME.fullmatch(name) and self._seconds(name)]
        readings = (each for output in self._outputs() for each in self._with_labels(output))
        self._readings = [each._replace(predictions=each.predictions | self._apart) for each in readings]
        self._readings.sort(key=self._misfit)
        self._headed = not all(math.isfinite(_number(name, numbers)) for name in self._names)

    def _misfit(self, reading: Reading) -> float:
        """Of numbers that no heading vouches for, those that are nearest to the label are likeliest to predict it."""
        predicted, label = (
            self._numbers.get(each)
            for each in (reading.predictions.get("prediction", ""), reading.labels.get("label", ""))
        )
        if reading.known or predicted is None or label is None:
            return 0.0
        return float(np.nan_to_num(np.abs(predicted - label), nan=0.0).mean() / (np.nanstd(label) + 1e-9))

    def has_probabilities(self) -> bool:
        """Beside a column of predicted classes that is named `prediction`."""
        named = [name for name in self._names if name.lower() == "prediction"]
        classes = bool(named) and (named[0] not in self._numbers or self._like_classes(named[0]))
        return classes and any(each.known and each.paths.keys() & {"probs", "probability"} for each in self._outputs())

    def certain(self) -> Reading | None:
        return self._readings[0] if len(self._readings) == 1 and self._readings[0].known else None

    def advice(self, file: str, python: bool) -> str:
        start = f"{file} has no header that qhat knows as a model's output, such as prediction or p_<class>"
        if not self._headed:
            return f"{file} has no header that names its columns; it starts {show(self._names)}"
        if not self._readings:
            return f"{start}; it has {show(self._names)}, so set prediction_fields and label_fields"
        first, time = self._readings[0], "".join(f", and the time like {show(name)}" for name in self._times[:1])
        output = next(iter(first.predictions.values()))
        output = show(sorted(names_in(output)) if output.startswith("{") else output)
        label = f", the label like {show(first.labels['label'])}" if "label" in first.labels else ""
        if self._labelled and not label:
            time += ". No column fits as its label, so add --label-fields label=COLUMN, and perhaps --rename-labels"
        if (name := first.predictions.get("prediction", "")) in self._numbers and self._like_classes(name):
            time += ". If those are classes, export their probabilities instead"
        ways = (
            "To read it so, run" if len(self._readings) == 1 else "It can be read in more than one way, so choose one"
        )
        commands = "".join(
            f"\n  qhat.replay(frame, {each.keywords()})"
            if python
            else f"\n  qhat replay {shlex.quote(file)} {each.flags()}"
            for each in self._readings[:_SHOWN]
        )
        text = f"{start}. The output looks like {output}{label}{time}. {ways}:{commands}"
        return "\n".join(line if line.isprintable() else repr(line) for line in text.split("\n"))

    def _values(self, name: str, distinct: bool = True) -> list[str]:
        values = [str(cell) for cell in self._cells[name] if not missing(cell)]
        return sorted(set(values)) if distinct else values

    def _seconds(self, name: str) -> list[float]:
        with suppress(Rejected):
            return [math.nan if missing(cell) else seconds(cell, "dmy") for cell in self._cells[name][:50]]
        return []

    def _is_share(self, name: str) -> bool:
        values = self._numbers.get(name, np.zeros(1))
        return bool(np.nanmin(values) >= 0 and np.nanmax(values) <= 1 and np.nansum(values % 1))

    def _like_classes(self, name: str) -> bool:
        return len(self._values(name)) <= min(20, len(self._cells[name]) / 3) and not np.nansum(self._numbers[name] % 1)

    def _outputs(self) -> list[_Output]:
        """Of the most telling kind that there is."""
        numeric = [name for name in self._numbers if name not in (*self.named_labels, *self._times)]
        shares = [name for name in numeric if self._is_share(name)]
        unnamed = [_Output({"probability": name}, [name], False) for name in shares]
        return (
            self._quantiles()
            or self._class_columns(numeric)
            or [_Output({"probability": name}, [name], True) for name in shares if _PROBABILITY.fullmatch(name)]
            or self._forecasts(numeric)
            or [self._point(name, not self._like_classes(name)) for name in numeric if _PREDICTED.fullmatch(name)]
            or unnamed + [self._point(name, False) for name in numeric]
        )

    def _quantiles(self) -> list[_Output]:
        """As forecast hubs publish them. Every column that is no level, value or label names the forecast."""
        levels = [name for name in self._names if _LEVEL.fullmatch(name)]
        values = [name for name in self._numbers if name == "value" or _PREDICTED.fullmatch(name)]
        if len(levels) != 1 or len(values) != 1:
            return []
        rest = [name for name in self._names if name and name not in (*levels, *values, "output_type", "type")]
        keys = [name for name in rest if name == "target" or name not in self.named_labels]
        id = "id" if "id" in keys else f"to_string([{', '.join(map(_quoted, keys))}])"
        paths = {"prediction": values[0], "quantile": levels[0], "id": id}
        paths |= {"group": "location"} if "location" in keys and len(keys) > 1 else {}
        paths |= {"model": "model_id"} if "model_id" in keys and "model" not in keys else {}
        if kind := next((name for name in ("output_type", "type") if name in self._names), None):
            paths["where"] = f"{kind} == 'quantile'"
        return [_Output(paths, [*keys, *levels, *values], True)]

    def _class_columns(self, numeric: list[str]) -> list[_Output]:
        """Those with one prefix, or with none, that add up to 1."""
        groups: dict[str, dict[str, str]] = {}
        for name in numeric:
            if match := _CLASS.fullmatch(name):
                groups.setdefault(match[1], {})[match[2]] = name
        bare = {name: name for name in numeric if self._is_share(name) and not _CLASS.fullmatch(name)}
        found = []
        for group in (*groups.values(), bare):
            if len(group) > 1 and np.nanmedian(np.abs(sum(self._numbers[name] for name in group.values()) - 1)) < 0.02:
                path = ", ".join(f"{_quoted(key)}: {_quoted(name)}" for key, name in group.items())
                found.append(_Output({"probs": f"{{{path}}}"}, list(group.values()), True, list(group)))
        return found

    def _forecasts(self, numeric: list[str]) -> list[_Output]:
        """Nixtla has a column MODEL or MODEL-median for each model, and bounds such as MODEL-lo-90."""
        spelt = {name.lower(): name for name in self._names}
        if not {"unique_id", "ds"} <= spelt.keys():
            return []
        found = []
        shared = {"group": spelt["unique_id"]}
        points = [name for name in numeric if name.lower() != "horizon"]
        for model in dict.fromkeys(_OF_A_FORECAST.sub("", name) for name in points):
            if paths := self._bounds(model, spelt) or self._middle(model, spelt):
                found.append(_Output(paths | shared, numeric, True))
        return found

    def _bounds(self, model: str, spelt: dict[str, str]) -> dict[str, str]:
        """Those whose level is nearest to the target."""
        low, high = f"{model.lower()}-lo-", f"{model.lower()}-hi-"
        levels = [name.removeprefix(low) for name in spelt if re.fullmatch(re.escape(low) + r"\d+(\.\d+)?", name)]
        levels = [level for level in levels if high + level in spelt]
        level = min(levels, key=lambda each: abs(float(each) - self._coverage), default=None)
        return {"lower": spelt[low + level], "upper": spelt[high + level]} if level else {}

    def _middle(self, model: str, spelt: dict[str, str]) -> dict[str, str]:
        column = spelt.get(model.lower()) or spelt.get(f"{model.lower()}-median")
        return {"prediction": column} if column else {}

    @cached_property
    def _apart(self) -> dict[str, str]:
        """The paths that keep models, and steps ahead, from sharing a calibration."""
        paths = {}
        models = [name for name in self._names if name.lower() == "model"]
        if self._combinations(models + candidates(self._names)) > self._combinations(models):
            paths["model"] = candidate_path(self._names)
        if times := forecast_times(self._names):
            starts, ends = (self._cells[name] for name in times)
            if step := usual_step(spans(starts, ends, self._date_order)):
                paths["horizon"] = steps_path(times, step)
        return paths

    def _combinations(self, names: list[str]) -> int:
        """How many different ones the first rows have in these columns."""
        rows = zip(*(self._cells[name] for name in names), strict=True)
        return len({tuple(map(str, row)) for row in rows if not any(map(missing, row))}) or 1

    def _point(self, name: str, known: bool) -> _Output:
        bounds = {end: column for end in ("lower", "upper") if (column := f"{name}_{end}") in self._numbers}
        return _Output(bounds if len(bounds) == 2 else {"prediction": name}, [name, *bounds.values()], known)

    def _with_labels(self, output: _Output) -> list[Reading]:
        predictions, times = dict(output.paths), self._ordered_times()
        if "id" not in predictions and any(
            name.lower() == "id" and len(self._values(name)) < len(self._cells[name]) for name in self._names
        ):
            predictions["id"] = "_index"  # such as the name of a fold
        filters = {key: path for key, path in predictions.items() if key == "where"}
        if not self._labelled:
            return [Reading(predictions, {}, output.known)]
        others = [name for name in self._names if name not in (*output.columns, *self._times)]
        fitting = [name for name in others if self._could_be_label(name, output)]
        named = [name for name in fitting if name in self.named_labels]
        # A column of classes says what it is, and so does the only one that is left.
        known = output.known and (not times or [each.lower() for each in times] == ["cutoff", "ds"])
        readings = []
        for label in named or fitting:
            paths = predictions | {"time": times[0]} if times else predictions
            labels = {"label": label, "time": times[1]} if times else {"label": label}
            labels |= filters
            if "probability" in predictions and any(Classes("01").find(each) is None for each in self._values(label)):
                values = self._values(label)  # of which either may be the one that the probability is for
                readings += [Reading(paths, labels, False, tuple(order)) for order in (values, values[::-1])]
            else:
                readings.append(
                    Reading(paths, labels, known and bool(named or output.classes or ".pred" in output.columns))
                )
        return readings or [Reading(predictions, {}, False)] * output.known

    def _could_be_label(self, name: str, output: _Output) -> bool:
        if _PREDICTED.fullmatch(name) or _BOOKKEEPING.fullmatch(name) or not (values := self._values(name)):
            return False
        if output.classes:
            classes = Classes(output.classes)
            found = [classes.find(str(cell)) for cell in self._cells[name] if not missing(cell)]
            likeliest = np.argmax([np.nan_to_num(self._numbers[each]) for each in output.columns], axis=0).tolist()
            return 2 * found.count(None) < len(found) and (name in self.named_labels or found != likeliest)
        if "probability" in output.paths:
            return len(values) == 2 or (len(values) == 1 and Classes("01").find(values[0]) is not None)
        return name in self._numbers

    def _ordered_times(self) -> list[str]:
        """Of predictions and of labels, if there are two columns of times, and those need mapping."""
        if len(self._times) != 2 or any(name.lower().startswith("label") for name in self._times):
            return []
        return sorted(self._times, key=lambda name: np.nanmean(self._seconds(name)))


def _number(cell: Any, numbers: Numbers) -> float:
    try:
        value = numbers.read(cell) if isinstance(cell, str) else cell
    except SetupError:  # its decimal mark is not known, but it is a number
        return 1000.5
    return float(value) if isinstance(value, int | float) and abs(value) < 1e100 else math.nan

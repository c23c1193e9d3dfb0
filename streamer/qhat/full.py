"""Full conformal prediction (Vovk, Gammerman and Shafer 2005), for when there are too few labels to hold any out.

Each candidate label joins the training data, and is kept if it fits about as well as the others do. If the rows are
exchangeable, and fitting does not depend on their order, the truth is kept at least 1 - alpha of the time.
"""

import copy
import math
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike

from qhat.reading.plain import headings_of
from qhat_core.calibrators.window import Level
from qhat_core.config import ModelConfig, require
from qhat_core.errors import show


def _frame(table: Any) -> Any:
    """None unless it is a data frame whose headings tell its columns apart, and do more than count them."""
    headings = headings_of(table)
    if len(set(headings)) < len(headings) or headings == list(range(len(headings))):
        return None
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def _are_other_numbers(one: Any, other: Any) -> bool:
    return bool(one != other) and all(kind.is_numeric() or kind == nw.Boolean for kind in (one, other))


def _stacked(x: Any, new: Any) -> Any:
    """The rows of `x` and then those of `new`. Two data frames are matched by their headings, and give a frame."""
    first, second = _frame(x), _frame(new)
    if first is None or second is None:
        rows, asked = np.asarray(x), np.asarray(new)
        require(asked.ndim == 2 and asked.shape[1] == rows.shape[1], "new must be a table with the columns of x")
        return np.vstack([rows, asked])
    odd = set(first.columns) ^ set(second.columns)
    require(not odd, f"new must have the columns of x, but only one of them has {show(sorted(map(str, odd)))}")
    second = (
        nw.from_arrow(second, backend=first.implementation) if second.implementation != first.implementation else second
    )
    mixed = [name for name, kind in first.schema.items() if _are_other_numbers(kind, second.schema[name])]
    both = [each.with_columns(each.get_column(name).cast(nw.Float64) for name in mixed) for each in (first, second)]
    return nw.concat([each[:, [each.columns.index(name) for name in first.columns]] for each in both])


def _taken(table: Any, rows: Any) -> Any:
    """Some rows of what `_stacked` gave, in the user's own kind of table."""
    return table[rows].to_native() if isinstance(table, nw.DataFrame) else table[rows]


def _prepared(x: Any, y: ArrayLike, new: Any, alpha: float) -> tuple[Any, Any, int]:
    """All rows, the labels, and how many training scores must be at least a candidate's. 0 or less means none."""
    labels, shape = np.asarray(y), np.shape(x)
    require(len(shape) == 2 and labels.shape == shape[:1] != (0,), "x must be a table, and y have a label for each row")
    return _stacked(x, new), labels, len(labels) + 1 - Level(ModelConfig(alpha).alpha).rank(len(labels))


def predict_sets(classifier: Any, x: ArrayLike, y: ArrayLike, new: ArrayLike, alpha: float = 0.1) -> list[list[Any]]:
    """For each row of `new`. A copy of the scikit-learn classifier is fitted for each row and each class of `y`."""
    table, labels, needed = _prepared(x, y, new, alpha)
    random = np.random.default_rng(0)

    def fits(row: int, candidate: Any) -> bool:
        rows = np.append(np.arange(len(labels)), row)
        truths = np.append(labels, candidate)
        order = random.permutation(len(truths))  # so that the candidate's place means nothing to the fit
        model = copy.deepcopy(classifier).fit(_taken(table, rows[order]), truths[order])
        probs = model.predict_proba(_taken(table, rows))[
            np.arange(len(truths)), np.searchsorted(model.classes_, truths)
        ]
        return bool((probs[:-1] <= probs[-1]).sum() >= needed)

    return [[each for each in np.unique(labels).tolist() if fits(row, each)] for row in range(len(labels), len(table))]


def ridge_intervals(x: ArrayLike, y: ArrayLike, new: ArrayLike, alpha: float = 0.1, penalty: float = 1.0) -> Any:
    """The ends for each row of `new`, of ridge regression with an intercept. Too few rows give infinite ends.

    Every residual is linear in the candidate label, so the ranks change only where two of them are equal in size.
    """
    table, labels, needed = _prepared(x, y, new, alpha)
    rows, asked = np.split(np.asarray(table, float), [len(labels)])
    require(penalty > 0, "penalty must be more than 0")
    require(all(np.isfinite(each).all() for each in (rows, labels, asked)), "x, y and new must be finite numbers")
    found = np.tile([-math.inf, math.inf], (len(asked), 1))
    for index, row in enumerate(asked if needed > 0 else ()):
        features = np.vstack([rows, row]) - np.vstack([rows, row]).mean(axis=0)
        given = np.column_stack([np.append(labels, 0.0), np.arange(len(features)) == len(rows)])
        given -= given.mean(axis=0)
        weights = np.linalg.solve(features.T @ features + penalty * np.eye(rows.shape[1]), features.T @ given)
        residuals = given - features @ weights
        found[index] = _hull(residuals[:, 0], residuals[:, 1], needed)
    return found


def _hull(offsets: Any, slopes: Any, needed: int) -> tuple[float, float]:
    """Of the labels at which that many residuals are as large as the last. Each is an offset plus a slope times it."""
    offsets, slopes = np.where(slopes < 0, -offsets, offsets), np.abs(slopes)
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = np.sort(
            [
                (offsets[:-1] - offsets[-1]) / (slopes[-1] - slopes[:-1]),
                -(offsets[:-1] + offsets[-1]) / (slopes[-1] + slopes[:-1]),
            ],
            axis=0,
        )
    inside, always = slopes[:-1] <= slopes[-1], np.isnan(ends).any(axis=0)  # between its two ends, or else outside them
    lows, highs = ends[:, inside & ~always]
    gaps = ends[:, ~inside & ~always]
    starts = np.sort(np.concatenate([lows, gaps[1], np.full(gaps.shape[1] + always.sum(), -math.inf)]))
    stops = np.sort(np.concatenate([highs, gaps[0], np.full(gaps.shape[1] + always.sum(), math.inf)]))
    points = np.concatenate([starts, stops])
    kept = points[np.searchsorted(starts, points, "right") - np.searchsorted(stops, points, "left") >= needed]
    return kept.min(), kept.max()

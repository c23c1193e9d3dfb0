"""Sets that one threshold does not determine: by class, never empty, or with p-values.

What was decided is kept with the issued answer, so that a repeat and a label both see it as it was.
"""

import math
from typing import Final

from librt.strings import BytesWriter
from librt.vecs import append, vec
from mypy_extensions import i64

from qhat_core.calibrators.base import Calibrator, Query
from qhat_core.events import Fields
from qhat_core.join.rows import Shape
from qhat_core.scores.sets import ClassScore
from qhat_core.scores.vectors import Offered, likeliest_first

OUT: Final = 0
IN: Final = 1
UNCALIBRATED: Final = 2  # in the set because its class has too few labels
_P_VALUES: Final = 100  # of the likeliest classes


def shape(score: ClassScore, output: bytes, calibrator: Calibrator, query: Query, qhat: float) -> tuple[Shape, float]:
    """With the answer's threshold: `qhat`, or by class the largest of the classes' own."""
    config, offered, scores = score.config, score.offered(output), score.scores(output)
    by_class, marks, kept, largest = config.by in ("class", "both"), BytesWriter(), False, -math.inf
    for place in range(len(scores)):
        limit = calibrator.threshold(query.of_class(score.classes.names[offered.number(place)])) if by_class else qhat
        marks.append(UNCALIBRATED if limit == math.inf else IN if scores[place] <= limit else OUT)
        kept, largest = kept or scores[place] <= limit, largest if limit == math.inf else max(largest, limit)
    if not kept and config.never_empty:
        marks[offered.top()] = 1
    p_values: list[float] | None = None
    if config.p_values:
        window, p_values = calibrator.window(query), []
        for place in _likeliest(offered):
            if by_class:
                window = calibrator.window(query.of_class(score.classes.names[offered.number(place)]))
            p_values.append(window.p_value(scores[place]))
    if by_class and not score.ceiling < qhat < math.inf:  # too many labels of no class are beyond any class's help
        qhat = math.inf if largest == -math.inf else min(largest, score.ceiling)
    return Shape(marks.getvalue(), p_values), qhat


def fields(score: ClassScore, output: bytes, shaped: Shape) -> tuple[list[str], Fields]:
    """The set, and the further fields of its answer."""
    offered, marks, kept, uncalibrated = score.offered(output), shaped.marks, vec[i64](), vec[i64]()
    for place in range(len(marks)):
        if marks[place] != OUT:
            kept = append(kept, place)
        if marks[place] == UNCALIBRATED:
            uncalibrated = append(uncalibrated, place)
    more: Fields = {}
    if 0 < len(uncalibrated) < len(marks):
        more["warming_up"] = offered.names(score.classes, uncalibrated)
    if shaped.p_values is not None:
        more["p_values"] = dict(zip(offered.names(score.classes, _likeliest(offered)), shaped.p_values, strict=True))
    return offered.names(score.classes, kept), more


def _likeliest(offered: Offered) -> vec[i64]:
    return likeliest_first(offered.probs, offered.places())[:_P_VALUES]

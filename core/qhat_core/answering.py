"""From an answer as it was issued to what it says, and whether that holds a label. Neither changes anything."""

import math
from typing import Any

from qhat_core import shaping
from qhat_core.effects import Answer, Verdict
from qhat_core.events import Fields
from qhat_core.join.rows import AUDITED, REVIEWED, IssuedAnswer
from qhat_core.learning import forms
from qhat_core.scores.base import Score
from qhat_core.scores.intervals import Interval, as_region
from qhat_core.scores.sets import ClassScore


def answer(id: str, model: str, score: Score, output: bytes, issued: IssuedAnswer, more: Fields | None) -> Answer:
    qhat, fit = issued.qhat, issued.fit
    ok = qhat != math.inf and qhat <= score.ceiling
    status = "ok" if ok else "warming_up" if qhat == math.inf else "unreachable"
    more = None if more is None else more.copy()  # the caller may change its answer
    region: Any
    if isinstance(score, Interval):
        low, high = _ends(score, output, issued, issued.threshold())
        region = as_region(low, high)
        if fit is not None and fit.used:
            qhat = (high - low) / 2 if score.below and score.above else forms.reach(fit, score.above)
    elif not isinstance(score, ClassScore):
        region = score.region(output, qhat)
    elif fit is not None and fit.used:
        more = more or {}
        region, qhat = forms.classes(score, output, fit, fit.threshold, more)
    elif issued.shape is not None:
        region, shaped = shaping.fields(score, output, issued.shape)
        more = (more or {}) | shaped
    else:
        region = score.region(output, qhat)
    if issued.levels is not None:
        more = (more or {}) | {"levels": {key: _at(score, output, issued, at) for key, at in issued.levels.items()}}
    automated = None
    if isinstance(score, ClassScore):
        automated = ok and len(region) == 1 and (more is None or "warming_up" not in more)
        if issued.route >= 0:
            automated, likeliest = issued.route != REVIEWED, score.classes.names[score.signals(output)[1]]
            more = (more or {}) | {"class": likeliest, "automated": automated, "audit": issued.route == AUDITED}
    return Answer(id, model, score.field, region, qhat if ok else None, status, more, automated)


def _ends(score: Interval, output: bytes, issued: IssuedAnswer, threshold: float) -> tuple[float, float]:
    """Within the range that the label is said to have, or has been seen to."""
    fit, floor, cap = issued.fit, score.floor, score.cap
    low, high = forms.ends(score, fit, threshold) if fit is not None and fit.used else score.ends(output, threshold)
    if fit is not None and fit.positive and floor == -math.inf and low <= high and cap > 0:
        low, high = low if low == -math.inf else max(low, 0.0), max(high, 0.0)
    return (low, high) if low > high else (min(max(low, floor), cap), min(max(high, floor), cap))


def _at(score: Score, output: bytes, issued: IssuedAnswer, threshold: float) -> Any:
    """The region of a further level."""
    if isinstance(score, Interval):
        low, high = _ends(score, output, issued, threshold)
        return as_region(low, high)
    if not isinstance(score, ClassScore):
        return score.region(output, threshold)
    if (fit := issued.fit) is not None and fit.used:
        return forms.classes(score, output, fit, threshold, None)[0]
    offered = score.offered(output)
    kept = [score.classes.names[offered.number(offered.top())]] if score.config.never_empty else []
    return score.region(output, threshold) or kept


def verdict(score: Score, output: bytes, issued: IssuedAnswer, truth: Any, alpha: float) -> Verdict:
    plain, fit, loss = score.score(output, truth), issued.fit, math.nan
    learned = math.nan if fit is None else forms.score_of(score, output, fit, truth)
    hit, bounded = score.covers(output, truth, plain, issued.qhat), issued.qhat != math.inf
    if issued.shape is not None and isinstance(score, ClassScore):
        place = score.place(output, truth)
        mark = shaping.OUT if place < 0 else issued.shape.marks[place]
        hit, bounded = mark != shaping.OUT, bounded and mark != shaping.UNCALIBRATED
    covered = hit
    if isinstance(score, Interval):
        low, high = _ends(score, output, issued, issued.threshold())
        label: float = truth
        covered = low <= label <= high
        low, high = (low, high) if low <= high else ((low + high) / 2, (low + high) / 2)
        loss = high - low + 2 / alpha * max(low - label, label - high, 0.0) if bounded else math.nan
    elif fit is not None and fit.used:
        covered = forms.within(learned, fit.threshold)
    levels = None
    if issued.levels is not None:
        levels = {key: _holds(score, output, issued, at, truth, plain) for key, at in issued.levels.items()}
    return Verdict(covered, bounded, plain, hit, learned, loss, levels)


def _holds(score: Score, output: bytes, issued: IssuedAnswer, threshold: float, truth: Any, plain: float) -> bool:
    if isinstance(score, Interval):
        low, high = _ends(score, output, issued, threshold)
        return bool(low <= truth <= high)
    if isinstance(score, ClassScore):
        return truth is not None and score.classes.names[truth] in _at(score, output, issued, threshold)
    return score.covers(output, truth, plain, threshold)

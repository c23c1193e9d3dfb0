"""From a fit to its regions and scores. This takes no learner, so a pending answer outlives the one that made it.

The form of an interval is its centre and a unit for each side. That of a set is a sharpness, an allowance, whether
the model's likeliest class is always kept, and a bias for each of the first classes.
"""

import math
from typing import Any, Final

from librt.strings import read_f32_le, read_f64_le
from librt.vecs import append, vec
from mypy_extensions import i64

from qhat_core.events import Fields
from qhat_core.join.rows import Fit
from qhat_core.scores.base import Score
from qhat_core.scores.intervals import Interval
from qhat_core.scores.sets import ClassScore
from qhat_core.scores.vectors import Offered, likeliest_first, zeros

EXTREME: Final = 700.0  # the score of a class that no set holds, and minus that of one that every set does
_ROUND_OFF: Final = 1e-9  # so that a score which ties with the threshold is in its region
_CARRIED: Final = 100  # probabilities in an answer, of the likeliest classes
_TINY: Final = 1e-4


def logarithms(offered: Offered) -> vec[float]:
    """A model's 0 may be wrong too, so it is read as a little more."""
    probs = offered.probs
    found, tiny = zeros(len(probs)), _TINY / float(len(probs))
    for place in range(len(probs)):
        found[place] = math.log(max(probs[place], 0.0) + tiny)
    return found


def softmax(logits: vec[float]) -> vec[float]:
    """In place."""
    most, total = logits[0], 0.0
    for logit in logits:
        most = max(most, logit)
    for place in range(len(logits)):
        logits[place] = math.exp(logits[place] - most)
        total += logits[place]
    for place in range(len(logits)):
        logits[place] /= total
    return logits


def odds_against(probability: float) -> float:
    """Their logarithm, which is the learned score of a class."""
    return math.log((1 - probability + 1e-15) / (probability + 1e-15))


def cut_off(threshold: float) -> float:
    """The probability whose score that is."""
    return 1 / (1 + math.exp(min(max(threshold, -EXTREME), EXTREME)))


def probabilities(offered: Offered, form: bytes) -> vec[float]:
    logits, sharp, biased = logarithms(offered), read_f32_le(form, 0), len(form) // 4 - 3
    for place in range(len(logits)):
        number = offered.number(place)
        logits[place] = sharp * logits[place] + (read_f32_le(form, 12 + 4 * number) if number < biased else 0.0)
    return softmax(logits)


def score_of(score: Score, output: bytes, fit: Fit, truth: Any) -> float:
    """The least threshold whose region holds the truth."""
    form = fit.form
    if isinstance(score, ClassScore):
        offered, place = score.offered(output), score.place(output, truth)
        if place < 0 or (read_f32_le(form, 8) and place == offered.top()):
            return EXTREME if place < 0 else -EXTREME
        return odds_against(probabilities(offered, form)[place]) - read_f32_le(form, 4)
    assert isinstance(score, Interval)
    label: float = truth
    error = label - read_f64_le(form, 0)
    below, above = -error / read_f64_le(form, 8), error / read_f64_le(form, 16)
    return min(max(below if score.below else -1e100, above if score.above else -1e100), 1e100)


def within(score: float, threshold: float) -> bool:
    return score <= threshold + _ROUND_OFF and score < EXTREME


def classes(
    score: ClassScore, output: bytes, fit: Fit, threshold: float, more: Fields | None
) -> tuple[list[str], float]:
    """The set, and 1 less the least probability that it takes. The probabilities are put into `more`."""
    offered, names, form = score.offered(output), score.classes.names, fit.form
    probs, kept = probabilities(offered, form), offered.top() if read_f32_le(form, 8) else -1
    least, places = 0.0 if threshold >= EXTREME else cut_off(threshold + _ROUND_OFF + read_f32_le(form, 4)), vec[i64]()
    for place in range(len(probs)):
        if probs[place] >= least or place == kept:
            places = append(places, place)
    if more is not None:
        carried = offered.places() if len(probs) <= _CARRIED else likeliest_first(probs, offered.places())[:_CARRIED]
        more["probs"] = {names[offered.number(place)]: probs[place] for place in carried}
    return [names[offered.number(place)] for place in likeliest_first(probs, places)], 1 - least


def ends(score: Interval, fit: Fit, threshold: float) -> tuple[float, float]:
    centre, threshold = read_f64_le(fit.form, 0), threshold + _ROUND_OFF
    low, high = centre - threshold * read_f64_le(fit.form, 8), centre + threshold * read_f64_le(fit.form, 16)
    return low if score.below else -math.inf, high if score.above else math.inf


def reach(fit: Fit, above: bool) -> float:
    """From the centre to one end."""
    return fit.threshold * read_f64_le(fit.form, 16 if above else 8)

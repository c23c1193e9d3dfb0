"""What a sample of predictions and labels says about the settings."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from qhat_core.errors import show

_MAP_IT = "Map id in prediction_fields or label_fields."
_NEAR_MISSES: dict[str, Callable[[str], str]] = {
    "letter case or punctuation": lambda id: re.sub(r"[\W_]", "", id.casefold()),
    "a prefix, a suffix or leading zeros": lambda id: max(
        re.findall(r"[0-9a-f-]*\d[0-9a-f-]*", id.casefold()) or [id], key=len
    ).lstrip("0-"),
}


def _shape(ids: Collection[str]) -> str:
    """The commonest form of id, with its digits and hexadecimal runs blanked."""
    return Counter(re.sub(r"[0-9a-f]*\d[0-9a-f]*|[0-9a-f]{4,}", "#", id) for id in ids).most_common(1)[0][0]


def unmatched_ids(predicted: Collection[str], labelled: Collection[str], complete: bool) -> str | None:
    """Advice when labels do not find their predictions. `complete` says that the topics were read whole."""
    matched = sum(id in predicted for id in labelled)
    examples = f"a prediction has {show(next(iter(predicted)))} and a label {show(next(iter(labelled)))}"
    for difference, normal in _NEAR_MISSES.items():
        normals = set(map(normal, predicted))
        if sum(normal(id) in normals for id in labelled) > 2 * matched + len(labelled) // 10:
            return f"The ids differ by {difference}: {examples}. {_MAP_IT}"
    if matched >= len(labelled) / 2 or (matched and not complete):
        return None
    if complete or _shape(predicted) != _shape(labelled):
        return f"{'Few' if matched else 'No'} labels find a prediction: {examples}. {_MAP_IT}"
    return "No label in the sample finds a prediction, but the ids look alike. Labels may just be late: raise --sample."


def permuted_classes(classes: Sequence[str], judged: Sequence[tuple[int, int]]) -> str | None:
    """Advice when renaming the classes would make the model far more accurate, given (true, predicted) classes."""
    if len(judged) < 2 or len(classes) > 2000:
        return None
    # The best of all orders gains something by chance, so it is picked on half of the labels and tried on the rest.
    confusion, judged = np.eye(len(classes)) / 1000, np.random.default_rng(0).permutation(judged).tolist()
    np.add.at(confusion, tuple(np.transpose(judged[::2])), 1)  # the diagonal leaves a class as it is, among equals
    true, judged = linear_sum_assignment(confusion.T, maximize=True)[1], judged[1::2]
    as_is, at_best = sum(a == b for a, b in judged), sum(a == true[b] for a, b in judged)
    if at_best - as_is <= max(len(judged) / 10, 3 * (at_best + as_is) ** 0.5):
        return None
    order = ",".join(classes[index] for index in true[:50]) + ",..." * (len(classes) > 50)
    return (
        f"its class order looks permuted: accuracy is {as_is / len(judged):.0%} as it is, "
        f"and {at_best / len(judged):.0%} if the outputs now called {','.join(classes[:50])} are {order}. "
        "Set classes in that order, or use rename_labels."
    )

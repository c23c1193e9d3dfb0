"""Why the labels of a sample find no prediction."""

import re
from collections import Counter
from collections.abc import Callable, Collection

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

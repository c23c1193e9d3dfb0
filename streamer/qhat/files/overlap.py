"""Telling a file of labels from a further part of the first file, when both hold predictions."""

import heapq
import os
import shlex
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from math import isfinite
from operator import itemgetter
from typing import Any
from zlib import crc32

from qhat.files.parts import parts_of
from qhat.files.source import Source
from qhat.reading.pair import Pair
from qhat.settings.loading import Settings
from qhat_core.catalogue import OUTPUT_FIELDS
from qhat_core.errors import SetupError
from qhat_core.events import Fields

_SAMPLE = 1000  # predictions of each file
_SHARED = 0.1  # the share of the smaller file's predictions that a later export of the same table has too, at least
_SINGLE = 1e-6  # how much of a number is lost, at most, where it is kept in 32 bits


def refuse_parts_as_labels(command: str, file: str, label_file: str | None, settings: Settings) -> None:
    """A later export of the same predictions can serve as their labels. Other predictions cannot."""
    if label_file is None or not all(map(os.path.isfile, parts_of(file) + parts_of(label_file))):
        return  # a pipe is read only once
    if not _headings(file, settings) <= _headings(label_file, settings):
        return
    if not (second := _sample(label_file, settings)) or not (first := _sample(file, settings)):
        return
    reach = min(max(each) if len(each) > _SAMPLE // 2 else 1 << 32 for each in (first, second))
    smaller = min(sum(code <= reach for code in each) for each in (first, second))
    if sum(_agree(first[code], second[code]) for code in first.keys() & second.keys()) < _SHARED * smaller:
        raise SetupError(
            f"{label_file} is given as the labels of {file}, but it holds other predictions under the same headings. "
            + _advice(command, file, label_file)
        )


def _advice(command: str, *parts: str) -> str:
    if set("{,}").intersection("".join(parts)):
        return "To read both as parts of one table, put them in one folder, and name that"
    both = shlex.quote("{" + ",".join(parts) + "}")
    return f"To read both as parts of one table, run this with the same settings:\n  qhat {command} {both}"


def _headings(path: str, settings: Settings) -> set[str]:
    with Source(path, settings) as source:
        return source.headings()


def _sample(path: str, settings: Settings) -> dict[int, Fields]:
    """Outputs by the least hashes of their ids, so that two files have the same ones wherever they overlap."""
    with Source(path, settings) as source:
        try:
            rows = (pair for _, pair in source.rows())
            head = list(_outputs(islice(rows, _SAMPLE)))
        except SetupError:  # the run itself will say so, if that matters
            return {}
        return dict(heapq.nsmallest(_SAMPLE, chain(head, _outputs(rows)), key=itemgetter(0))) if head else {}


def _outputs(rows: Iterator[Any]) -> Iterator[tuple[int, Fields]]:
    for prediction in (pair.prediction for pair in rows if isinstance(pair, Pair) and pair.prediction):
        about = ascii([str(prediction.get(field)) for field in ("id", "model", "model_version", "horizon")])
        yield crc32(about.encode()), {field: prediction.get(field) for field in OUTPUT_FIELDS}


def _agree(one: Any, other: Any) -> bool:
    """Whether either output may be the other, rounded."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agree(one[key], other[key]) for key in one.keys() & other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_agree, one, other))
    if all(isinstance(each, float) and isfinite(each) for each in (one, other)):
        places = min(-int(Decimal(repr(each)).as_tuple().exponent) for each in (one, other))
        return bool(abs(one - other) <= 0.5 * 10.0 ** -max(places, 1) + _SINGLE * abs(one))
    return one is None or other is None or bool(one == other)

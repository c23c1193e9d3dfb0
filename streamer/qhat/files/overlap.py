"""Telling a file of labels from a further part of the first file, when both have the same columns."""

import heapq
import os
import shlex
from zlib import crc32

from qhat.files.source import Source
from qhat.reading.pair import Pair
from qhat.settings.loading import Settings
from qhat_core.catalogue import OUTPUT_FIELDS
from qhat_core.errors import SetupError

_SAMPLE = 1000  # predictions of each file
_SHARED = 0.1  # the share of the smaller file's predictions that a later export of the same table has too, at least


def refuse_parts_as_labels(command: str, file: str, label_file: str | None, settings: Settings) -> None:
    """A later export of the same predictions can serve as their labels. Other predictions cannot."""
    if label_file is None or not (os.path.isfile(file) and os.path.isfile(label_file)):  # a pipe is read only once
        return
    if _headings(file, settings) != _headings(label_file, settings):
        return
    first, second = _sample(file, settings), _sample(label_file, settings)
    if not (first and second):
        return
    reach = min(max(each) if len(each) > _SAMPLE // 2 else 1 << 32 for each in (first, second))
    smaller = min(sum(code <= reach for code in each) for each in (first, second))
    if len(first & second) < _SHARED * smaller:
        both = shlex.quote(f"{{{file},{label_file}}}")
        raise SetupError(
            f"{label_file} is given as the labels of {file}, but it holds other predictions under the same headings. "
            f"To read both as parts of one table, run this with the same settings:\n  qhat {command} {both}"
        )


def _headings(path: str, settings: Settings) -> set[str]:
    with Source(path, settings) as source:
        return source.headings()


def _sample(path: str, settings: Settings) -> set[int]:
    """The least hashes of its predictions, so that two files have the same ones wherever they overlap."""
    with Source(path, settings) as source:
        predictions = (pair.prediction for _, pair in source.rows() if isinstance(pair, Pair) and pair.prediction)
        described = (ascii([each.get(field) for field in ("id", *sorted(OUTPUT_FIELDS))]) for each in predictions)
        return set(heapq.nsmallest(_SAMPLE, (crc32(text.encode()) for text in described)))

"""Numbers in a table, whose decimal mark is a point or a comma."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from qhat_core.errors import SetupError

_SPACES = " \u00a0\u202f'\u2019"  # that group thousands
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a thousand and more, or one and a bit


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    ".": str.maketrans("", "", "," + _SPACES),
    ",": str.maketrans(",", ".", "." + _SPACES),
}


class Numbers:
    """Reads cells by the decimal mark that a sample of them shows, and never guesses where they show none.

    >>> Numbers(None, ";", ["1.234", "0,5"]).read("1.234")
    1234.0
    """

    def __init__(self, mark: str | None, delimiter: str, sample: Iterable[str]) -> None:
        votes = Counter(marks[0] for cell in sample if len(marks := self._fitting(cell)) == 1)
        self._mark = mark or (votes.most_common(1)[0][0] if votes else None)
        self._delimiter = delimiter

    @staticmethod
    def _fitting(cell: str) -> list[str]:
        return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]

    def read(self, cell: str) -> float | str:
        """The cell's number, or else its text, for the engine to refuse."""
        if self._mark == "." and "_" not in cell:
            try:
                if math.isfinite(value := float(cell)):
                    return value
            except ValueError:
                pass
        text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
        if text.casefold() in ("-inf", "-infinity"):  # the logit of a class that is ruled out
            return -math.inf
        if text.endswith((")", "-")):  # an accountant's negatives
            text = re.sub(r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2", text)
        if text.endswith("%"):
            share = self.read(text[:-1].strip())
            return cell if isinstance(share, str) else float(f"{share / 100:.15g}")
        mark = self._mark
        if mark is None:
            marks = self._fitting(text)
            if _EITHER.fullmatch(text) and not (self._delimiter == "," and "." in text):
                raise SetupError(f"{cell} could have a decimal mark or a thousands mark; set --decimal to . or ,")
            mark = marks[0] if marks else "."
            if len(marks) == 1:
                self._mark = mark
        return float(text.translate(_PLAIN[mark])) if _PATTERNS[mark].fullmatch(text) else cell

"""The classes that a model has offered, each with a number that never changes."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Final

from qhat_core import limits
from qhat_core.errors import Reason, Rejected

_WHOLE: Final = re.compile("0|[1-9][0-9]{0,8}")


def _fold(name: str) -> str:
    """What is left of a name without the differences that spreadsheets and languages introduce."""
    text = unicodedata.normalize("NFKC", name).strip().casefold()
    with suppress(ValueError):
        if "." in text:
            return repr(float(text)).removesuffix(".0")
    return {"true": "1", "false": "0"}.get(text, text)


class Classes:
    """An append-only list of class names.

    >>> classes = Classes(["Cat", "1"])
    >>> [classes.find(label) for label in ("Cat", "cat", "1.0", "true", "dog")]
    [0, 0, 1, 1, None]
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: list[str] = []
        self.index: dict[str, int] = {}
        self.exact: dict[str | int, int] = {}  # the index, and each name that is a small whole number as one too
        self.truncations = 0  # after each, a number may be given to another class
        self._folded: dict[str, int | None] = {}  # None where several classes differ just in spelling
        self._displaced: dict[int, int | None] = {}  # what each of those found there
        self.extend(names)

    def truncate(self, count: int) -> None:
        """Keep only the first `count`. No stored output may use the others."""
        self.truncations += count < len(self.names)
        while len(self.names) > count:
            name = self.names.pop()
            number = self.index.pop(name)
            del self.exact[name]
            if _WHOLE.fullmatch(name):
                del self.exact[int(name)]
            if number in self._displaced:
                self._folded[_fold(name)] = self._displaced.pop(number)
            else:
                del self._folded[_fold(name)]

    def extend(self, names: Iterable[str]) -> None:
        new = [name for name in dict.fromkeys(names) if name not in self.index]
        if len(self.names) + len(new) > limits.CLASSES:
            raise Rejected(Reason.TOO_MANY_CLASSES, f"the model has more than the limit of {limits.CLASSES:,} classes")
        for name in new:
            folded = _fold(name)
            if folded in self._folded:
                self._displaced[len(self.names)] = self._folded[folded]
            self._folded[folded] = None if folded in self._folded else len(self.names)
            self.index[name] = self.exact[name] = len(self.names)
            if _WHOLE.fullmatch(name):
                self.exact[int(name)] = len(self.names)
            self.names.append(name)

    def spelling(self, name: str) -> str:
        """The name that a stored class has now."""
        number = self.find(name)
        return name if number is None else self.names[number]

    def find(self, label: str) -> int | None:
        """The class of exactly this name, or else the only class that differs from it just in spelling."""
        found = self.index.get(label)
        return self._folded.get(_fold(label)) if found is None else found

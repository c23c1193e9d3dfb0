"""JMESPath expressions by field."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError

from qhat.reading.decimals import decimal
from qhat.reading.decode import decode
from qhat.reading.steps import steps
from qhat.reading.times import HISTORY, AmbiguousDate, seconds
from qhat_core.errors import Reason, Rejected, SetupError
from qhat_core.events import Fields


class _Functions(functions.Functions):
    """Those that qhat adds to JMESPath's own. Each gives null for null."""

    def __init__(self, date_order: str | None) -> None:
        self._date_order = date_order

    @functions.signature({"types": []})
    def _func_from_json(self, text: Any) -> Any:
        return decode(text.encode()) if isinstance(text, str) else text

    @functions.signature({"types": ["string", "null"]})
    def _func_from_base64(self, text: str | None) -> str | None:
        return None if text is None else base64.b64decode(text, validate=True).decode()

    @functions.signature({"types": []}, {"types": []}, {"types": ["string"]})
    def _func_steps(self, start: Any, end: Any, step: str) -> int | None:
        if start is None or end is None:
            return None
        return steps(seconds(start, self._date_order, HISTORY), seconds(end, self._date_order, HISTORY), step)

    @functions.signature({"types": [], "variadic": True})
    def _func_decimal(self, *arguments: Any) -> Any:
        return decimal(*arguments)


def names_in(path: str) -> set[str]:
    """The names that an expression looks up. None if it is no expression."""

    def walk(node: Any) -> Iterator[str]:
        if isinstance(node, dict):
            yield from [node["value"]] if node["type"] == "field" else ()
            yield from (found for child in node["children"] for found in walk(child))

    try:
        return set(walk(jmespath.compile(path).parsed))
    except JMESPathError:
        return set()


def _chain(node: Any) -> list[str]:
    """The names of a path such as a.b.c, which needs no interpreter. Empty for any other."""
    steps = node["children"] if node["type"] == "subexpression" else [node]
    return [step["value"] for step in steps] if all(step["type"] == "field" for step in steps) else []


class Paths:
    def __init__(self, paths: Mapping[str, str], setting: str, date_order: str | None) -> None:
        self._options = jmespath.Options(custom_functions=_Functions(date_order))
        self.compiled = {}
        for field, path in paths.items():
            try:
                self.compiled[field] = jmespath.compile(path or "`null`")
            except JMESPathError:
                raise SetupError(f"{field} in {setting} is not a JMESPath expression: {path!r}") from None
        self._chains = {field: _chain(path.parsed) for field, path in self.compiled.items()}

    def find(self, field: str, context: Fields) -> Any:
        if chain := self._chains[field]:
            value: Any = context
            for name in chain:
                value = value.get(name) if isinstance(value, dict) else None
            return value
        try:
            return self.compiled[field].search(context, self._options)
        except AmbiguousDate:
            raise
        except (JMESPathError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise Rejected(Reason.BAD_FIELD, f"the path for {field} cannot be followed: {str(error)[:200]}") from None

    def bare(self) -> dict[str, str]:
        """The fields whose expression is just a name."""
        return {field: path.parsed["value"] for field, path in self.compiled.items() if path.parsed["type"] == "field"}

    def maps(self) -> dict[str, dict[str, str]]:
        """The fields whose expression is a map of names, such as {cat: a, dog: b}."""
        pairs = {
            field: path.parsed["children"]
            for field, path in self.compiled.items()
            if path.parsed["type"] == "multi_select_dict"
        }
        return {
            field: {each["value"]: each["children"][0]["value"] for each in given}
            for field, given in pairs.items()
            if all(each["children"][0]["type"] == "field" for each in given)
        }

    def names(self, fields: frozenset[str] | None = None) -> set[str]:
        """The names that the expressions look up."""
        chosen = (path for field, path in self.compiled.items() if fields is None or field in fields)
        return {name for path in chosen for name in names_in(path.expression)}

"""JMESPath expressions by field."""

from collections.abc import Iterator, Mapping
from typing import Any

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError

from qhat.reading.decimals import decimal
from qhat_core.errors import Reason, Rejected, SetupError
from qhat_core.events import Fields


class _Functions(functions.Functions):
    @functions.signature({"types": [], "variadic": True})
    def _func_decimal(self, *arguments: Any) -> Any:
        return decimal(*arguments)


_OPTIONS = jmespath.Options(custom_functions=_Functions())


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


class Paths:
    def __init__(self, paths: Mapping[str, str], setting: str) -> None:
        self.compiled = {}
        for field, path in paths.items():
            try:
                self.compiled[field] = jmespath.compile(path or "`null`")
            except JMESPathError:
                raise SetupError(f"{field} in {setting} is not a JMESPath expression: {path!r}") from None

    def find(self, field: str, context: Fields) -> Any:
        try:
            return self.compiled[field].search(context, _OPTIONS)
        except (JMESPathError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise Rejected(Reason.BAD_FIELD, f"the path for {field} cannot be followed: {str(error)[:200]}") from None

    def bare(self) -> dict[str, str]:
        """The fields whose expression is just a name."""
        return {field: path.parsed["value"] for field, path in self.compiled.items() if path.parsed["type"] == "field"}

    def names(self, fields: frozenset[str] | None = None) -> set[str]:
        """The names that the expressions look up."""
        chosen = (path for field, path in self.compiled.items() if fields is None or field in fields)
        return {name for path in chosen for name in names_in(path.expression)}

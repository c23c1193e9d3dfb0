"""Times, as people and programs write them."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

from dateutil import parser

from qhat_core.errors import Reason, Rejected, show

HISTORY = 1000  # the first year of times that only place a forecast, and are never read as a clock
_NUMBER = re.compile(r"\d+(\.\d+)?(e\+?\d+)?", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"\d{4}\D")
_DOTTED = re.compile(r"\d\d?\.\d\d?\.\d")  # which is day first wherever it is used


class AmbiguousDate(Rejected):
    """Its day and month could be swapped."""


def seconds(value: Any, order: str | None = None, first_year: int = 1970) -> float:
    """Since 1970. A time with no zone is UTC, and a number's unit is told by its size."""
    if isinstance(value, str):
        value = _parse(value.strip(), order, first_year)
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e20:
        raise Rejected(
            Reason.BAD_FIELD, f"a time must be a date, or seconds or milliseconds since 1970, not {show(value)}"
        )
    given: Any = value
    return float(given if given < 1e11 else given / (1e3 if given < 1e14 else 1e6 if given < 1e17 else 1e9))


def _parse(text: str, order: str | None, first_year: int) -> Any:
    number = _NUMBER.fullmatch(text)
    try:
        if len(text) == 8 or not number:
            found = datetime.fromisoformat(text)
            return found if found.year >= first_year else text
    except ValueError:
        pass
    if number:
        return float(text)
    orders = (
        [False]
        if _YEAR_FIRST.match(text)
        else [order == "dmy"]
        if order
        else [True]
        if _DOTTED.match(text)
        else [True, False]
    )
    with suppress(ValueError, ArithmeticError, Warning), warnings.catch_warnings(action="error"):  # of an unknown zone
        readings = {parser.parse(text[:64], dayfirst=day_first, default=datetime(1, 1, 1)) for day_first in orders}
        found = readings.pop()
        if not readings:
            return found if found.year >= first_year else text
        text, orders = f"{text} could be day first or month first; set --date-order to dmy or mdy", []
    if not orders:
        raise AmbiguousDate(Reason.BAD_FIELD, text)
    return text

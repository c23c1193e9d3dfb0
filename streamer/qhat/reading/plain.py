"""The typed values of Avro and Parquet as the plain data that JSON would give."""

from datetime import date
from decimal import Decimal
from typing import Any

from qhat.reading.decimals import decimal
from qhat_core.values import is_absent


def is_arrow(table: Any) -> bool:
    """By its type, as a frame of pandas has an attribute for each of its columns."""
    return hasattr(type(table), "column_names")


def headings_of(table: Any) -> list[Any]:
    """Of a data frame, or a table of pyarrow. Anything else has none."""
    return list(table.column_names if is_arrow(table) else getattr(table, "columns", ()))


def plain(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    if is_absent(value):
        return None
    if isinstance(value, dict) and value.keys() == {"scale", "value"} and isinstance(value["value"], bytes):
        return decimal(value)
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value.isoformat() if isinstance(value, date) else str(value)

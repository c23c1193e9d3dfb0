"""The decimals of Kafka Connect and Debezium: a whole number in big-endian bytes, to divide by 10 to a scale."""

import base64
from contextlib import suppress
from decimal import Decimal
from typing import Any

_DECIMAL, _VARIABLE = "org.apache.kafka.connect.data.Decimal", "io.debezium.data.VariableScaleDecimal"


def decimal(value: Any, scale: Any = None) -> int | float | None:
    """From bytes or their Base64, or from a map of `value` and `scale`. Raises `ValueError` or `TypeError`."""
    if isinstance(value, dict):
        value, scale = value.get("value"), value.get("scale")
    if value is None or isinstance(value, int | float):
        return value
    data = value if isinstance(value, bytes) else base64.b64decode(value, validate=True)
    if scale is None or not 0 < len(data) <= 100 or abs(int(scale)) > 1000:
        raise ValueError("a decimal needs its scale, and up to 100 bytes")
    whole = int.from_bytes(data, signed=True)
    return whole if not int(scale) else float(Decimal(whole).scaleb(-int(scale)))


def with_decimals(message: Any) -> Any:
    """A message that carries its schema beside its `payload` gets numbers for its decimals."""
    if type(message) is dict and len(message) == 2 and "schema" in message and "payload" in message:
        with suppress(AttributeError, KeyError, TypeError, ValueError):  # it is then refused where it is used
            return message | {"payload": _read(message["payload"], message["schema"])}
    return message


def _read(value: Any, schema: Any) -> Any:
    if value is None:
        return None
    if schema.get("name") in (_DECIMAL, _VARIABLE):
        with suppress(TypeError, ValueError):
            return decimal(value, schema.get("parameters", {}).get("scale"))
        return value
    if schema["type"] == "struct":
        return value | {each["field"]: _read(value.get(each["field"]), each) for each in schema["fields"]}
    return [_read(each, schema["items"]) for each in value] if schema["type"] == "array" else value

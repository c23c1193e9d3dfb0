"""Names and numbers, from whatever type a producer gave them."""

import base64
import math
import numbers
from contextlib import suppress
from decimal import Decimal
from typing import Any, Final
from uuid import UUID

import msgspec
import numpy as np

from qhat_core import limits
from qhat_core.errors import Reason, Rejected, show

_SURELY_SHORT: Final = limits.NAME_BYTES // 4  # characters
_BAD_ID: Final = Reason.BAD_ID  # an enum is slow to look a member up
_MOST: Final = 2**63  # above any whole number that can be stored


def as_array(value: Any) -> Any:
    """A tensor of PyTorch as an array, wherever it is and whatever its type. Anything else stays as it is."""
    return np.array(value.tolist()) if hasattr(value, "detach") else value


def _native(value: Any) -> Any:
    """The text or number that a UUID, a decimal or an array of one value stands for."""
    value = as_array(value)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.tolist() if value.ndim == 0 else value.ravel().tolist()[0]
    if isinstance(value, Decimal):
        whole = value.is_finite() and value.adjusted() < 100 and value == value.to_integral_value()
        return int(value) if whole else math.nan if value.is_nan() else float(value)
    return str(value) if isinstance(value, UUID) else value


def is_absent(value: Any) -> bool:
    """None, or one of the values that pandas has for it."""
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _is_surely_a_name(text: str) -> bool:
    return type(text) is str and 0 < len(text) <= _SURELY_SHORT and text.isascii()


def _size(text: str, what: str, reason: Reason) -> int:
    """In bytes of UTF-8."""
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise Rejected(reason, f"{what} is not UTF-8 text: {show(text)}") from None


def decoding_advice(value: Any) -> str:
    """For text that stands where numbers belong: the functions of a path that would read it, if any would."""
    if not isinstance(value, str):
        return ""
    if _is_numeric_json(value.encode(errors="replace")):
        return "; to read it from that text, map it as from_json(PATH)"
    ways = []
    with suppress(ValueError):
        data = base64.b64decode(value, validate=True)
        if is_text := _is_numeric_json(data):
            ways.append(f"if that is {show(data.decode())} in Base64, map it as from_json(from_base64(PATH))")
        if value.endswith("=") and len(data) <= (2 if is_text else 22):  # two bytes are often digits by chance
            ways.append("if that is a decimal of Kafka Connect, map it as decimal(PATH, `SCALE`)")
    return "".join([f"; {way}" for way in ways])


def _is_numeric_json(data: bytes) -> bool:
    try:
        return type(msgspec.json.decode(data)) in (int, float, list, dict)
    except (ValueError, RecursionError):
        return False


def name(value: Any, what: str, reason: Reason) -> str:
    """The one spelling of an id or name, so that producers in different languages agree.

    >>> [name(value, "id", Reason.BAD_ID) for value in (7, 7.0, "7", True)]
    ['7', '7', '7', 'true']
    """
    if isinstance(value, str) and _is_surely_a_name(value):
        return value
    if isinstance(value, int) and type(value) is int and abs(value) < _MOST:
        return str(value)
    value = _native(value)
    if isinstance(value, str):
        text = str.__str__(str(value))  # of no subclass
    elif isinstance(value, bool | np.bool_):
        text = "true" if value else "false"
    elif isinstance(value, numbers.Integral):
        text = str(value)
    elif isinstance(value, numbers.Real):
        real = number(value, what, reason)
        text = str(int(real)) if real.is_integer() else repr(real)
    else:
        raise Rejected(reason, f"{what} must be text or a number, not {show(value)}")
    if not text:
        raise Rejected(reason, f"{what} is empty")
    if _size(text, what, reason) > limits.NAME_BYTES:
        raise Rejected(reason, f"{what} is longer than the limit of {limits.NAME_BYTES} bytes")
    return text


def optional(event: dict[str, Any], field: str) -> str | None:
    value = event.get(field)
    if value is None or (not isinstance(value, str) and is_absent(value)):
        return None
    return name(value, field, Reason.BAD_FIELD)


def identifier(value: object) -> str:
    return name(value, "id", _BAD_ID)


def number(value: Any, what: str, reason: Reason = Reason.BAD_OUTPUT) -> float:
    """A finite float. Text, booleans and null are refused, never converted."""
    if type(value) is not float:
        value = _native(value)
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise Rejected(reason, f"{what} must be a number, not {show(value)}{decoding_advice(value)}")
        value = math.inf if isinstance(value, int) and value.bit_length() > 1000 else float(value)
    real: float = value
    if not abs(real) <= limits.MAGNITUDE:
        raise Rejected(reason, f"{what} must be a finite number within ±{limits.MAGNITUDE:g}, not {show(real)}")
    return real


def check_label(value: Any) -> Any:
    """A label as plain data that can be stored. Whether it suits a model is for that model's score to say."""
    if isinstance(value, str) and _is_surely_a_name(value):
        return value
    if type(value) is int and abs(value) < _MOST:
        return value
    if type(value) is float and abs(value) <= limits.MAGNITUDE:
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | set):
        value = [_scalar(each) for each in value]
    elif isinstance(value, dict):
        value = {str(key): _scalar(each) for key, each in value.items()}
    else:
        value = _scalar(value)
    if value == "":
        raise Rejected(Reason.BAD_LABEL, "label is empty")
    if len(msgspec.msgpack.encode(value)) > limits.LABEL_BYTES:
        raise Rejected(Reason.TOO_LARGE, "label is larger than the limit of 64 KiB")
    return value


def _scalar(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else _native(value)
    if isinstance(value, str):
        _size(value, "label", Reason.BAD_LABEL)
    if isinstance(value, str) or (isinstance(value, int) and abs(value) < _MOST):
        return value
    if isinstance(value, numbers.Real):
        return number(value, "label", Reason.BAD_LABEL)
    raise Rejected(Reason.BAD_LABEL, f"label must be text, a number, or a list or map of those, not {show(value)}")

"""Names and numbers, from whatever type a producer gave them."""

import numbers
from typing import Any

import numpy as np

from qhat_core import limits
from qhat_core.errors import Reason, Rejected, show


def name(value: object, what: str, reason: Reason) -> str:
    """The one spelling of an id or name, so that producers in different languages agree.

    >>> [name(value, "id", Reason.BAD_ID) for value in (7, 7.0, "7", True)]
    ['7', '7', '7', 'true']
    """
    if type(value) is str and 0 < len(value) <= limits.NAME_BYTES // 4:
        return value
    if isinstance(value, str):
        text = str(value)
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
    if len(text.encode()) > limits.NAME_BYTES:
        raise Rejected(reason, f"{what} is longer than the limit of {limits.NAME_BYTES} bytes")
    return text


def number(value: Any, what: str, reason: Reason = Reason.BAD_OUTPUT) -> float:
    """A finite float. Text, booleans and null are refused, never converted."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise Rejected(reason, f"{what} must be a number, not {show(value)}")
    if not abs(value) <= limits.MAGNITUDE:  # type: ignore[operator]
        raise Rejected(reason, f"{what} must be a finite number within ±{limits.MAGNITUDE:g}, not {show(value)}")
    return float(value)


def check_label(value: Any) -> Any:
    """A label as plain data that can be stored. Whether it suits a model is for that model's score to say."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return name(value, "label", Reason.BAD_LABEL)
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    if isinstance(value, numbers.Real):
        return number(value, "label", Reason.BAD_LABEL)
    raise Rejected(Reason.BAD_LABEL, f"label must be a class name or a number, not {show(value)}")

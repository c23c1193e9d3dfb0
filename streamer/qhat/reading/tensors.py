"""A model server's tensors, as one output for each row."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from qhat_core import limits
from qhat_core.errors import Reason, Rejected, show

Row = dict[str, Any]
_LIKELY = ("predict_proba", "probabilities", "probs", "scores", "logits")  # tensor names, in order of preference
_WHOLE = 1e-4  # how near to 1 some numbers must add up, to be taken for one row of probabilities


class Expected(NamedTuple):
    """What the settings say of a model's output."""

    classes: Sequence[str]
    mapped: frozenset[str]  # the output fields that have a path


def refuse(what: str, value: Any) -> Rejected:
    return Rejected(Reason.MALFORMED, f"{what}, not {show(value)}")


def slices(data: Any, shape: Any) -> list[Any]:
    """A tensor's rows. Its data may be nested, or flat in row-major order."""
    if (
        not isinstance(data, list)
        or not isinstance(shape, list)
        or not all(type(n) is int and n > 0 for n in shape[:8])
    ):
        raise refuse("a tensor needs a list of data and a shape of positive whole numbers", shape)
    while data and all(isinstance(each, list) for each in data):
        data = [value for each in data for value in each]
    if len(shape) > 8 or math.prod(shape) != len(data):
        raise refuse(f"a tensor of shape {show(shape)} needs as many values", len(data))
    width = math.prod(shape[1:])
    return data if len(shape) == 1 else [data[low : low + width] for low in range(0, len(data), width)]


def _single(output: Any) -> Any:
    return output[0] if isinstance(output, list) and len(output) == 1 and not isinstance(output[0], dict) else output


def _is_distribution(values: Sequence[Any]) -> bool:
    numbers = all(type(each) in (int, float) and 0 <= each <= 1 for each in values)
    return numbers and len(values) > 1 and abs(sum(values) - 1) < _WHOLE


def with_batch(outputs: list[Any], expected: Expected, by_class: bool, logits: bool = False) -> list[Any]:
    """A flat list is a value for each row, unless it is a classifier's one row with no batch dimension around it.

    `by_class` says that the response itself calls the values probabilities, or names their classes.
    """
    if any(isinstance(each, list | dict) for each in outputs) or expected.mapped & {"prediction", "probability"}:
        return outputs
    fits = len(outputs) == len(expected.classes) if expected.classes else by_class or bool(expected.mapped)
    return [outputs] if fits and (logits or _is_distribution(outputs)) else outputs


def rows(outputs: Sequence[Any], expected: Expected, field: str = "probs", real: bool = False) -> list[Row]:
    """A row of one value is a prediction, but of two classes a probability. Whole numbers are not, unless `real`."""
    outputs = [_single(each) for each in outputs[: limits.ROWS + 1]]
    binary = len(expected.classes) == 2 and field == "probs" and (real or any(type(each) is float for each in outputs))
    single = "probability" if binary else "prediction"
    return [{"output": each, field if isinstance(each, list | dict) else single: each} for each in outputs]


def open_inference(body: dict[str, Any], expected: Expected) -> list[Row]:
    """The rows of a response in the Open Inference Protocol."""
    tensors = body["outputs"]
    if not isinstance(tensors, list) or not all(
        isinstance(each, dict) and isinstance(each.get("name"), str) for each in tensors
    ):
        raise refuse("outputs must be a list of named tensors", tensors)
    tensors = [each for each in tensors[:1000] if each.get("data") != []]
    floats = [each["name"] for each in tensors if str(each.get("datatype")).startswith(("FP", "BF"))]
    if not floats:
        raise refuse(
            "a response needs a floating-point tensor of probabilities or values", [each["name"] for each in tensors]
        )
    main = next((name for name in _LIKELY if name in floats), floats[0])
    sliced = {each["name"]: slices(each.get("data"), each.get("shape")) for each in tensors}
    outputs = with_batch(sliced[main], expected, main in _LIKELY, main == "logits")
    if len(outputs) < len(sliced[main]):
        sliced = {name: [each] if len(each) > 1 else each for name, each in sliced.items()}
    alike = {name: [*map(_single, each)] for name, each in sliced.items() if len(each) == len(outputs)}
    if main not in _LIKELY and not expected.mapped:
        outputs = _tensor_per_class({name: alike[name] for name in floats if name in alike}, expected) or outputs
    found = rows(outputs, expected, "logits" if main == "logits" else "probs", real=True)
    for index, row in enumerate(found):
        row["outputs"] = {name: each[index] for name, each in alike.items()}
        row["model_version"] = body.get("model_version") or None
    return found


def _tensor_per_class(tensors: dict[str, list[Any]], expected: Expected) -> list[Any] | None:
    """Their rows, if the tensors are named after the classes, or are as many and add up to 1."""
    classes = expected.classes
    if len(classes) > 1 and all(name in tensors for name in classes):
        return [list(row) for row in zip(*(tensors[name] for name in classes), strict=True)]
    found = [list(row) for row in zip(*tensors.values(), strict=True)]
    if len(classes) not in (0, len(tensors)) or not all(map(_is_distribution, found)):
        return None
    return found if classes else [dict(zip(tensors, row, strict=True)) for row in found]

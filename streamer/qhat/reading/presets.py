"""The logged responses of model servers, as rows of qhat's fields.

Each row also has `output`, its slice of the main tensor, and for the Open Inference Protocol `outputs`, its slice of
every tensor by name, for `prediction_fields` to use.
"""

import base64
import math
from collections.abc import Callable, Mapping
from typing import Any

from qhat.decode import decode
from qhat_core import limits
from qhat_core.errors import Reason, Rejected, show

Rows = list[dict[str, Any]]
_LIKELY = ("predict_proba", "probabilities", "probs", "scores", "logits")  # tensor names, in order of preference


def _refuse(what: str, value: Any) -> Rejected:
    return Rejected(Reason.MALFORMED, f"{what}, not {show(value)}")


def _slices(data: Any, shape: Any) -> list[Any]:
    """A tensor's rows. Its data may be nested, or flat in row-major order."""
    if (
        not isinstance(data, list)
        or not isinstance(shape, list)
        or not all(type(n) is int and n > 0 for n in shape[:8])
    ):
        raise _refuse("a tensor needs a list of data and a shape of positive whole numbers", shape)
    while data and all(isinstance(each, list) for each in data):
        data = [value for each in data for value in each]
    if len(shape) > 8 or math.prod(shape) != len(data):
        raise _refuse(f"a tensor of shape {show(shape)} needs as many values", len(data))
    width = math.prod(shape[1:])
    return [data[low : low + width] for low in range(0, len(data), width)]


def _row(output: Any, field: str = "probs") -> dict[str, Any]:
    if isinstance(output, list) and len(output) == 1 and not isinstance(output[0], dict):
        output = output[0]
    return {"output": output, field if isinstance(output, list | dict) else "prediction": output}


def _open_inference(body: dict[str, Any]) -> Rows:
    tensors = body["outputs"]
    if not isinstance(tensors, list) or not all(
        isinstance(each, dict) and isinstance(each.get("name"), str) for each in tensors
    ):
        raise _refuse("outputs must be a list of named tensors", tensors)
    floats = [each["name"] for each in tensors if str(each.get("datatype")).startswith(("FP", "BF"))]
    if not floats:
        raise _refuse(
            "a response needs a floating-point tensor of probabilities or values", [each["name"] for each in tensors]
        )
    main = next((name for name in _LIKELY if name in floats), floats[0])
    sliced = {
        each["name"]: _slices(each.get("data"), each.get("shape"))
        for each in tensors[:16] + [t for t in tensors if t["name"] == main][:1]
    }
    alike = {name: rows for name, rows in sliced.items() if len(rows) == len(sliced[main])}
    return [
        {
            **_row(output, "logits" if main == "logits" else "probs"),
            "outputs": {name: _row(rows[index])["output"] for name, rows in alike.items()},
            "model_version": body.get("model_version") or None,
        }
        for index, output in enumerate(sliced[main][: limits.ROWS + 1])
    ]


def _seldon_message(data: dict[str, Any]) -> Rows:
    tensor, names = data.get("tensor"), data.get("names")
    outputs = _slices(tensor.get("values"), tensor.get("shape")) if isinstance(tensor, dict) else data.get("ndarray")
    if not isinstance(outputs, list):
        raise _refuse("Seldon's data must hold an ndarray or a tensor", list(data))
    # A model that names no classes gets t:0, t:1 and so on.
    named = (
        isinstance(names, list) and len(names) > 1 and all(isinstance(n, str) and not n.startswith("t:") for n in names)
    )
    if named and isinstance(names, list):
        outputs = [
            dict(zip(names, each, strict=True)) if isinstance(each, list) and len(each) == len(names) else each
            for each in outputs
        ]
    return [_row(output) for output in outputs[: limits.ROWS + 1]]


def _rows(body: Any, id: Any, model: Any, version: Any = None) -> Rows:
    """With several rows, the id of each is the request's, a colon and its index."""
    if isinstance(body, dict) and "outputs" in body:
        rows = _open_inference(body)
    elif isinstance(body, dict) and isinstance(body.get("predictions"), list):
        rows = [_row(output) for output in body["predictions"][: limits.ROWS + 1]]
    elif isinstance(body, dict) and isinstance(body.get("data"), dict):
        rows = _seldon_message(body["data"])
    else:
        raise _refuse(
            "a response must hold outputs, predictions or data", list(body) if isinstance(body, dict) else body
        )
    if not rows:
        raise _refuse("a response must hold a row", rows)
    for index, row in enumerate(rows):
        row["id"] = id if len(rows) == 1 or id is None else f"{id}:{index}"
        row["model"], row["model_version"] = (
            model or None,
            row.get("model_version") or (None if version == "default" else version or None),
        )
    return rows


def _cloud_event(value: Any, headers: Mapping[str, Any]) -> tuple[Mapping[str, Any], Any]:
    """The attributes and the data, from the structured content mode or the binary one."""
    if not (isinstance(value, dict) and "specversion" in value):
        return {key.removeprefix("ce_").removeprefix("ce-"): each for key, each in headers.items()}, value
    if "data_base64" not in value:
        return value, value.get("data")
    try:
        data = base64.b64decode(value["data_base64"])
    except (TypeError, ValueError):
        raise _refuse("data_base64 must be Base64", value["data_base64"]) from None
    return value, decode(data)


def _is_response(attributes: Mapping[str, Any], prefix: str) -> bool:
    kind = attributes.get("type")
    if not isinstance(kind, str):
        raise Rejected(Reason.MALFORMED, "the message is not a CloudEvent: it has no type, in its headers or its body")
    return kind == f"{prefix}.serving.inference.response"


def kserve(value: Any, headers: Mapping[str, Any]) -> Rows:
    attributes, body = _cloud_event(value, headers)
    if not _is_response(attributes, "org.kubeflow") or attributes.get("component") == "explainer":
        return []
    return _rows(body, attributes.get("id"), attributes.get("inferenceservicename"), attributes.get("endpoint"))


def seldon(value: Any, headers: Mapping[str, Any]) -> Rows:
    attributes, body = _cloud_event(value, headers)
    if not _is_response(attributes, "io.seldon"):
        return []
    model = ".".join(str(attributes[key]) for key in ("inferenceservicename", "modelid") if attributes.get(key))
    return _rows(body, attributes.get("requestid"), model, attributes.get("endpoint"))


def oip(value: Any, headers: Mapping[str, Any]) -> Rows:
    if not isinstance(value, dict):
        raise _refuse("a response is a JSON object", value)
    return [] if "inputs" in value else _rows(value, value.get("id"), value.get("model_name"))


PRESETS: dict[str, Callable[[Any, Mapping[str, Any]], Rows]] = {"kserve": kserve, "seldon": seldon, "oip": oip}

"""The logged responses of model servers, as rows of qhat's fields.

Each row also has `output`, its slice of the main tensor, and `response_id`, the id in the body. For the Open Inference
Protocol it has `outputs`, its slice of every tensor by name. These are for `prediction_fields` to use.
"""

import base64
import re
from collections.abc import Callable, Mapping
from typing import Any

from qhat.reading import tensors
from qhat.reading.decode import decode
from qhat.reading.tensors import Expected, Row, refuse
from qhat_core.errors import Reason, Rejected

Expect = Callable[[Any], Expected]  # by the name of a model
_OUTPUTS = re.compile(r"\.(?:model|pipeline)\.(.+)\.outputs$")


def _seldon_message(data: dict[str, Any], expected: Expected) -> list[Row]:
    tensor, given = data.get("tensor"), data.get("names")
    outputs = (
        tensors.slices(tensor.get("values"), tensor.get("shape")) if isinstance(tensor, dict) else data.get("ndarray")
    )
    if not isinstance(outputs, list):
        raise refuse("Seldon's data must hold an ndarray or a tensor", list(data))
    names = given if isinstance(given, list) and len(given) > 1 else []
    outputs = tensors.with_batch(outputs, expected, len(names) == len(outputs))
    # A model that names no classes gets t:0, t:1 and so on.
    if names and all(isinstance(name, str) and not name.startswith("t:") for name in names):
        outputs = [
            dict(zip(names, each, strict=True)) if isinstance(each, list) and len(each) == len(names) else each
            for each in outputs
        ]
    return tensors.rows(outputs, expected)


def _rows(body: Any, expect: Expect, id: Any, model: Any, version: Any = None) -> list[Row]:
    """With several rows, the id of each is the request's, a colon and its index."""
    expected = expect(model or None)
    if isinstance(body, dict) and "outputs" in body:
        rows = tensors.open_inference(body, expected)
    elif isinstance(body, dict) and isinstance(body.get("predictions"), list):
        rows = tensors.rows(body["predictions"], expected)
    elif isinstance(body, dict) and isinstance(body.get("data"), dict):
        rows = _seldon_message(body["data"], expected)
    else:
        raise refuse(
            "a response must hold outputs, predictions or data", list(body) if isinstance(body, dict) else body
        )
    if not rows:
        raise refuse("a response must hold a row", rows)
    for index, row in enumerate(rows):
        for field, whole in (("id", id), ("response_id", body.get("id"))):
            row[field] = whole if len(rows) == 1 or whole is None else f"{whole}:{index}"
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
        raise refuse("data_base64 must be Base64", value["data_base64"]) from None
    return value, decode(data)


def _is_response(attributes: Mapping[str, Any], prefix: str) -> bool:
    kind = attributes.get("type")
    if not isinstance(kind, str):
        raise Rejected(Reason.MALFORMED, "the message is not a CloudEvent: it has no type, in its headers or its body")
    return kind == f"{prefix}.serving.inference.response"


def kserve(value: Any, about: Mapping[str, Any], expect: Expect) -> list[Row]:
    attributes, body = _cloud_event(value, about.get("_headers", {}))
    if not _is_response(attributes, "org.kubeflow") or attributes.get("component") == "explainer":
        return []
    return _rows(body, expect, attributes.get("id"), attributes.get("inferenceservicename"), attributes.get("endpoint"))


def seldon(value: Any, about: Mapping[str, Any], expect: Expect) -> list[Row]:
    """Core 2 writes bare responses to a topic for each model, in which a model's name ends in its generation."""
    if isinstance(value, dict) and (topic := _OUTPUTS.search(about.get("_topic", ""))):
        id = about["_headers"].get("x-request-id") or about["_key"] or value.get("id")
        generation = re.fullmatch(re.escape(topic[1]) + r"_(\d+)", str(value.get("model_name")))
        return _rows(value | {"model_version": None}, expect, id, topic[1], generation and generation[1])
    attributes, body = _cloud_event(value, about.get("_headers", {}))
    if not _is_response(attributes, "io.seldon"):
        return []
    model = ".".join(str(attributes[key]) for key in ("inferenceservicename", "modelid") if attributes.get(key))
    return _rows(body, expect, attributes.get("requestid"), model, attributes.get("endpoint"))


def oip(value: Any, about: Mapping[str, Any], expect: Expect) -> list[Row]:
    if not isinstance(value, dict):
        raise refuse("a response is a JSON object", value)
    return [] if "inputs" in value else _rows(value, expect, value.get("id"), value.get("model_name"))


PRESETS: dict[str, Callable[[Any, Mapping[str, Any], Expect], list[Row]]] = {
    "kserve": kserve,
    "seldon": seldon,
    "oip": oip,
}

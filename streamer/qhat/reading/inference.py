"""A response of the Open Inference Protocol in Protobuf, as Seldon Core 2 writes them, in the shape of its JSON."""

from functools import cache
from importlib.resources import files
from typing import Any

from google.protobuf.message import DecodeError

from qhat.reading import protobuf
from qhat.reading.tensor_contents import tensor_data
from qhat_core.errors import Reason, Rejected


@cache
def _response() -> Any:
    pool, _ = protobuf.schema(files("qhat.reading").joinpath("inference.proto").read_text(), {})
    return protobuf.message_class(pool, "Response")


def response(data: bytes) -> dict[str, Any]:
    try:
        message = _response().FromString(data)
        outputs = [
            {"name": tensor.name, "datatype": tensor.datatype, "shape": [*tensor.shape], "data": values}
            for tensor, values in zip(message.outputs, tensor_data(message), strict=True)
        ]
    except (DecodeError, TypeError, ValueError, SyntaxError):
        outputs = []
    if not outputs:
        raise Rejected(Reason.MALFORMED, "neither JSON nor a response of the Open Inference Protocol in Protobuf")
    about = {key: getattr(message, key) or None for key in ("id", "model_name", "model_version")}
    return about | {"outputs": outputs}

"""A response of the Open Inference Protocol in Protobuf, as Seldon Core 2 writes them, in the shape of its JSON."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from qhat.reading import protobuf
from qhat.reading.plain import plain
from qhat_core.errors import Reason, Rejected


@cache
def _response() -> Any:
    pool, _ = protobuf.schema(files("qhat.reading").joinpath("inference.proto").read_text(), {})
    return protobuf.message_class(pool, "Response")


def _raw(data: bytes, datatype: str) -> list[Any]:
    """Little-endian, and each text after its length."""
    if datatype == "BF16":
        return list((np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4").tolist())
    if datatype != "BYTES":
        return list(np.frombuffer(data, np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")).tolist())
    texts, at = [], 0
    while at < len(data):
        start, at = at + 4, at + 4 + int.from_bytes(data[at : at + 4], "little")
        texts.append(plain(data[start:at]))
    return texts


def response(data: bytes) -> dict[str, Any]:
    try:
        message, outputs = _response().FromString(data), []
        for index, tensor in enumerate(message.outputs):
            values = [plain(each) for _, given in tensor.contents.ListFields() for each in given]
            values = values or (_raw(message.raw[index], tensor.datatype) if index < len(message.raw) else [])
            outputs.append({"name": tensor.name, "datatype": tensor.datatype, "shape": [*tensor.shape], "data": values})
    except (DecodeError, TypeError, ValueError, SyntaxError):
        outputs = []
    if not outputs:
        raise Rejected(Reason.MALFORMED, "neither JSON nor a response of the Open Inference Protocol in Protobuf")
    about = {key: getattr(message, key) or None for key in ("id", "model_name", "model_version")}
    return about | {"outputs": outputs}

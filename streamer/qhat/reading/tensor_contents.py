"""The values of the tensors in a Protobuf response of the Open Inference Protocol."""

from typing import Any

import numpy as np

from qhat.reading.plain import plain


def is_response(message: Any) -> bool:
    """By its fields, as each server has a package of its own for the protocol."""
    outputs = message.DESCRIPTOR.fields_by_name.get("outputs")
    tensor = outputs.message_type if outputs and outputs.is_repeated else None
    return bool(tensor) and {"datatype", "shape", "contents"} <= set(tensor.fields_by_name)  # type: ignore[union-attr]


def tensor_data(response: Any) -> list[list[Any]]:
    """For each of its outputs, from `contents` or else from `raw_output_contents`."""
    raw = getattr(response, "raw_output_contents", ())
    found = []
    for index, tensor in enumerate(response.outputs):
        values = [plain(each) for _, given in tensor.contents.ListFields() for each in given]
        found.append(values or (_unpacked(raw[index], tensor.datatype) if index < len(raw) else []))
    return found


def _unpacked(data: bytes, datatype: str) -> list[Any]:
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

"""Avro payloads as plain data."""

import io
import json
from collections.abc import Callable, Mapping
from typing import Any

import fastavro

from qhat.reading.plain import plain


def reader(text: str, references: Mapping[str, str]) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    for reference in references.values():
        fastavro.parse_schema(json.loads(reference), named)
    # Only a record keeps the types that it refers to, and a record of one field is written just as that field is.
    wrapped = {"type": "record", "name": "_qhat_message", "fields": [{"name": "value", "type": json.loads(text)}]}
    schema = fastavro.parse_schema(wrapped, named)
    _takes_bytes(schema, named, ())
    return lambda payload: plain(fastavro.schemaless_reader(io.BytesIO(payload), schema))["value"]


def _takes_bytes(schema: Any, named: Mapping[str, Any], inside: tuple[str, ...]) -> bool:
    """Whether a value takes any room. Refuses the schemas under which a small message can be endlessly large."""
    if isinstance(schema, str):
        return _takes_bytes(named[schema], named, inside) if schema in named else schema != "null"
    if isinstance(schema, list):
        for branch in schema:
            _takes_bytes(branch, named, inside)
        return True
    kind = schema["type"]
    if kind == "record":
        if schema["name"] in inside:
            raise ValueError("qhat does not read recursive Avro schemas")
        return sum(_takes_bytes(field["type"], named, (*inside, schema["name"])) for field in schema["fields"]) > 0
    if kind == "array" and not _takes_bytes(schema["items"], named, inside):
        raise ValueError("qhat does not read Avro arrays whose items take no bytes")
    if kind == "map":
        _takes_bytes(schema["values"], named, inside)
    return bool(schema["size"]) if kind == "fixed" else kind != "null"

"""Protobuf payloads as plain data, with no generated classes."""

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 (puts the well-known types into the default pool)
import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from qhat.reading.plain import plain
from qhat.reading.unset import Sparse


def reader(text: str, references: Mapping[str, str]) -> Callable[[bytes], Any]:
    """Each text is a file descriptor in Base64, as the registry gives it with `format=serialized`."""
    pool, added = descriptor_pool.DescriptorPool(), set()

    def add(name: str, serialized: bytes) -> Any:
        file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
        file.name = name
        added.add(name)
        for needed in file.dependency:
            if needed not in added:
                built_in = needed not in references
                add(
                    needed,
                    descriptor_pool.Default().FindFileByName(needed).serialized_pb
                    if built_in
                    else base64.b64decode(references[needed]),
                )
        pool.Add(file)
        return file

    file = add("message.proto", base64.b64decode(text))

    def read(payload: bytes) -> Any:
        # A path of indexes names the message within the file. They are zigzag varints, as Avro's longs are.
        data = io.BytesIO(payload)
        count: Any = fastavro.schemaless_reader(data, "long")
        names, messages = [file.package] if file.package else [], file.message_type
        for index in [fastavro.schemaless_reader(data, "long") for _ in range(min(count, 100))] or [0]:
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return _fields(
            message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(names))).FromString(data.read())
        )

    return read


def _fields(message: Any) -> Any:
    """Unlike Protobuf's own JSON, this keeps 64-bit numbers as numbers, and fields that are at their default."""
    if message.DESCRIPTOR.full_name.startswith("google.protobuf."):
        return (
            _value(message.DESCRIPTOR.fields[0], message.value)
            if hasattr(message, "value")
            else json_format.MessageToDict(message)
        )
    found, sent = Sparse(), {field.name for field, _ in message.ListFields()}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            found[field.name] = {str(key): _value(field.message_type.fields[1], value[key]) for key in value}
        elif field.is_repeated:
            if value:
                found[field.name] = [_value(field, each) for each in value]
        elif not field.has_presence or message.HasField(field.name):
            found[field.name] = _value(field, value)
    found.unset = frozenset(found.keys() - sent)
    return found


def _value(field: Any, value: Any) -> Any:
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return _fields(value) if field.message_type else plain(value)

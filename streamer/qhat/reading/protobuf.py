"""Protobuf payloads as plain data, with no generated classes."""

import base64
import io
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 (puts the well-known types into the default pool)
import fastavro
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.types import decimal_pb2
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc

from qhat.reading.plain import plain
from qhat.reading.tensor_contents import is_response, tensor_data
from qhat.reading.unset import Sparse
from qhat_core.errors import show

_MAIN = "qhat-message.proto"
_CONFLUENT: tuple[Any, ...] = meta_pb2, decimal_pb2  # which a schema may import with no reference


def _compiled(text: str, references: Mapping[str, str]) -> dict[str, bytes]:
    """The descriptors of a schema's source and all that it imports, by protoc."""
    with TemporaryDirectory() as name:
        folder, built_in = Path(name).resolve(), files("grpc_tools") / "_proto"
        for path, source in {**references, _MAIN: text}.items():
            if not (target := (folder / path).resolve()).is_relative_to(folder):
                raise ValueError(f"it imports {show(path)}, which is no plain name")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(source, "utf-8")
        known = descriptor_pb2.FileDescriptorSet()
        for module in _CONFLUENT:
            module.DESCRIPTOR.CopyToProto(known.file.add())
        (folder / "known").write_bytes(known.SerializeToString())
        paths = f"-I{folder}", f"-I{built_in}", f"--descriptor_set_in={folder / 'known'}", f"-o{folder / 'out'}"
        if protoc.main(["protoc", *paths, "--include_imports", _MAIN]):
            raise ValueError("protoc cannot compile it, and has logged why")
        found = descriptor_pb2.FileDescriptorSet.FromString((folder / "out").read_bytes())
    return {file.name: file.SerializeToString() for file in found.file}


def schema(text: str, references: Mapping[str, str]) -> tuple[Any, Any]:
    """A pool of types, and its main file. Confluent's registry gives descriptors in Base64, and others give source."""
    pool, added = descriptor_pool.DescriptorPool(), set()
    if "{" in text:
        given = _compiled(text, references)
    else:
        given = {name: base64.b64decode(each) for name, each in {**references, _MAIN: text}.items()}

    def add(name: str) -> Any:
        serialized = given.get(name) or descriptor_pool.Default().FindFileByName(name).serialized_pb
        file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
        file.name = name
        added.add(name)
        for needed in file.dependency:
            if needed not in added:
                add(needed)
        pool.Add(file)
        return file

    return pool, add(_MAIN)


def message_class(pool: Any, name: str) -> Any:
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def reader(text: str, references: Mapping[str, str]) -> Callable[[bytes], Any]:
    pool, file = schema(text, references)

    def read(payload: bytes) -> Any:
        # A path of indexes names the message within the file. They are zigzag varints, as Avro's longs are.
        data = io.BytesIO(payload)
        count: Any = fastavro.schemaless_reader(data, "long")
        names, messages = [file.package] if file.package else [], file.message_type
        for index in [fastavro.schemaless_reader(data, "long") for _ in range(min(count, 100))] or [0]:
            names.append(messages[index].name)
            messages = messages[index].nested_type
        message = message_class(pool, ".".join(names)).FromString(data.read())
        fields = _fields(message)
        if is_response(message):  # the presets read a tensor's values from `data`, where its JSON has them
            for tensor, values in zip(fields.get("outputs", ()), tensor_data(message), strict=True):
                tensor["data"] = values
        return fields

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

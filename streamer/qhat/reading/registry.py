"""Avro, Protobuf and JSON Schema messages in the wire format of Confluent's Schema Registry."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from qhat.reading import avro, protobuf
from qhat.reading.decode import decode
from qhat.settings.options import RegistryOptions
from qhat.settings.secrets import secret
from qhat_core.errors import Reason, Rejected, SetupError

Reader = Callable[[bytes], Any]
_NO_SUCH_SCHEMA = 40403
_BINARY = "serialized"  # the form of a Protobuf schema that needs no compiler. Asked of others, registries can fail.
_DOUBT = 10.0  # seconds for which an id that the registry does not know is not asked for again

for _name in ("httpx", "httpx2"):
    logging.getLogger(_name).setLevel(logging.ERROR)


class RegistryDown(Exception):
    """The registry gave no verdict, so nothing can be said of the message."""


class Registry:
    def __init__(self, options: RegistryOptions) -> None:
        config: dict[str, Any] = {"url": options.registry_url, "timeout": 4, "max.retries": 0}
        if options.registry_username:
            password = secret(options.registry_password, options.registry_password_file)
            config["basic.auth.user.info"] = f"{options.registry_username}:{password}"
        if options.registry_ca_file:
            config["ssl.ca.location"] = options.registry_ca_file
        try:
            # A client remembers a schema by its id alone, so each form of schema needs its own.
            self._clients = {form: SchemaRegistryClient(config) for form in (None, _BINARY)}
        except OSError as error:
            raise SetupError(f"cannot use {options.registry_ca_file} as registry_ca_file: {error.strerror}") from None
        self._readers: dict[int, Reader] = {}
        self._refused: dict[int, tuple[float, str]] = {}

    def decode(self, data: bytes) -> Any:
        """A zero byte, the schema's id, and the payload. Raises `Rejected` or `RegistryDown`."""
        id = int.from_bytes(data[1:5])
        reader = self._readers.get(id) or self._reader(id)
        try:
            return reader(data[5:])
        except Rejected:
            raise
        except Exception as error:  # each library has many kinds
            raise Rejected(
                Reason.MALFORMED, f"the message does not fit its schema, {id}: {type(error).__name__}"
            ) from None

    def _reader(self, id: int) -> Reader:
        when, words = self._refused.get(id, (-_DOUBT, ""))
        if time.monotonic() - when >= _DOUBT:
            try:
                self._readers[id] = self._build(id)
                return self._readers[id]
            except Rejected as error:
                words = f"schema {id} cannot be used: {error}"
                self._refused = {**dict(list(self._refused.items())[-100:]), id: (time.monotonic(), words)}
        raise Rejected(Reason.MALFORMED, words)

    def _build(self, id: int) -> Reader:
        schema, form = self._ask(lambda: self._clients[None].get_schema(id)), None
        if schema.schema_type == "JSON":
            return decode
        if schema.schema_type == "PROTOBUF":
            schema, form = self._ask(lambda: self._clients[_BINARY].get_schema(id, fmt=_BINARY)), _BINARY
        references = self._references(schema, form, {})
        try:
            return (protobuf if schema.schema_type == "PROTOBUF" else avro).reader(schema.schema_str or "", references)  # type: ignore[no-any-return]
        except Exception as error:
            raise Rejected(Reason.MALFORMED, str(error)[:200]) from None

    def _references(self, schema: Schema, form: str | None, found: dict[str, str]) -> dict[str, str]:
        """The text of every schema that this one refers to, by name, each after those that it needs."""
        for each in schema.references or ():
            if each.name and each.name not in found:
                found[each.name] = ""
                inner = self._ask(partial(self._version, each, form))
                self._references(inner, form, found)
                del found[each.name]
                found[each.name] = inner.schema_str or ""
        return found

    def _version(self, reference: Any, form: str | None) -> Schema:
        return self._clients[form].get_version(reference.subject, reference.version, True, form).schema

    def _ask(self, call: Callable[[], Schema]) -> Schema:
        try:
            return call()
        except SchemaRegistryError as error:
            if error.error_code == _NO_SUCH_SCHEMA:
                raise Rejected(Reason.MALFORMED, "the registry does not know it") from None
            raise RegistryDown(f"the schema registry answers with HTTP {error.http_status_code}") from None
        except Exception as error:  # of the HTTP library, or of parsing what came back
            cause = "its certificate is not trusted" if "CERTIFICATE_VERIFY" in str(error) else type(error).__name__
            raise RegistryDown(f"the schema registry cannot be reached ({cause})") from None

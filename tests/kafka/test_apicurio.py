"""Avro, Protobuf and JSON Schema through a real registry."""

import io
import json
import subprocess
import tarfile
import urllib.request
from contextlib import suppress

import fastavro
import pytest

from tests.conftest import require
from tests.kafka.services import JARS, free_port, until
from tests.streamer.test_mapping import Pipe

AVRO = {
    "type": "record",
    "name": "P",
    "fields": [{"name": "id", "type": "string"}, {"name": "prediction", "type": "double"}],
}
PROTO = """syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto";
message Other {} message P { string id = 1; sint32 prediction = 2; google.protobuf.Timestamp at = 3; }"""


@pytest.fixture
def url(tmp_path):
    (archive,) = require(list(JARS.parent.glob("registry/*.tar.gz")), "Apicurio's registry, which `make test` fetches")
    with tarfile.open(archive) as files:
        files.extractall(tmp_path)
    (jar,), port = tmp_path.rglob("*runner.jar"), free_port()
    settings = [
        f"-Dquarkus.{each}" for each in ("http.host=127.0.0.1", f"http.port={port}", "oidc.tenant-enabled=false")
    ]
    server = subprocess.Popen(["java", "-Xmx400m", "-XX:TieredStopAtLevel=1", *settings, "-jar", jar], cwd=tmp_path)
    yield f"http://127.0.0.1:{port}/apis/ccompat/v6"
    server.kill()
    server.wait()


def test_each_kind_of_schema_is_read(url):
    def register(kind, text):
        body, headers = json.dumps({"schemaType": kind, "schema": text}).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{url}/subjects/{kind}/versions", body, headers)
        with suppress(OSError), urllib.request.urlopen(request, timeout=60) as response:
            return b"\0" + json.load(response)["id"].to_bytes(4)

    fastavro.schemaless_writer(avro := io.BytesIO(), AVRO, {"id": "avro", "prediction": 1})
    messages = [
        until(lambda: register("AVRO", json.dumps(AVRO)), "the registry", 180) + avro.getvalue(),
        register("PROTOBUF", PROTO) + b"\2\2" + b"\n\5proto\x10\4",
        register("JSON", '{"$schema": "http://json-schema.org/draft-07/schema#"}') + b'{"id": "json", "prediction": 3}',
    ]
    pipe = Pipe(registry_url=url, keep_fields={"given": "prediction"})
    answers = [pipe.send("p", each)[0] for each in messages]
    assert [(each.get("id"), each.get("given")) for each in answers] == [("avro", 1), ("proto", 2), ("json", 3)], (
        answers
    )
    assert "does not know it" in pipe.send("p", b"\0\0\0\1\0{}")[0]["message"]

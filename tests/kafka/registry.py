"""A stand-in for a Schema Registry: the few calls of its REST API that Confluent's serialisers and qhat make."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        schema, subject = (
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            unquote(urlsplit(self.path).path.split("/")[2]),
        )
        schemas = self.server.schemas
        found = next(
            (each for each in schemas if (each["subject"], each["schema"]) == (subject, schema["schema"])), None
        )
        if found is None:
            schemas.append(found := {**schema, "subject": subject, "id": len(schemas) + 1, "version": 1})
        self.reply(200, found)

    def do_GET(self):
        _, kind, second, third, *_ = *map(unquote, urlsplit(self.path).path.split("/")), "", ""
        found = [
            each
            for each in self.server.schemas
            if (str(each["id"]) == third if kind == "schemas" else each["subject"] == second)
        ]
        binary = "format=serialized" in self.path
        if (
            not self.server.failing and found and binary != (found[0].get("schemaType") == "PROTOBUF")
        ):  # as Confluent's registry does
            self.reply(
                *((500, {"error_code": 500, "message": ""}) if binary else (200, found[0] | {"schema": "syntax"}))
            )
        elif self.server.failing:
            self.reply(self.server.failing, {"error_code": self.server.failing, "message": "away"})
        else:
            self.reply(*((200, found[0]) if found else (404, {"error_code": 40403, "message": "Schema not found"})))

    def reply(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving(handler=Handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.schemas, server.failing, server.url = [], None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()

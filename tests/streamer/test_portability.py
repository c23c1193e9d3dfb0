"""Systems and services that the tests cannot run, as nearly as they can be simulated."""

import os
import stat
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from qhat.kafka.clients.security import Tokens
from qhat.settings.options import BrokerOptions
from qhat.store.file import File
from tests.kafka.registry import serving


def refuse(*_, **__):
    raise PermissionError(1, "Operation not permitted")


@pytest.mark.parametrize("mknod", [None, refuse], ids=["missing", "refused"])
def test_the_store_is_private_without_mknod(tmp_path, monkeypatch, mknod):
    monkeypatch.setattr(os, "mknod", mknod) if mknod else monkeypatch.delattr(os, "mknod")
    with File(str(tmp_path), "store") as file:
        file.opened().execute("CREATE TABLE rows (data)")
        file.commit()
        assert {stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()} == {0o600}


def test_a_scratch_store_is_deleted_where_an_open_file_cannot_be(tmp_path, monkeypatch):
    with File(str(tmp_path)) as file, monkeypatch.context() as windows:
        windows.setattr(Path, "unlink", refuse)
        windows.setattr(os, "unlink", refuse)
        file.opened().execute("CREATE TABLE rows (data)")
    assert not list(tmp_path.iterdir())


class TokenService(BaseHTTPRequestHandler):
    """AWS's, which notes the name of each session."""

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.server.sessions += form["RoleSessionName"]
        keys = dict.fromkeys(("AccessKeyId", "SecretAccessKey", "SessionToken"), "x" * 20)
        keys = "".join(
            f"<{key}>{value}</{key}>" for key, value in (keys | {"Expiration": "2099-01-01T00:00:00Z"}).items()
        )
        result = f"<AssumeRoleWithWebIdentityResult><Credentials>{keys}</Credentials></AssumeRoleWithWebIdentityResult>"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"<Response>{result}</Response>".encode())

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(("given", "used"), [("", "qhat"), ("mine", "mine")])
def test_every_token_for_msk_has_the_same_session_name(tmp_path, monkeypatch, given, used):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    (tmp_path / "token").write_text("web identity")
    with serving(TokenService) as service:
        service.sessions = []
        variables = {
            "ENDPOINT_URL": service.url,
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": tmp_path / "none",
            "SHARED_CREDENTIALS_FILE": tmp_path / "none",
            "REGION": "eu-west-1",
            "ROLE_ARN": "arn:aws:iam::123456789012:role/qhat",
            "WEB_IDENTITY_TOKEN_FILE": tmp_path / "token",
        }
        for name, value in (variables | ({"ROLE_SESSION_NAME": given} if given else {})).items():
            monkeypatch.setenv(f"AWS_{name}", str(value))
        for _ in range(2):
            assert Tokens(BrokerOptions(bootstrap=("127.0.0.1:1",), sasl_mechanism="aws-msk-iam")).current()
    assert service.sessions == [used] * 2

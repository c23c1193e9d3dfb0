"""TLS, SASL, ACLs and the topic policies of managed services, against a broker that enforces them."""

import base64
import json
import os
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
import trustme
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from qhat.kafka.clients import connect, security
from qhat.kafka.clients.interface import QUICK, BrokerError
from qhat.settings.loading import Settings
from qhat.settings.options import BrokerOptions
from tests.kafka import registry
from tests.kafka.fixtures import need_kafka
from tests.kafka.services import JARS, Broker, free_port

PASSWORD, WRONG = "right-8f3a1c", "wrong-77d2e0"


def pkcs8(certificate):
    from cryptography.hazmat.primitives import serialization as s

    key = s.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return (
        key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())
        + certificate.cert_chain_pems[0].bytes()
    )


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    need_kafka()
    folder, authority = tmp_path_factory.mktemp("secure"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    (folder / "broker.pem").write_bytes(pkcs8(authority.issue_cert("127.0.0.1")))
    (folder / "client.pem").write_bytes(pkcs8(authority.issue_cert("client", common_name="admin")))
    (folder / "password").write_text(PASSWORD + "\n")
    ports = {name: free_port() for name in ("PLAINTEXT", "CONTROLLER", "SSL", "SASL_SSL")}
    login = "listener.name.sasl_ssl.{}.sasl.jaas.config=org.apache.kafka.common.security.{} required {};".format
    compiler = ["java", "--module", "jdk.compiler/com.sun.tools.javac.Main", "-cp", *JARS.glob("kafka-clients-*.jar")]
    subprocess.run([*compiler, "-d", folder, Path(__file__).with_name("Managed.java")], check=True)
    broker = Broker(
        folder,
        "listeners=" + ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        *(
            f"ssl.{store}.{key}={value}"
            for store, file in (("keystore", "broker"), ("truststore", "ca"))
            for key, value in (("type", "PEM"), ("location", folder / f"{file}.pem"))
        ),
        "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
        "listener.name.ssl.ssl.client.auth=required",
        "ssl.principal.mapping.rules=RULE:^.*CN=([a-z]+).*$/$1/,DEFAULT",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        login("plain", "plain.PlainLoginModule", f'user_admin="{PASSWORD}"'),
        login("scram-sha-512", "scram.ScramLoginModule", ""),
        login("oauthbearer", "oauthbearer.OAuthBearerLoginModule", 'unsecuredLoginStringClaim_sub="admin"'),
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS;User:admin",
        "create.topic.policy.class.name=Managed",
        "listener.name.sasl_ssl.oauthbearer.sasl.server.callback.handler.class=Managed",
        ports=(ports["PLAINTEXT"], ports["CONTROLLER"]),
        environment={"PLUGINS": str(folder)},
    )
    with broker.admin() as admin:
        admin.alter_user_scram_credentials(
            [UserScramCredentialUpsertion("qhat", ScramMechanism.SCRAM_SHA_512, PASSWORD, iterations=4096)]
        )
    broker.tls = ["--bootstrap", f"127.0.0.1:{ports['SSL']}", "--ssl-ca-file", folder / "ca.pem"]
    broker.sasl = ["--bootstrap", f"127.0.0.1:{ports['SASL_SSL']}", "--ssl-ca-file", folder / "ca.pem"]
    broker.scram = [*broker.sasl, "--sasl-mechanism", "SCRAM-SHA-512", "--sasl-username", "qhat"]
    yield broker
    broker.stop()


@pytest.fixture
def app(deploy, secure, client):
    app = deploy(flags=client, broker=secure)
    app.predict([{"id": 1, "prediction": 0}, b"garbage"])
    app.label([{"id": 1, "label": 0}])
    return app


def test_scram_over_tls_with_the_least_acls(secure, app):
    literal, prefixed = ACLResourcePatternType.LITERAL, ACLResourcePatternType.PREFIXED
    grants = [  # as in docs/security.md
        (ResourceType.TOPIC, app.predictions, literal, ["READ"]),
        (ResourceType.TOPIC, app.labels, literal, ["READ"]),
        (ResourceType.TOPIC, app.output, prefixed, ["READ", "WRITE", "CREATE", "DESCRIBE_CONFIGS"]),
        (ResourceType.GROUP, f"qhat.{app.output}", prefixed, ["READ"]),
        (ResourceType.TRANSACTIONAL_ID, f"qhat.{app.output}", prefixed, ["WRITE"]),
    ]
    refused = app.start(*secure.scram, "--sasl-password-file", secure.folder / "password")
    assert refused.process.wait(60) == 2
    assert "TopicAuthorizationFailed" in refused.log or "TOPIC_AUTHORIZATION_FAILED" in refused.log
    with secure.admin() as admin:
        admin.create_acls(
            [
                ACL("User:qhat", "*", ACLOperation[operation], ACLPermissionType.ALLOW, ResourcePattern(*resource))
                for *resource, operations in grants
                for operation in operations
            ]
        )
    qhat = app.start(*secure.scram, "--shards", 2, env={**os.environ, "QHAT_SASL_PASSWORD": PASSWORD})
    qhat.reach("qhat_labels_total", 1)
    pages = "".join(qhat.get(path)[1] for path in ("/", "/metrics", "/readyz", "/healthz"))
    assert (qhat.stop(), len(app.answers())) == (0, 1)
    assert PASSWORD not in pages + qhat.log + refused.log + json.dumps(app.dead_letters())


class TokenHandler(registry.Handler):
    def do_POST(self):
        def part(fields):
            return base64.urlsafe_b64encode(json.dumps(fields).encode()).decode().rstrip("=")

        token = f"{part({'alg': 'none'})}.{part({'sub': 'admin', 'exp': int(time.time()) + 600})}."
        form = self.rfile.read(int(self.headers["Content-Length"]))
        known = self.headers["Authorization"] == "Basic " + base64.b64encode(f"app:{PASSWORD}".encode()).decode()
        self.reply(
            *(
                (200, {"access_token": token, "expires_in": 600})
                if known and form == b"grant_type=client_credentials"
                else (401, {})
            )
        )


def test_mutual_tls_plain_oauthbearer_and_iam(secure, app, cli, monkeypatch):
    aws = {"ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": PASSWORD, "REGION": "eu-west-1", "EC2_METADATA_DISABLED": "true"}
    for name, value in aws.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    password = ["--sasl-password-file", secure.folder / "password"]
    with registry.serving(TokenHandler) as tokens:
        for flags in (
            [*secure.sasl, "--sasl-mechanism", "aws-msk-iam"],
            [*secure.tls, "--ssl-cert-file", secure.folder / "client.pem"],
            [*secure.sasl, "--sasl-mechanism", "plain", "--sasl-username", "admin", *password],
            [
                *secure.sasl,
                "--sasl-mechanism",
                "oauthbearer",
                "--sasl-username",
                "app",
                "--sasl-extensions",
                "logicalCluster=lkc-1",
                "--sasl-token-url",
                tokens.url,
                *password,
            ],
        ):
            _, out, err = cli("check", *app.flags, *flags)
            assert "100.0% of 1 labels" in out, err


@pytest.mark.parametrize("service", ["msk", "confluent"])
def test_topics_are_made_within_the_limits_of_a_managed_service(secure, app, service):
    output = service + app.output
    app.start("--output", output, "--shards", 2).reach("qhat_labels_total", 1)
    with closing(connect(Settings({"bootstrap": secure.address}))) as kafka:
        config = kafka.config(f"{output}.thresholds")
    made = config["cleanup.policy"], int(config["max.message.bytes"]), int(config["segment.bytes"])
    assert made == ("compact", 8 << 20, 1 << 30 if service == "msk" else 50 << 20)


@pytest.mark.parametrize("fault", ["password", "authority"])
def test_a_failed_login_gives_one_sentence_and_no_secret(secure, app, monkeypatch, fault):
    monkeypatch.setenv("QHAT_SASL_PASSWORD", WRONG if fault == "password" else PASSWORD)
    line = app.fails(*secure.scram, *(["--ssl-ca-file", secure.folder / "other.pem"] if fault == "authority" else []))
    assert ("refused the SASL user name, password" if fault == "password" else "is not trusted") in line
    assert WRONG not in line
    assert PASSWORD not in line


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--sasl-password", WRONG], "no place for a secret"),
        (["--registry-url", f"https://me:{WRONG}@127.0.0.1:1"], "with no password in it"),
        (["--bootstrap", f"me:{WRONG}@127.0.0.1:1"], "HOST:PORT"),
        (["--client-options", f"sasl_plain_pasword={WRONG}"], "did you mean sasl_plain_password?"),
        (["--client-options", "isolation_level=read_uncommitted"], "exactly-once rests"),
    ],
)
def test_a_misplaced_secret_is_not_repeated(cli, flags, words):
    err = cli("check", "--bootstrap", "127.0.0.1:1", "--predictions", "p", "--labels", "l", *flags)[2]
    assert words in err
    assert WRONG not in err


@pytest.mark.parametrize(("bootstrap", "tries"), [("a:1", 1), ("a:1,b:1", 2), ("a:1,b:1,c:1,d:1", 3)])
def test_a_silent_broker_among_several_is_given_up_for_another(bootstrap, tries):
    waits = []

    def silent(seconds):
        waits.append(seconds)
        raise security.NoLogin("timed out")

    with pytest.raises(BrokerError, match="no Kafka broker answers at a:1"):
        security.log_in(BrokerOptions(bootstrap=tuple(bootstrap.split(","))), silent)
    assert waits == [QUICK] * tries

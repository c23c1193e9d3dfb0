"""The settings of the process. Those of the engine are in `qhat_core.config`."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from qhat_core.config import require, setting

Secret = Annotated[str | None, "secret"]  # has no flag, as every user of a machine can read a command line


def table(help: str, **more: Any) -> Any:
    """A setting of keys and values: a TOML table, a JSON object in a variable, or a flag per KEY=VALUE."""
    return field(default_factory=dict, metadata={"help": help}, **more)


def _check_url(name: str, url: str | None, secure: bool) -> None:
    """The address is never shown, as it may hold a password."""
    if url is not None:
        require(
            bool(re.fullmatch(r"https?://[^/@\s]+(/\S*)?", url)),
            f"{name} must be an http or https address with no password in it",
        )
        local = re.match(r"http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", url)
        require(
            not secure or url.startswith("https:") or bool(local), f"{name} must be https, as a secret is sent to it"
        )


@dataclass(frozen=True)
class CalibrationOptions:
    """Can be set per model."""

    calibration: str | None = setting(None, "a file of outputs with their labels, to fill the window at the start")


@dataclass(frozen=True)
class FileOptions:
    decimal: str | None = setting(None, "a table's decimal mark, . or , (default: as its numbers show)")

    def __post_init__(self) -> None:
        require(self.decimal in (None, ".", ","), f"decimal must be . or , and not {self.decimal!r}")


@dataclass(frozen=True)
class ReplayOptions:
    out: str | None = setting(None, "write the answers to this file, as JSON Lines")
    report: str | None = setting(None, "write the plots to this HTML file")
    outcomes: str | None = setting(None, "write a record of each judged answer to this .parquet, .csv or .jsonl file")
    json: bool = setting(False, "print only the summary, as one JSON object")
    delay: int = setting(0, "how many predictions later the label in a row arrives")

    def __post_init__(self) -> None:
        require(self.delay >= 0, "delay cannot be negative")


@dataclass(frozen=True)
class BrokerOptions:
    bootstrap: tuple[str, ...] = setting((), "Kafka brokers, as HOST:PORT")
    client: Literal["kafka-python", "confluent-kafka"] = setting(
        "kafka-python", "the client library; the second is faster"
    )
    security_protocol: Literal["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"] | None = setting(
        None, "(default: with TLS if any TLS or SASL setting is given)"
    )
    ssl_ca_file: str | None = setting(None, "the authorities to trust, as PEM (default: the system's)")
    ssl_cert_file: str | None = setting(None, "this client's certificate, for mutual TLS")
    ssl_key_file: str | None = setting(None, "its private key")
    ssl_key_password: Secret = setting(None, "the key's password", repr=False)
    ssl_key_password_file: str | None = setting(
        None, "a file that holds the key's password; or set QHAT_SSL_KEY_PASSWORD"
    )
    sasl_mechanism: (
        Literal["plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "gssapi", "aws-msk-iam"] | None
    ) = setting(None, "how to log in")
    sasl_username: str | None = setting(None, "the user, or the OAuth client")
    sasl_password: Secret = setting(None, "the password, client secret or token", repr=False)
    sasl_password_file: str | None = setting(
        None, "a file that holds the password, client secret or token; or set QHAT_SASL_PASSWORD"
    )
    sasl_token_url: str | None = setting(None, "for oauthbearer, where to get tokens with client credentials")
    sasl_scope: str | None = setting(None, "the scope to ask for there")
    sasl_extensions: dict[str, str] = table("for oauthbearer, what to send with the token, such as logicalCluster")
    client_options: dict[str, Any] = table("any other setting of the Kafka client, by its own name", repr=False)

    def __post_init__(self) -> None:
        login = self.sasl_username or self.sasl_password or self.sasl_password_file
        require(bool(self.sasl_mechanism) or not (login or "sasl" in self.protocol), "logging in needs sasl_mechanism")
        if self.sasl_mechanism:
            require("sasl" in self.protocol, "sasl_mechanism needs a security_protocol of sasl_ssl or sasl_plaintext")
        if self.sasl_mechanism not in (None, "gssapi", "aws-msk-iam"):
            require(
                bool(self.sasl_password or self.sasl_password_file),
                "logging in needs QHAT_SASL_PASSWORD or sasl_password_file",
            )
            require(bool(self.sasl_username) or self.sasl_mechanism == "oauthbearer", "logging in needs sasl_username")
        _check_url("sasl_token_url", self.sasl_token_url, secure=True)
        require(not self.sasl_extensions or self.sasl_mechanism == "oauthbearer", "sasl_extensions needs oauthbearer")
        for key, value in self.sasl_extensions.items():
            valid = key != "auth" and re.fullmatch("[A-Za-z]+", key) and re.fullmatch("[ -~]+", value)
            require(bool(valid), "each of sasl_extensions needs a name of letters, and a value of printable ASCII")

    @property
    def mechanism(self) -> str:
        """As Kafka names it."""
        return (self.sasl_mechanism or "").replace("aws-msk-iam", "oauthbearer").upper()

    @property
    def protocol(self) -> str:
        usual = "sasl_ssl" if self.sasl_mechanism else "ssl" if self.ssl_ca_file or self.ssl_cert_file else "plaintext"
        return self.security_protocol or usual


@dataclass(frozen=True)
class RegistryOptions:
    registry_url: str | None = setting(None, "a Schema Registry, for Avro, Protobuf and JSON Schema messages")
    registry_username: str | None = setting(None, "its user")
    registry_password: Secret = setting(None, "the user's password", repr=False)
    registry_password_file: str | None = setting(None, "a file that holds the password; or set QHAT_REGISTRY_PASSWORD")
    registry_ca_file: str | None = setting(None, "the authorities to trust for it (default: the usual ones)")

    def __post_init__(self) -> None:
        _check_url("registry_url", self.registry_url, secure=bool(self.registry_username))


@dataclass(frozen=True)
class MappingOptions:
    preset: Literal["kserve", "seldon", "oip"] | None = setting(None, "read predictions as this server logs them")
    prediction_fields: dict[str, str] = table(
        "where a field of a prediction is, as a JMESPath; also time, where and rows"
    )
    label_fields: dict[str, str] = table("the same for labels")
    rename_labels: dict[str, str] = table("what to read a label's value as")
    keep_fields: dict[str, str] = table("a field to add to the answer, and its JMESPath in the prediction")
    keep_headers: tuple[str, ...] = setting(
        ("traceparent", "tracestate"), "headers to copy from a prediction to its answer"
    )
    date_order: Literal["dmy", "mdy"] | None = setting(None, "how to read a date such as 01/02/2026")


@dataclass(frozen=True)
class CheckOptions:
    sample: int = setting(20_000, "how many messages to read from each topic")

    def __post_init__(self) -> None:
        require(self.sample > 0, "sample must be at least 1")


@dataclass(frozen=True)
class TopicOptions:
    predictions: tuple[str, ...] = setting((), "the topics of model outputs")
    labels: tuple[str, ...] = setting((), "the topics of true labels; may be the same")
    output: str = setting("", "the topic for answers; qhat's other topics and its group are named after it")
    dead_letters: str | None = setting(None, "the topic for unusable messages (default: OUTPUT.dead-letters)")
    review: str | None = setting(None, "a topic that also gets each set that is not automated, and the audits")
    outcomes: str | None = setting(None, "a topic that gets a record of each judged answer")


@dataclass(frozen=True)
class RunOptions:
    metrics: str = setting("127.0.0.1:9464", "where to serve /metrics, /healthz and /readyz")
    shards: int = setting(1, "how many parts to split the work into, for as many processes to share")

    def __post_init__(self) -> None:
        require(1 <= self.shards <= 32, f"shards must lie between 1 and 32, not {self.shards}")


@dataclass(frozen=True)
class StoreOptions:
    state_dir: str | None = setting(
        None, "where waiting predictions overflow to disk (default: among the temporary files)"
    )


@dataclass(frozen=True)
class DemoOptions:
    rate: float = setting(500.0, "with --serve or --bootstrap, predictions a second")
    serve: bool = setting(False, "show the stream live in a browser, until Ctrl-C")
    report: str | None = setting("qhat-demo.html", "write the plots to this HTML file")

    def __post_init__(self) -> None:
        require(self.rate > 0, "rate must be more than 0")


@dataclass(frozen=True)
class ControlOptions:
    timeout: float = setting(60.0, "seconds to wait for every shard to answer")
    dry_run: bool = setting(False, "only show what the command would give")


@dataclass(frozen=True)
class UndoOptions:
    to: str | None = setting(
        None, "go back to this time, or by this long, such as 2h (default: to before the last command)"
    )


@dataclass(frozen=True)
class RecalibrateOptions:
    recent: int = setting(0, "keep this many of each shard's newest labels; with 0, start from now")
    from_file: str | None = setting(None, "calibrate on this file instead")
    force: bool = setting(False, "even if answers would change several-fold, or the model would warm up again")

    def __post_init__(self) -> None:
        require(self.recent >= 0, "recent cannot be negative")
        require(not (self.recent and self.from_file), "give either recent or from_file")


GROUPS = (
    ControlOptions,
    RecalibrateOptions,
    UndoOptions,
    RegistryOptions,
    MappingOptions,
    CheckOptions,
    FileOptions,
    ReplayOptions,
    BrokerOptions,
    TopicOptions,
    RunOptions,
    StoreOptions,
    DemoOptions,
)

"""The settings of the process. Those of the engine are in `qhat_core.config`."""

from dataclasses import dataclass

from qhat_core.config import require, setting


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
    json: bool = setting(False, "print only the summary, as one JSON object")
    delay: int = setting(0, "how many predictions later the label in a row arrives")

    def __post_init__(self) -> None:
        require(self.delay >= 0, "delay cannot be negative")


@dataclass(frozen=True)
class BrokerOptions:
    bootstrap: tuple[str, ...] = setting((), "Kafka brokers, as HOST:PORT")


@dataclass(frozen=True)
class TopicOptions:
    predictions: tuple[str, ...] = setting((), "the topics of model outputs")
    labels: tuple[str, ...] = setting((), "the topics of true labels; may be the same")
    output: str = setting("", "the topic for answers; qhat's other topics and its group are named after it")
    dead_letters: str | None = setting(None, "the topic for unusable messages (default: OUTPUT.dead-letters)")
    review: str | None = setting(None, "a topic that also gets each set that does not have exactly one class")


@dataclass(frozen=True)
class RunOptions:
    metrics: str = setting("127.0.0.1:9464", "where to serve /metrics, /healthz and /readyz")
    shards: int = setting(1, "how many parts to split the work into, for as many processes to share")

    def __post_init__(self) -> None:
        require(1 <= self.shards <= 32, f"shards must lie between 1 and 32, not {self.shards}")


@dataclass(frozen=True)
class StoreOptions:
    state_dir: str | None = setting(None, "where waiting predictions overflow to disk (default: the temporary folder)")


@dataclass(frozen=True)
class DemoOptions:
    rate: float = setting(500.0, "with --bootstrap, predictions to send a second")

    def __post_init__(self) -> None:
        require(self.rate > 0, "rate must be more than 0")


GROUPS = (FileOptions, ReplayOptions, BrokerOptions, TopicOptions, RunOptions, StoreOptions, DemoOptions)

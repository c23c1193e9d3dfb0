"""qhat's answers inside a model server, from the calibration that a running qhat publishes."""

import base64
import logging
import threading
import time
import zlib
from contextlib import closing
from typing import Any, Self

from qhat.kafka.clients import connect
from qhat.kafka.clients.interface import BrokerError, Client, OutOfRange
from qhat.kafka.clients.messages import Partition, Record
from qhat.kafka.topics import describe
from qhat.reading.arrays import time_in
from qhat.reading.decode import decode
from qhat.settings.loading import Settings, known, refuse_unknown
from qhat.settings.options import BrokerOptions
from qhat_core import limits, snapshot
from qhat_core.config import EngineConfig, ModelConfig
from qhat_core.effects import Answer
from qhat_core.errors import Rejected, SetupError
from qhat_core.events import Fields
from qhat_core.identity import Identity, identify
from qhat_core.join.rows import Context
from qhat_core.model import Model
from qhat_core.models import Models
from qhat_core.scoring import infer
from qhat_core.values import identifier, optional

log = logging.getLogger("qhat")
_RETRY = 2.0  # seconds


class Inline:
    """Follows the thresholds topic of the deployment whose answers go to `output`. Threads can share it.

    `model` is that of predictions which name none. Other keyword arguments are the settings of the broker.
    """

    def __init__(self, *, output: str, model: str = "default", **settings: Any) -> None:
        refuse_unknown(settings, known(BrokerOptions), "Inline()")
        self._settings, self._topic, self._default = Settings(settings), f"{output}.thresholds", model
        self._settings.need("bootstrap")
        self._settings.get(BrokerOptions)
        self._models: dict[str, tuple[Model, float]] = {}  # each with when it was published
        self._unpublished: dict[tuple[Identity, str], Model] = {}  # by identity and score, until the next news
        self._lock, self._ready, self._closed = threading.Lock(), threading.Event(), threading.Event()
        self._trouble: Exception | None = None
        self._thread = threading.Thread(target=self._follow, name="qhat-inline", daemon=True)
        self._thread.start()

    def predict_one(self, id: object, **fields: Any) -> Answer:
        """As `Monitor.predict_one`, with no network call."""
        id = identifier(id)
        with self._lock:
            model = self._find(fields)
            at = time_in(fields, frozenset(model.config.context))
            context = Context(at or time.time(), optional(fields, "group"), model.context_values(fields))
            output = model.scoring.read(id, fields, model.scoring.score)
            if model.learner is not None:
                model.learner.silence += 1
            return model.foresee(id, output, context)[0]

    def _find(self, fields: Fields) -> Model:
        """A model that is not yet published begins as it will in qhat: from another version, or warming up."""
        identity = identify(fields, self._default)
        if found := self._models.get(str(identity)):
            return found[0]
        kin = [model for model, _ in self._models.values() if model.base == identity.model]
        config = snapshot.configured(kin[-1]) if kin else ModelConfig()
        key = identity, infer(fields, config)
        if key not in self._unpublished:
            models = Models(EngineConfig(config))
            models.by_name = {model.name: model for model in kin}
            model = models.find(fields | {"model": identity.model})
            if other := models.predecessor(model):
                snapshot.inherit(model, other)
            if len(self._unpublished) >= limits.MODELS:
                self._unpublished.clear()
            self._unpublished[key] = model
        return self._unpublished[key]

    def age(self, model: str | None = None) -> float | None:
        """Seconds since qhat published a model's calibration: of its versions, the one that has predicted last."""
        name = model or self._default
        with self._lock:
            published = [each for each in self._models.values() if name in (each[0].base, each[0].name)]
        newest = max(((each.last, when) for each, when in published), default=None)
        return None if newest is None else max(0.0, time.time() - newest[1])

    def wait(self, timeout: float = 30.0) -> bool:
        """Block until the topic has been read to its end once. Return False, and log the cause, if it has not."""
        if not (ready := self._ready.wait(timeout)):
            log.warning("%s was not read within %g s: %s", self._topic, timeout, self._trouble or "Kafka is slow")
        return ready

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_RETRY)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                with closing(connect(self._settings)) as client:
                    self._read(client)
            except (BrokerError, OutOfRange, SetupError, OSError) as error:
                if str(error) != str(self._trouble):
                    log.warning("answering from the last calibration, as %s cannot be read: %s", self._topic, error)
                self._trouble = error
                self._closed.wait(_RETRY)

    def _read(self, client: Client) -> None:
        partitions = [Partition(self._topic, number) for number in range(describe(client, self._topic).partitions)]
        ends = client.ends(partitions)
        with closing(client.reader()) as reader:
            reader.assign(client.starts(partitions))
            while not self._closed.is_set():
                latest = {record.key: record for records in reader.poll(0.5).values() for record in records}
                for record in latest.values():
                    self._take(record)
                if not self._ready.is_set() and all(reader.position(each) >= end for each, end in ends.items()):
                    self._ready.set()

    def _take(self, record: Record) -> None:
        name = (record.key or b"").decode(errors="replace")
        if record.value is None:
            self._publish(name, None)
            return
        try:
            value = decode(record.value)
            if name not in self._models or value["time"] >= self._models[name][1]:  # a new reading starts from old ones
                self._publish(name, (snapshot.restore(base64.b64decode(value["inline"])), value["time"]))
        except (Rejected, SetupError, KeyError, TypeError, ValueError, zlib.error) as error:
            log.warning("passing over a threshold of model %r that cannot be used inline: %r", name, error)

    def _publish(self, name: str, published: tuple[Model, float] | None) -> None:
        with self._lock:
            self._unpublished.clear()
            self._models.pop(name, None)
            if published is not None:
                self._models[name] = published

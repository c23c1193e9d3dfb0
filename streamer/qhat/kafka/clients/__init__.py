"""The two Kafka clients, behind one interface."""

import re

from qhat.kafka.clients.interface import Client
from qhat.settings.loading import Settings
from qhat.settings.options import BrokerOptions
from qhat_core.config import require
from qhat_core.errors import SetupError, needs_extra


def connect(settings: Settings) -> Client:
    """Raises `BrokerError` when no broker answers."""
    settings.need("bootstrap")
    options = settings.get(BrokerOptions)
    for address in options.bootstrap:
        require(bool(re.fullmatch(r"([\w.-]+|\[[\w:]+\])(:\d{1,5})?", address)), "bootstrap takes brokers as HOST:PORT")
    if options.client == "kafka-python":
        from qhat.kafka.clients.kafka_python.client import KafkaPython

        return KafkaPython(options)
    try:
        from qhat.kafka.clients.confluent.client import Confluent
    except ImportError:
        raise SetupError(needs_extra("this client", "confluent")) from None
    return Confluent(options)

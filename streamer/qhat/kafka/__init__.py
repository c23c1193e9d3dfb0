"""Everything that talks to Kafka."""

import re

from qhat.kafka.client import Client
from qhat.options import BrokerOptions
from qhat.settings import Settings
from qhat_core.config import require


def connect(settings: Settings) -> Client:
    """Raises `BrokerError` when no broker answers."""
    from qhat.kafka.kafka_python import KafkaPython

    settings.need("bootstrap")
    options = settings.get(BrokerOptions)
    for address in options.bootstrap:
        require(bool(re.fullmatch(r"([\w.-]+|\[[\w:]+\])(:\d{1,5})?", address)), "bootstrap takes brokers as HOST:PORT")
    return KafkaPython(options)

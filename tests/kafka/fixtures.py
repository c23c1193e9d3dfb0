import shutil

import pytest

from tests.conftest import require
from tests.kafka.services import JARS, Broker, Brokers, Deployment


def need_kafka():
    require(shutil.which("java") and JARS.exists(), "Java and Maven, with which `make test` fetches Kafka")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    need_kafka()
    broker = Broker(tmp_path_factory.mktemp("kafka"), "log.cleaner.backoff.ms=500")
    yield broker
    broker.stop()


@pytest.fixture
def deploy(broker, tmp_path):
    made = []

    def deploy(partitions=(1, 1), flags=(), broker=broker):
        made.append(Deployment(broker, tmp_path, partitions, flags))
        return made[-1]

    yield deploy
    for deployment in made:
        deployment.close()


@pytest.fixture
def own_broker(tmp_path):
    """A broker that a test may stop."""
    need_kafka()
    broker = Broker(tmp_path)
    yield broker
    broker.stop()


@pytest.fixture
def three_brokers(tmp_path):
    need_kafka()
    brokers = Brokers(tmp_path)
    yield brokers
    brokers.stop()


@pytest.fixture(params=["kafka-python", "confluent-kafka"])
def client(request):
    """The flags that choose each client in turn."""
    return ["--client", request.param]

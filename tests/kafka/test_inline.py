import numpy as np
import pytest

from qhat import Inline, Rejected, SetupError
from qhat.kafka.clients.interface import BrokerError
from tests.kafka.services import free_port, until


def test_a_model_server_forms_the_learned_answer_and_goes_on_without_kafka(broker, deploy, monkeypatch):
    random, app = np.random.default_rng(0), deploy(flags=["--context", "device", "--shards", "2"])
    qhat, scale = app.start(), {"phone": 9, "desk": 1}
    for night in range(3):
        devices = dict(enumerate(random.choice(list(scale), 2000).tolist(), 2000 * night))
        app.predict([{"id": id, "prediction": 0, "device": device} for id, device in devices.items()])
        app.label([{"id": id, "label": random.normal() * scale[device]} for id, device in devices.items()])
        qhat.reach("qhat_labels_total", 2000 * (night + 1))
    app.predict([{"id": f"last{i}", "prediction": 0} for i in range(20)])

    def fits_the_device():
        phone, desk = (inline.predict_one("x", prediction=0, device=device).qhat or 0 for device in scale)
        return phone > 2 * desk

    with Inline(bootstrap=broker.address, output=app.output) as inline:
        inline.wait(60)
        until(fits_the_device, "a learned calibration")
        assert 0 <= inline.age() < 120
        assert (inline.age("other"), inline.predict_one("x", model="other", prediction=0).status) == (
            None,
            "warming_up",
        )
        with pytest.raises(Rejected, match="prediction"):
            inline.predict_one("x", prediction="a")

        def away(*_):
            raise BrokerError("away")

        monkeypatch.setattr("qhat.inline.connect", away)
        monkeypatch.setattr("qhat.kafka.clients.kafka_python.io.Reader.poll", away)
        until(lambda: inline._trouble, "the outage")
        assert fits_the_device()


def test_with_no_broker_it_still_answers_and_waiting_says_why():
    with Inline(bootstrap=f"127.0.0.1:{free_port()}", output="answers") as inline:
        assert inline.predict_one("x", probs=[0.4, 0.6]).set == ["1", "0"]
        with pytest.raises(SetupError, match=r"answers\.thresholds was not read"):
            inline.wait(0.1)

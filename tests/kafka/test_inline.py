import numpy as np
import pytest

from qhat import Inline, Rejected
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


def test_with_no_broker_it_still_answers_and_waiting_says_why(caplog):
    with Inline(bootstrap=f"127.0.0.1:{free_port()}", output="answers") as inline:
        assert inline.predict_one("x", probs=[0.4, 0.6]).set == ["1", "0"]
        assert inline.wait(0.1) is False
        assert "answers.thresholds was not read" in caplog.text


def grouped(random, i):
    return {"prediction": 5, "group": f"city {i % 30}"}, 5 + random.normal()


def many_classes(random, i):
    name, p = f"c{i % 30}", random.uniform(0.5, 1)
    return {"probs": {name: p, "other": 1 - p}, "group": "old" if i < 200 else f"city {i % 10}"}, name


NEW_CLASS = {"probs": {"new": 0.3, "c1": 0.7}, "group": "old"}


@pytest.mark.parametrize(
    ("flags", "draw", "strangers"),
    [
        ([], grouped, [{"prediction": 1, "model_version": "2"}]),
        (["--by", "group"], grouped, [{"prediction": 1, "group": "new"}, {"prediction": 1, "model_version": "2"}]),
        (["--by", "class"], many_classes, [NEW_CLASS, NEW_CLASS | {"model_version": "2"}]),
        (["--by", "both"], many_classes, [NEW_CLASS, NEW_CLASS | {"group": "new"}]),
    ],
    ids=["default", "group", "class", "both"],
)
def test_a_new_version_group_or_class_gets_the_answer_of_the_topic(broker, deploy, cli, flags, draw, strangers):
    app, random = deploy(flags=flags), np.random.default_rng(0)
    known = {"model": "eta", "model_version": "1"}
    rows = [draw(random, i) for i in range(300)]
    app.predict(
        [{"id": i, **part} for i, (given, label) in enumerate(rows) for part in (known | given, {"label": label})]
    )
    (qhat := app.start("--labels", app.predictions)).reach("qhat_labels_total", 300)
    assert cli("freeze", "--bootstrap", broker.address, "--output", app.output, "--model", "eta")[0] == 0
    events = [{"id": f"new {i}", **known, **each} for i, each in enumerate(strangers)]
    with Inline(bootstrap=broker.address, output=app.output) as inline:
        assert inline.wait(60) is not False
        formed = [inline.predict_one(**each).to_dict() for each in events]
        age = inline.age("eta")
    app.predict(events)
    qhat.reach("qhat_predictions_total", 300 + len(events))
    assert formed == app.answers()[300:]
    assert all(each["status"] == "ok" and "warming_up" not in each for each in formed)
    assert 0 <= age < 120

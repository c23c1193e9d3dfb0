"""Context fields reach the engine from every kind of input."""

import numpy as np
import pytest

from qhat import Monitor

RANDOM = np.random.default_rng(0)
DEVICES = RANDOM.choice(["phone", "desk"], 1000).tolist()
LABELS = (RANDOM.normal(size=1000) * np.where(np.array(DEVICES) == "phone", 9, 1)).round(3).tolist()


@pytest.fixture(scope="module")
def expected():
    monitor, answers = Monitor(context="device", clock=lambda: 0), []
    for i, (device, label) in enumerate(zip(DEVICES, LABELS, strict=True), 1):
        answers.append(monitor.predict_one(i, prediction=0, device=device).to_dict())
        monitor.learn_one(i, label)
    widths = {device: answer["qhat"] for device, answer in zip(DEVICES, answers, strict=True)}
    assert widths["phone"] > 3 * widths["desk"]
    return answers


@pytest.mark.parametrize("flags", [["--context=a.b"], ["--context=device", "--prediction-fields=device=a.b"]])
def test_a_path_in_a_log(replay, expected, flags):
    log = []
    for i, (device, label) in enumerate(zip(DEVICES, LABELS, strict=True), 1):
        log += [{"id": i, "prediction": 0, "a": {"b": device}}, {"id": i, "label": label}]
    assert replay(log, *flags)[1] == expected


def test_a_column_in_any_letter_case(replay, expected):
    table = "Device,prediction,label\n" + "".join(f"{d},0,{label}\n" for d, label in zip(DEVICES, LABELS, strict=True))
    assert replay(table, "--context=device")[1] == expected

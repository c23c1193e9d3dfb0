import csv
import json

import pandas as pd
import pytest

from qhat import Monitor

EVENTS = [
    *(
        {"id": i, "model": "eta", "model_version": 2, "prediction": 0, "label": i, "dest": "x", "t": 100 + i}
        for i in range(1, 10)
    ),
    {"id": "=1+1", "model": "eta", "model_version": 2, "prediction": -5, "group": "@here", "dest": "-x", "t": 200},
    {"id": "=1+1", "label": 20, "t": 300},
    {"id": "=1+1", "label": -4, "t": 400},
    {"id": "c", "probs": {"+a": 0.75, "b": 0.25}, "label": "B", "t": 500},
]
FLAGS = "--context", "dest", "--method", "rolling", "--prediction-fields", "time=t", "--label-fields", "time=t"


def test_json_lines(replay, tmp_path):
    assert replay(EVENTS, *FLAGS, "--outcomes", tmp_path / "o.jsonl")[0]["corrected_labels"] == 1
    first, corrected, _ = [json.loads(line) for line in (tmp_path / "o.jsonl").open()][-3:]
    assert first == {
        **{"id": "=1+1", "model": "eta", "model_version": "2", "horizon": None, "group": "@here", "dest": "-x"},
        **{"prediction": -5, "interval_low": -14, "interval_high": 4, "status": "ok", "label": 20, "covered": False},
        **{"replaces": None, "prediction_time": 200, "label_time": 300},
    }
    assert corrected == first | {"label": -4, "covered": True, "replaces": 20, "label_time": 400}


def test_text_in_a_csv_stays_text_and_numbers_stay_numbers(replay, tmp_path):
    replay(EVENTS, *FLAGS, "--outcomes", tmp_path / "o.CSV")
    *_, row, last = csv.DictReader((tmp_path / "o.CSV").open())
    assert [row[key] for key in ("id", "group", "dest", "prediction", "label")] == [
        "'=1+1",
        "'@here",
        "'-x",
        "-5.0",
        "-4",
    ]
    assert (last["label"], last["p_+a"], json.loads(last["set"]), last["prediction"]) == ("b", "0.75", ["+a", "b"], "")


def test_parquet_has_types_and_can_be_replayed(replay, cli, tmp_path):
    summary = replay(EVENTS[:-2], *FLAGS, "--outcomes", tmp_path / "o.parquet")[0]
    frame = pd.read_parquet(tmp_path / "o.parquet")
    assert [frame[key].dtype.kind for key in ("covered", "label", "interval_low", "label_time")] == list("bffM")
    again = json.loads(cli("replay", tmp_path / "o.parquet", "--json", "--method", "rolling")[1])
    assert (again["labels"], again["coverage"]) == (10, summary["coverage"])


def test_an_unknown_ending_is_refused_but_a_deployments_topic_is_passed_over(cli, tmp_path):
    (tmp_path / "in.csv").write_text("prediction,label\n1,2\n")
    assert "ends in one of" in cli("replay", tmp_path / "in.csv", "--outcomes", tmp_path / "o.xlsx")[2]
    assert "overwrite the input" in cli("replay", tmp_path / "in.csv", "--outcomes", tmp_path / "in.csv")[2]
    (tmp_path / "qhat.toml").write_text('output = "answers"\noutcomes = "answers.outcomes"')
    assert cli("replay", tmp_path / "in.csv", "--config", tmp_path / "qhat.toml")[0] == 0


@pytest.mark.parametrize(
    ("output", "label", "more"),
    [
        ({"box": [0.0, 0.0, 2.0, 2.0]}, [0, 0, 1, 1], {"answer": [None] * 4}),
        ({"answers": ["a", "b"]}, "b", {"answer": ["a", "b"]}),
        ({"claims": {"x": 0.5}}, [True], {"answer": []}),
        ({"lower": 1.0, "upper": 2.0}, 3, {"interval_low": None}),
        ({"prediction": 1.0, "sigma": 2.0}, 3, {"covered": True}),
    ],
)
def test_a_monitor_hands_over_the_outcome_of_each_task(output, label, more):
    monitor = Monitor(outcomes=(records := []).append)
    monitor.predict_one("a", **output)
    monitor.learn_one("a", label)
    assert [{key: each[key] for key in (*output, *more, "label")} for each in records] == [
        output | more | {"label": label}
    ]

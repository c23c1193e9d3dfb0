"""Input that could be read wrongly with no error, and what it must give."""

import base64
import json
import math
import os
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import qhat
from qhat import Monitor, Rejected
from qhat_core import catalogue
from tests.core.tasks import TASKS, events
from tests.helpers import tolerance


def backtest(frequency, steps, cutoffs=30, bounds=False):
    """As Nixtla writes one. The error of each row is its step."""
    times = range(cutoffs + steps) if frequency is None else pd.date_range("2020-01-01", periods=99, freq=frequency)
    rows = [("a", times[at + step], times[at], step) for at in range(cutoffs) for step in range(1, steps + 1)]
    frame = pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y"])
    return frame.assign(**{"M-median": 0, "M-lo-90": -0.5, "M-hi-90": 0.5} if bounds else {"M": 0})


@pytest.mark.parametrize("frequency", ["15min", "h", "D", "B", "W", "4W", "MS", "ME", "QS", "YS", None])
def test_each_step_of_a_backtest_is_a_horizon(replay, frequency):
    summary, _, _ = replay(backtest(frequency, 12).to_csv(index=False), "--method", "rolling")
    found = {name: (model["qhat"], model["labels"]) for name, model in summary["models"].items()}
    assert found == {f"default+{step}": (step, 30) for step in range(1, 13)}


@pytest.mark.parametrize("frequency", ["D", "B", "MS"])
def test_a_backtest_of_one_step_is_one_model(replay, frequency):
    assert list(replay(backtest(frequency, 1).to_csv())[0]["models"]) == ["default"]


@pytest.mark.parametrize("more", [{}, {"M": 0}])
def test_bounds_beside_a_median_are_read(more):
    frame = backtest("D", 1, bounds=True).assign(**more)
    report = qhat.replay(frame, method="rolling").reports["default"]
    assert (report.score, report.threshold) == ("cqr", 0.5)


def tuned(rows):
    lines = [f"Fold1,{row + error},{row},{row},Model{error}\n" for error in (1, 7) for row in range(rows)]
    return "id,.pred,.row,price,.config\n" + "".join(lines)


def test_the_candidates_of_tidymodels_are_models_of_their_own(replay):
    summary, _, _ = replay(tuned(30), "--method", "rolling")
    assert {name: model["qhat"] for name, model in summary["models"].items()} == {"Model1": 1, "Model7": 7}


def test_a_second_candidate_far_into_the_file_is_refused_with_flags_that_read_it(replay, cli, tmp_path):
    (tmp_path / "tuned.csv").write_text(tuned(6000))
    code, _, err = cli("replay", tmp_path / "tuned.csv")
    assert (code, "'Model1' and 'Model7'" in err) == (2, True)
    summary, _, _ = replay(tuned(6000), *shlex.split(err.rpartition(" add ")[2]))
    assert list(summary["models"]) == ["Model1", "Model7"]


def busy_hours():
    """Times, labels, and which fall in the hours whose errors are eight times as large."""
    times = 1.8e9 + 300 * np.arange(8000)
    busy = times // 3600 % 24 < 3
    return times, np.random.default_rng(0).normal(size=len(times)) * np.where(busy, 8, 1), busy


def from_a_table(times, labels):
    frame = pd.DataFrame({"prediction_time": times, "prediction": 0, "label": labels})
    return qhat.replay(frame, delay=100).answers["covered"].to_numpy()


def from_single_events(times, labels):
    monitor, covered = Monitor(), []
    for id, time in enumerate(pd.to_datetime(times, unit="s")):
        covered.append(labels[id] in monitor.predict_one(id, prediction=0, time=time))
        if id >= 100:
            monitor.learn_one(id - 100, labels[id - 100])
    return np.array(covered)


def from_batches(times, labels):
    monitor, answers = Monitor(), []
    for ids in np.split(np.arange(len(times)), 80):
        answers += monitor.predict_many(ids, prediction=np.zeros(100), time=times[ids].astype("datetime64[s]"))
        monitor.learn_many(ids, labels[ids])
    return np.array([label in answer for label, answer in zip(labels, answers, strict=True)])


@pytest.mark.parametrize("way", [from_a_table, from_single_events, from_batches])
def test_the_time_of_a_prediction_is_used_though_its_label_has_none(way):
    times, labels, busy = busy_hours()
    late = way(times, labels)[4000:][busy[4000:]]
    assert late.mean() > 0.9 - tolerance(0.1, len(late))


def test_a_column_that_holds_no_times_loses_no_row(replay, caplog):
    summary, _, _ = replay("time,prediction,label\nmorning,1,2\nnoon,1,2\n", "--delay", 1)
    assert (summary["labels"], caplog.text.count("a time must be")) == (2, 1)
    with pytest.raises(Rejected, match="a time must be"):
        Monitor().predict_one(1, prediction=0, time="noon")


@pytest.mark.parametrize(
    ("field", "value"), [("prediction", 33.8), ("prediction", 1.5), ("prediction", 7), ("probs", [0.25, 0.75])]
)
@pytest.mark.parametrize("encode", [lambda text: base64.b64encode(text.encode()).decode(), str], ids=["Base64", "text"])
def test_the_first_advice_for_encoded_numbers_reads_them_rightly(cli, replay, tmp_path, field, value, encode):
    line = json.dumps({"id": 1, "data": encode(json.dumps(value)), "label": 1})
    (tmp_path / "log").write_text(line)
    code, _, err = cli("replay", tmp_path / "log", "--prediction-fields", f"{field}=data")
    path = err.partition("map it as ")[2].split(";")[0].splitlines()[0].replace("PATH", "data")
    summary, _, _ = replay(line, "--prediction-fields", f"{field}={path}", "--alpha", 0.5)
    assert (code, summary) == (2, replay([{"id": 1, field: value, "label": 1}], "--alpha", 0.5)[0])


@pytest.mark.parametrize(
    ("form", "ids"),
    [("csv", "none"), ("csv", "continued"), ("csv", "restarted"), ("parquet", "none"), ("jsonl", "continued")],
)
def test_a_second_part_is_not_taken_for_labels_and_the_advice_reads_both(cli, tmp_path, form, ids):
    paths = [tmp_path / f"part {part}.{form}" for part in "ab"]
    for part, path in enumerate(paths):
        frame = pd.DataFrame({"prediction": np.arange(20) + 100.0 * part, "label": 3.0})
        frame = frame if ids == "none" else frame.assign(id=np.arange(20) + 20 * part * (ids == "continued"))
        if form == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            getattr(frame, f"to_{form}")(path, index=False)
    code, _, err = cli("replay", *paths)
    assert (code, "holds other predictions" in err) == (2, True)
    summary = json.loads(cli(*shlex.split(err.splitlines()[-1])[1:], "--json")[1])
    assert (summary["labels"], summary["rejected"]) == ((20, 20) if ids == "restarted" else (40, 0))
    assert json.loads(cli("replay", tmp_path, "--json")[1]) == summary


def test_a_later_export_of_the_same_table_is_still_a_file_of_labels(cli, tmp_path):
    frame = pd.DataFrame({"id": range(3000), "prediction": np.arange(3000) / 7, "label": None})
    frame[:500].to_csv(tmp_path / "early.csv", index=False)
    frame.assign(label=1)[::-1].to_csv(tmp_path / "late.csv", index=False)
    assert json.loads(cli("replay", tmp_path / "early.csv", tmp_path / "late.csv", "--json")[1])["labels"] == 500


@pytest.mark.parametrize("flags", [["--json"], []])
def test_output_is_utf8_whatever_the_terminal_says(tmp_path, flags):
    (tmp_path / "in.csv").write_text("group,prediction,label\nŁódź,1,2\n", "utf-8")
    command = [sys.executable, "-m", "qhat", "replay", tmp_path / "in.csv", *flags]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, "Łódź" in done.stdout.decode()) == (0, True)


@pytest.mark.parametrize(("column", "answered"), [("valid_to", 2), ("prediction_time", 1)])
def test_an_infinite_timestamp_costs_only_the_row_that_needs_it(replay, tmp_path, column, answered):
    times = pa.array([1_800_000_000_000_000, 2**63 - 1], pa.timestamp("us"))
    table = {"prediction": [1, 2], "label": [1, 2], "prediction_time": [1.8e9] * 2, "label_time": [1.9e9] * 2}
    pq.write_table(pa.table(table | {column: times}), tmp_path / "table")
    summary, _, _ = replay((tmp_path / "table").read_bytes())
    assert (summary["labels"], summary["rejected"]) == (answered, 2 - answered)


@pytest.mark.parametrize("masked", [-math.inf, np.float32("-inf"), np.finfo(float).min])
def test_a_masked_logit_is_a_probability_of_zero(replay, masked):
    records = []
    monitor = Monitor(outcomes=records.append)
    monitor.predict_one(0, logits=[0.0, masked, 0.0])
    monitor.predict_many([1], logits=np.array([[0.0, masked, 0.0]]))
    monitor.learn_many([0, 1], [0, 0])
    assert [[each[f"p_{name}"] for name in "012"] for each in records] == [[0.5, 0, 0.5]] * 2
    assert replay(f"logit_a,logit_b,label\n{masked},1,b\n")[0]["labels"] == 1
    for logits in ([masked, masked], [0.0, math.inf], [0.0, math.nan]):
        with pytest.raises(Rejected, match="finite"):
            monitor.predict_one(2, logits=[*logits, masked])


@pytest.mark.parametrize("field", ["class", "probs", "automated", "audit", "set", "horizon"])
def test_a_kept_field_cannot_overwrite_one_of_the_answer(cli, tmp_path, field):
    (tmp_path / "log").write_text('{"id": 1, "probs": [0.5, 0.5], "x": 1}')
    code, _, err = cli("replay", tmp_path / "log", "--keep-fields", f"{field}=x")
    assert (code, f"cannot pass through {field}" in err) == (2, True)


def test_the_type_of_an_answer_names_every_field_that_answers_have():
    sets = [{"levels": [0.5], "max_error": 0.3}, {"by": "class", "p_values": True}]
    seen = set()
    for task, settings in [*((name, task.settings) for name, task in TASKS.items()), *(("lac", each) for each in sets)]:
        monitor = Monitor(**settings)
        for step, event in enumerate(events(task, np.random.default_rng(0), 500)):
            if "label" in event:
                monitor.learn_one(**event)
            else:
                seen |= monitor.predict_one(**event, model_version=step // 900, horizon=1).to_dict().keys()
    assert seen == catalogue.ANSWER_FIELDS


def test_bytes_that_are_no_text_get_a_sentence_except_in_a_path(cli, tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    code, _, err = cli("freeze", "--bootstrap", "127.0.0.1:1", "--output", "o", "--model", odd)
    assert (code, err) == (2, "qhat: model holds bytes that are not UTF-8 text\n")
    for fields in ({"id": odd}, {"id": 1, "group": odd}, {"id": 1, "probs": {odd: 1.0}}):
        with pytest.raises(Rejected, match="not UTF-8"):
            Monitor().predict_one(**{"prediction": 0} | fields)
    (tmp_path / odd).write_text("prediction,label,prediction_time,label_time\n1,2,3,4\n")
    assert cli("replay", tmp_path / odd, "--report", tmp_path / f"{odd}.html")[0] == 0

"""Input that could be read wrongly with no error, and what it must give."""

import base64
import json
import math
import os
import shlex
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import qhat
from qhat import Monitor, Rejected
from qhat.full import ridge_intervals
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


def test_gaps_in_the_calendar_make_no_horizons_of_one_step(replay):
    frame = backtest("h", 1, 90)
    frame.loc[::9, "ds"] += pd.Timedelta(hours=16)
    assert list(replay(frame.to_csv(index=False))[0]["models"]) == ["default"]


def as_prophet(frame):
    return frame.drop(columns=["unique_id", "M"]).assign(yhat=10.5, yhat_lower=0, yhat_upper=0)


def before_1970(frame):
    return frame.assign(**{name: frame[name] - pd.DateOffset(years=71) for name in ("ds", "cutoff")})


@pytest.mark.parametrize("change", [as_prophet, before_1970])
def test_other_backtests_have_horizons_too(change):
    reports = qhat.replay(change(backtest("MS", 3)), method="rolling").reports
    assert {name: each.threshold for name, each in reports.items()} == {f"default+{step}": step for step in (1, 2, 3)}


def test_a_second_step_far_into_the_file_is_refused_with_flags_that_read_it(replay, cli, tmp_path):
    frame = pd.concat([backtest("D", 2, 1)] * 5000).assign(unique_id=np.arange(10_000) // 2).sort_values("ds")
    (tmp_path / "long.csv").write_text(text := frame.to_csv(index=False))
    code, _, err = cli("replay", tmp_path / "long.csv")
    assert (code, "several steps" in err) == (2, True)
    summary, _, _ = replay(text, *shlex.split(err.rpartition(" add ")[2]))
    assert {name: each["labels"] for name, each in summary["models"].items()} == {"default+1": 5000, "default+2": 5000}


def test_a_backtest_with_more_steps_than_there_can_be_models_loses_no_row(replay):
    ahead = pd.date_range("2020-01-01", periods=1345, freq="30min")
    frame = pd.DataFrame({"unique_id": "a", "ds": ahead[1:], "cutoff": ahead[0], "y": 1, "M": 0})
    summary, _, _ = replay(frame.to_csv(index=False))
    assert (summary["labels"], summary["rejected"], len(summary["models"])) == (1344, 0, 135)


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


@pytest.mark.parametrize("output", ["prediction,label", ".pred,price"])
def test_a_column_of_models_keeps_its_names_beside_their_candidates(replay, output):
    rows = [f"{row},{row + 0.5},{model},Model{model}\n" for row in range(30) for model in "ab"]
    assert list(replay(f"{output},model,.config\n" + "".join(rows))[0]["models"]) == ["a", "b"]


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


def test_no_time_is_made_up_for_a_label_or_a_row(replay, tmp_path):
    times = ["2026-03-01", "2026-01-01", "", "9999-12-31", "2026-01-02"]
    replay("time,prediction,label\n" + "".join(f"{each},1,2\n" for each in times), "--outcomes", tmp_path / "o.jsonl")
    records = [json.loads(line) for line in (tmp_path / "o.jsonl").read_text().splitlines()]
    assert [each["label_time"] for each in records] == [None] * 5
    assert len({each["prediction_time"] for each in records[1:4]}) == 1


@pytest.mark.parametrize("time", ["01/02/2020", "45000"])
def test_times_that_are_in_doubt_can_be_done_without(cli, replay, tmp_path, time):
    (tmp_path / "t.csv").write_text(text := f"timestamp,prediction,label\n{time},1,2\n")
    code, _, err = cli("replay", tmp_path / "t.csv")
    assert (code, replay(text, *shlex.split(err.rpartition("nothing: ")[2]))[0]["labels"]) == (2, 1)


@pytest.mark.parametrize("time", [math.nan, np.datetime64("NaT"), pd.NaT, "", Decimal(1_700_000_000)], ids=repr)
def test_a_missing_time_or_name_costs_no_answer(time):
    monitor = Monitor()
    monitor.predict_one(1, prediction=0, time=time)
    monitor.predict_many([2, 3], prediction=[0, 0], time=[1.7e9, time], group=["a", math.nan])
    monitor.learn_one(1, 0, model=pd.NA, time=time)
    assert (monitor.totals.predictions, monitor.report().totals.coverage.labels) == (3, 1)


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


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("pattern", ["", "*/*", "*/*/*"])
def test_folders_below_a_folder_are_read_and_their_names_are_columns(cli, tmp_path, form, pattern):
    for part, folder in enumerate(["model=a/day=1", "model=a/day=2", "model=b%2Fc/day=1", "_temporary/0"]):
        frame = pd.DataFrame({"id": np.arange(20) + 20 * part, "prediction": 0.5, "label": 3.0})
        (path := tmp_path / "group=no column" / folder / f"part-0.{form}").parent.mkdir(parents=True)
        if form == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            getattr(frame, f"to_{form}")(path, index=False)
    path = tmp_path / "group=no column" / pattern.replace("*", "m*", 1)
    models = json.loads(cli("replay", path, "--json")[1])["models"]
    assert {name: each["labels"] for name, each in models.items()} == {"a": 40, "b/c": 20}
    assert "no column" not in cli("replay", path)[1]


@pytest.mark.parametrize("second", ["b", "b/1.csv"])
def test_a_second_part_with_a_further_column_is_not_taken_for_labels(cli, tmp_path, second):
    (tmp_path / "b").mkdir()
    frame = pd.DataFrame({"id": range(40), "prediction": 0.5, "label": 3.0})
    frame[:20].to_csv(tmp_path / "a.csv", index=False)
    frame[20:].assign(note="x").to_csv(tmp_path / "b" / "1.csv", index=False)
    code, _, err = cli("replay", tmp_path / "a.csv", tmp_path / second)
    assert (code, "holds other predictions" in err) == (2, True)


def test_a_missing_part_is_named(cli, tmp_path):
    (tmp_path / "a.csv").write_text("prediction,label\n1,2\n")
    code, _, err = cli("replay", tmp_path / "{a,b}.csv")
    assert (code, "cannot read" in err, "b.csv" in err) == (2, True, True)


@pytest.mark.parametrize("saved", [lambda x: x, lambda x: x.round(2), lambda x: x.astype("f4")])
def test_a_later_export_of_the_same_table_is_still_a_file_of_labels(cli, tmp_path, saved):
    frame = pd.DataFrame({"id": range(3000), "prediction": np.arange(3000) / 7, "label": None})
    frame[:500].to_csv(tmp_path / "early.csv", index=False)
    frame.assign(label=1, prediction=saved(frame["prediction"]))[::-1].to_csv(tmp_path / "late.csv", index=False)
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


def test_a_masked_logit_is_read_as_pandas_writes_it(replay):
    frame = pd.DataFrame({"logits": [[0.3, -math.inf, 0.0]] * 20, "label": 0})
    _, answers, _ = replay(frame.to_csv(index=False), "--method", "rolling")
    assert (len(answers), answers[-1]["set"]) == (20, ["0"])


def test_a_frame_is_not_known_by_its_headings():
    frame = pd.DataFrame({"prediction": [1.0], "label": 2.0, "column_names": "x"})
    assert qhat.replay(frame).answers["covered"].tolist() == [True]


@pytest.mark.parametrize("kind", [pl.Datetime("us"), pl.Datetime("ms", "Asia/Tokyo"), pl.Date], ids=str)
def test_an_infinite_timestamp_of_polars_costs_no_row(kind):
    until = pl.Series([0, None, 2**31 - 1 if kind == pl.Date else 2**63 - 1]).cast(kind)
    answers = qhat.replay(pl.DataFrame({"prediction": 1.0, "until": until}), keep_fields={"until": "until"}).answers
    assert answers["until"].is_null().to_list() == [False, True, True]


def test_a_doubt_about_a_frame_names_its_row():
    with pytest.raises(qhat.SetupError, match=r"^row 0: 01/02/2020 could be"):
        qhat.replay(pd.DataFrame({"prediction": [1.0], "time": "01/02/2020"}))


def test_a_kept_number_too_large_for_arrow_is_text():
    table = pa.table({"prediction": [1.0], "key": pa.array([2**63], pa.uint64())})
    assert qhat.replay(table, keep_fields={"key": "key"}).answers["key"].to_pylist() == [str(2**63)]


@pytest.mark.parametrize(
    ("x", "new"), [([0, 1], [0, 1]), ([5, 7], [5, 7]), (["a", "b"], [0, 1]), (["a", "a"], ["a", "a"])], ids=str
)
def test_full_conformal_takes_frames_with_any_headings(x, new):
    rows = np.random.default_rng(0).normal(size=(30, 3))
    expected = ridge_intervals(rows[:, :2], rows[:, 2], [[1, 2]])
    found = ridge_intervals(pd.DataFrame(rows[:, :2], columns=x), rows[:, 2], pd.DataFrame([[1, 2]], columns=new))
    assert found == pytest.approx(expected)


def test_full_conformal_takes_truth_values_beside_numbers():
    rows = np.random.default_rng(0).normal(size=(30, 2))
    found = ridge_intervals(pl.DataFrame({"a": rows[:, 0] > 0}), rows[:, 1], pl.DataFrame({"a": [1]}))
    assert found == pytest.approx(ridge_intervals(rows[:, :1] > 0, rows[:, 1], [[1]]))

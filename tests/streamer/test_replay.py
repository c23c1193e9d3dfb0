import gzip
import json
import re
import tracemalloc

import pytest

from qhat.files.arrival import in_order
from qhat.pipeline import Pipeline
from qhat.reading.pair import Pair
from qhat.settings.loading import Settings

TABLE = "label,prediction\n" + "".join(f"{i},0\n" for i in range(1, 21))


def test_an_event_log_is_answered_to_the_contract(replay):
    events = [{"id": "a1", "probs": {"dog": 0.3, "cat": 0.7}, "extra": float("nan")}, {"id": "a1", "label": "cat"}]
    summary, answers, _ = replay(events)
    assert answers == [{"id": "a1", "model": "default", "set": ["cat", "dog"], "qhat": None, "status": "warming_up"}]
    expected = {"predictions": 1, "labels": 1, "rejected": 0, "coverage": 1.0, "mean_size": 2.0, "alarms": []}
    assert expected.items() <= summary.items()


def test_bad_lines_are_numbered_and_the_run_goes_on(replay):
    huge = json.dumps({"id": "big", "prediction": 1, "pad": "x" * (4 << 20)})
    lines = ["garbage", '{"id": "a", "prediction": NaN}', "", huge, "[" * 100_000, "[]", {"id": "b", "prediction": 1}]
    summary, answers, err = replay(lines)
    assert summary["rejected_by_reason"] == {"malformed": 3, "bad_output": 1, "too_large": 1}
    assert [line.split(", ")[1].split(":")[0] for line in err.splitlines()] == [f"line {n}" for n in (1, 2, 4, 5, 6)]
    assert ([answer["id"] for answer in answers], summary["coverage"]) == (["b"], None)


@pytest.mark.parametrize("content", ["", "garbage\n", "label,prediction\n", "a,b\n1,2\n"])
def test_a_file_with_no_usable_line_fails(cli, tmp_path, content):
    (tmp_path / "file").write_text(content)
    code, out, err = cli("replay", tmp_path / "file", "--json")
    assert (code, out) == (2, "")
    assert "no usable line" in err or "no header" in err


@pytest.mark.parametrize("delay", [0, 5])
def test_a_rows_label_arrives_delay_predictions_later(replay, delay):
    summary, answers, _ = replay(TABLE, "--delay", delay, "--method", "rolling")
    assert [answer["status"] for answer in answers].index("ok") == 9 + delay
    assert summary["labels"] == 20


@pytest.mark.parametrize("form", ["table", "log"])
def test_a_calibration_file_fills_the_window_and_gets_no_answers(replay, tmp_path, form):
    log = [{"id": i, **part} for i in range(1, 21) for part in ({"label": i}, {"prediction": 0})]
    (tmp_path / "held").write_text(TABLE if form == "table" else "\n".join(map(json.dumps, log)))
    summary, answers, _ = replay([{"id": 1, "prediction": 0}], "--calibration", tmp_path / "held", "--method", "fixed")
    assert ([answer["qhat"] for answer in answers], summary["labels"]) == ([19], 0)


def test_a_model_can_have_its_own_calibration_file(replay, tmp_path):
    (tmp_path / "held").write_text(TABLE)
    (tmp_path / "qhat.toml").write_text(f"method = 'rolling'\n[models.eta]\ncalibration = '{tmp_path / 'held'}'")
    events = [{"id": 1, "model": "eta", "prediction": 0}, {"id": 2, "prediction": 0}]
    assert [answer["qhat"] for answer in replay(events, "--config", tmp_path / "qhat.toml")[1]] == [19, None]


def test_the_input_is_never_overwritten(cli, tmp_path):
    (tmp_path / "file").write_text(TABLE)
    assert "would overwrite" in cli("replay", tmp_path / "file", "--out", tmp_path / "file")[2]
    assert (tmp_path / "file").read_text() == TABLE


def test_a_cut_gzip_file_is_named(cli, tmp_path):
    (tmp_path / "file").write_bytes(gzip.compress(TABLE.encode())[:-12])
    assert "damaged gzip" in cli("replay", tmp_path / "file")[2]


def test_the_readable_summary_keeps_names_as_text(cli, tmp_path):
    (tmp_path / "file").write_text('{"id": 1, "model": "[red]\\u001b", "prediction": 0, "label": 1}')
    out = cli("replay", tmp_path / "file")[1]
    assert "[red]\\x1b" in out
    assert "100.0%" in out


def test_memory_stops_growing():
    pipeline = Pipeline(Settings({"max_settled": 100, "window": 100}).engine())
    rows = (("", Pair({"id": i, "prediction": 0}, {"id": i, "label": i % 97})) for i in range(15_000))
    used = []
    tracemalloc.start()
    for count, _ in enumerate(pipeline.pump(in_order(rows, None, Settings({"delay": 10})), 2), 1):
        if count % 5000 == 0:
            used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[2] - used[1] < 5000 * 4  # less than half a pointer per event


def test_the_demo_shows_the_contrast(cli, tmp_path):
    code, out, _ = cli("demo", "--report", tmp_path / "demo.html")
    assert "surfaces" in (tmp_path / "demo.html").read_text()
    fixed, ours = (float(part.split("%")[0]) for part in " ".join(out.split()).split("covered ")[1:])
    assert code == 0
    assert fixed < 80 < 88 < ours < 92
    plain, learned = (float(each) for each in re.findall(r"(?:threshold|score) +[\d.]+% +([\d.]+)%", out))
    assert learned > plain + 3

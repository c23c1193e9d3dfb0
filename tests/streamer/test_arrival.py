import gzip
import io
import json
import resource
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pyarrow
import pyarrow.parquet
import pytest

START = datetime(2026, 3, 1, tzinfo=UTC)
# Each label comes five and a half hours after its prediction, and the rows are in no order.
ROWS = [(f"r{i}", 0.5, i + 0.5, START + timedelta(hours=i), START + timedelta(hours=i + 5.5)) for i in range(30)][::-1]
SPELLINGS = {
    "ISO": datetime.isoformat,
    "ISO in another zone": lambda t: (t + timedelta(hours=2)).strftime("%Y-%m-%d %H:%M:%S+02:00"),
    "seconds": lambda t: str(t.timestamp()),
    "milliseconds": lambda t: str(int(t.timestamp() * 1000)),
    "slashes": lambda t: t.strftime("%Y/%m/%d %H:%M"),
    "dots": lambda t: t.strftime("%d.%m.%Y %H:%M"),
    "words": lambda t: t.strftime("%d %b %Y %I:%M %p"),
}


def table(spell=datetime.isoformat, header="id,prediction,label,Prediction Time,label_time"):
    return header + "\n" + "".join(f"{id},{p},{y},{spell(a)},{spell(b)}\n" for id, p, y, a, b in ROWS)


@pytest.fixture
def clean(replay):
    summary, answers, _ = result = replay(table())
    assert ([answer["status"] for answer in answers].index("ok"), answers[0]["id"], summary["labels"]) == (14, "r0", 30)
    return result


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_labels_arrive_at_their_times_however_spelt(replay, clean, spelling):
    assert replay(table(SPELLINGS[spelling])) == clean


def test_a_date_that_could_be_swapped_needs_its_order(replay, clean, cli, tmp_path):
    assert replay(table(lambda t: t.strftime("%m/%d/%Y %H:%M")), "--date-order", "mdy") == clean
    assert "line 2: 03/02/2026 05:00 could be day first or month first" in cli("replay", tmp_path / "input")[2]


def test_times_expire_predictions_and_a_bad_one_spoils_one_row(replay):
    summary, _, err = replay(table() + "x,1,1,yesterday,soon\n", "--max-wait", "5h")
    assert (summary["expired"], summary["labels"], summary["rejected"]) == (30, 0, 1)
    assert "line 32: a time must be" in err


def test_columns_are_mapped_like_fields(replay, clean):
    flags = ["--prediction-fields=id=ref", '--prediction-fields=prediction="y hat"', "--prediction-fields=time=made"]
    flags += ["--label-fields=label=actual", "--label-fields=time=known"]
    assert (
        replay("Export\n" + table(header="REF,Y hat,Actual,made,known").replace(",", ";").replace(".5;", ",5;"), *flags)
        == clean
    )


def test_parquet(replay, clean):
    data = io.BytesIO()
    pyarrow.parquet.write_table(
        pyarrow.table(
            dict(zip(("id", "prediction", "label", "time", "label_time"), zip(*ROWS, strict=True), strict=True))
        ),
        data,
    )
    assert replay(data.getvalue()) == clean


@pytest.mark.parametrize("timed", [True, False])
def test_labels_in_a_file_of_their_own(cli, clean, tmp_path, timed):
    (tmp_path / "p").write_text(
        "id,prediction"
        + ",time" * timed
        + "\n"
        + "".join(f"{id},{p}" + f",{a}" * timed + "\n" for id, p, _, a, _ in ROWS[::-1])
    )
    (tmp_path / "l").write_text(
        "id;label"
        + ";time" * timed
        + "\n"
        + "".join(f"{id};{y}".replace(".", ",") + f";{b}" * timed + "\n" for id, _, y, _, b in ROWS)
    )
    _, out, err = cli("replay", tmp_path / "p", tmp_path / "l", "--json", "--delay", 0 if timed else 5)
    summaries = [each | {"alarms": [alarm["at"] for alarm in each["alarms"]]} for each in (json.loads(out), clean[0])]
    assert (summaries[0], err) == (summaries[1], "")


def test_a_lone_probability_column(replay, cli, tmp_path):
    summary, answers, _ = replay("probability,label\n0.25,TRUE\n0.5,0\n")
    assert (answers[0]["set"], list(summary["models"]["default"]["classes"])) == (["0", "1"], ["1", "0"])
    (tmp_path / "one").write_text("p_fraud,label\n0.25,1\n")
    assert "name it probability" in cli("replay", tmp_path / "one")[2]


def capped(data):
    """Replay standard input in a process that cannot take much memory or CPU."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (900 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = [sys.executable, "-m", "qhat", "replay", "-", "--json"]
    return subprocess.run(command, input=data, capture_output=True, preexec_fn=cap, env={"OPENBLAS_NUM_THREADS": "1"})


def test_standard_input(clean):
    assert json.loads(capped(gzip.compress(table().encode())).stdout) == clean[0]


@pytest.mark.parametrize(("byte", "words"), [(b"7", b"a line of over 64 MiB"), (b"\n", b"empty lines in a row")])
def test_a_gzip_bomb_is_refused(byte, words):
    result = capped(gzip.compress(byte * (1 << 24)) * 1024)  # 16 GiB
    assert result.returncode == 2
    assert words in result.stderr


def test_a_long_run_of_silence_before_the_first_label_is_still_timed(replay):
    rows = "".join(f"0.1,,{1.7e9 + i},\n" for i in range(1500)) + "0.9,1,1700001500,1700001501\n0.1,,1700009999,\n"
    summary = replay("probability,label,time,label_time\n" + rows, "--default-label", 0, "--max-wait", 100)[0]
    assert (summary["labels"], summary["models"]["default"]["default_labels"], summary["pending"]) == (1501, 1500, 1)


def test_a_row_with_no_readable_time_spoils_no_other(replay):
    summary, _, err = replay("prediction,label,time,label_time\n1,1,2026-01-01,2026-01-02\n1,1,Total,Total\n")
    assert (summary["labels"], summary["rejected"], "line 3" in err) == (1, 1, True)

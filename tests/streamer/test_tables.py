import gzip
import json

import numpy as np
import pytest

ROWS = [(["cat", "dog"][i % 3 == 0], f"{0.5 + i / 50:.2f}", f"{0.5 - i / 50:.2f}") for i in range(24)]
CLEAN = "label,p_cat,p_dog\n" + "".join(",".join(row) + "\n" for row in ROWS)
LINES = CLEAN.splitlines()
RECORDS = [{"label": label, "p_cat": float(cat), "p_dog": float(dog)} for label, cat, dog in ROWS]
FORMS = {
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "padding": CLEAN.replace(",", " , "),
    "capitals": CLEAN.replace("label,p_cat,p_dog", "Label,P_cat,P_dog").replace("\ncat", "\nCAT"),
    "title and empty rows": "Scores, March\n,,\n" + CLEAN.replace("\ndog", "\n,,\n\ndog"),
    "pandas index": "\n".join(f"{i - 1 if i else ''},{line}" for i, line in enumerate(LINES)),
    "R row names": "\n".join(f'"{i}",{line}' if i else line for i, line in enumerate(LINES)),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "repeated header": "\n".join([*LINES[:9], LINES[0], *LINES[9:]]),
    "percentages": "\n".join([LINES[0], *(f"{y},{float(a):.0%},{float(b):.0%}" for y, a, b in ROWS)]),
    "a cell of several lines": "\n".join(
        f'{line},"a ""b"",\nc, d"' if i else f"{line},note" for i, line in enumerate(LINES)
    ),
    "Windows-1252 in an unused column": "\n".join(f"{line},caf\xe9" for line in LINES).encode("cp1252"),
    "a p-value": "\n".join(f"{line},{'1e-9' if i else 'p_value'}" for i, line in enumerate(LINES)),
    "another stray p_ column": "\n".join(f"{line},{i / 1000 or 'p_churn'}" for i, line in enumerate(LINES)),
    "a stray p_ column of text": "\n".join(f"{line},{'Ann' if i else 'p_name'}" for i, line in enumerate(LINES)),
    "a JSON array": json.dumps(RECORDS, separators=",:"),
    "an indented JSON array": json.dumps(RECORDS, indent=2),
    "predicted class": "\n".join(f"{line},{'cat' if i else 'prediction'}" for i, line in enumerate(LINES)),
}


@pytest.mark.parametrize("form", FORMS)
def test_everyday_forms_give_the_clean_result(replay, form):
    clean = replay(CLEAN)
    assert clean[0]["labels"] == 24
    assert replay(FORMS[form]) == clean


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ('label,prediction\n"1,234",0.5\n', []),
        ("label;prediction\n1.234;0,5\n", []),
        ("label;prediction\n1 234;0,5\n", []),
        ("label;prediction\n(1.234,00);0,5-\n", []),
        ("label;prediction\n1.234;0\n", ["--decimal", ","]),
    ],
)
def test_thousands_marks(replay, text, flags):
    assert replay(text, "--alpha", 0.5, "--method", "rolling", *flags)[0]["models"]["default"]["qhat"] in (1233.5, 1234)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"label;prediction\n1.234;2\n", "line 2: 1.234 could have a decimal mark or a thousands mark"),
        (b"label,Label,prediction\n1,2,3\n", "two columns named 'Label'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("group,prediction,label\ncaf\xe9,1,1\n".encode("cp1252"), "line 2: column 'group' is not UTF-8"),
        (b'[\n{"prediction": 1},', "starts as a JSON array"),
    ],
)
def test_an_ambiguous_file_is_refused_by_name(cli, tmp_path, content, words):
    (tmp_path / "file").write_bytes(content)
    code, _, err = cli("replay", tmp_path / "file")
    assert code == 2
    assert words in err


def test_bad_rows_spoil_no_other(replay):
    summary, _, err = replay('label,prediction\n1,2\n1,2,5\n"1,2\n1,abc\nNA,3\n4,\n5,6\n')
    assert (summary["predictions"], summary["labels"], summary["rejected"]) == (3, 2, 4)
    assert "line 3: the row has 3 cells" in err


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("label,logit_a,logit_b\na,2.5,-1\n", "set"),
        ("Label,Lower,Upper,Horizon,Group\n1,0,2,7,eu\n", "interval"),
        ('box,label\n"[0, 0, 4, 4]","[1, 1, 5, 5]"\n', "box"),
        ("answers;label\n['Paris', '7'];7\n", "answers"),
        ('claims\tlabel\n{"it rains": 0.9}\t[True]\n', "claims"),
    ],
)
def test_tables_of_other_outputs(replay, text, field):
    summary, (answer,), _ = replay(text)
    assert (field in answer, summary["labels"], summary["coverage"]) == (True, 1, 1)


@pytest.mark.parametrize("where", ["!is_test", "fold < `1`", "fold != `1`", "env == 'prod'"])
def test_a_filter_sees_numbers_and_truth_values_and_drops_the_whole_row(replay, where):
    summary = replay(
        "is_test,fold,env,prediction,label\nFalse,0,prod,1,2\nTRUE,1,dev,1,2\n", f"--prediction-fields=where={where}"
    )[0]
    assert [summary[key] for key in ("predictions", "labels", "filtered", "rejected", "unmatched_labels")] == [
        1,
        1,
        1,
        0,
        0,
    ]


def test_what_a_data_frame_makes_of_whole_numbers_and_gaps(replay):
    text = "id,probability,label\n7.0,0.5,1.0\n1e+05,0.5,nan\n1.10,0.5,None\n"
    summary, answers, _ = replay(text, "--classes=ok,fraud", "--rename-labels=1=fraud")
    assert ([each["id"] for each in answers], summary["labels"], summary["coverage"]) == (["7", "100000", "1.10"], 1, 1)


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("region,prediction,label\neu,1,1\n", ["--prediction-fields=group=regoin"], "group is mapped to 'regoin'"),
        ("time,label_time,prediction,label\n46023.5,46033.5,1,2\n", [], "a spreadsheet's days"),
        ("p_a,p_b,label\n.8,.2,0\n", ["--calibration", "file"], "not among the classes"),
    ],
)
def test_what_would_be_misread_is_refused(cli, tmp_path, monkeypatch, text, flags, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text(text)
    assert words in cli("replay", "file", *flags)[2]


def test_a_rare_class_is_no_stray_column(replay):
    rows = np.random.default_rng(0).dirichlet([50, 50, 0.1], 50).round(3)
    answers = replay("p_a,p_b,p_c\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))[1]
    assert sorted(answers[0]["set"]) == ["a", "b", "c"]


@pytest.mark.parametrize("heading", [".pred", "y hat", "MODEL-lo-90", "fit.mean", "0"])
def test_a_path_that_is_a_heading_means_that_column(replay, heading):
    flags = f"--prediction-fields=prediction={heading}", "--label-fields=label=y-true", "--alpha=0.5"
    assert replay(f"{heading},y-true\n1.5,2\n", *flags)[0]["models"]["default"]["qhat"] == 0.5


@pytest.mark.parametrize(
    "content", ["id,prediction,label\n" + "a,1,2\n" * 3, [{"id": "a", "prediction": 1, "label": 2}] * 3]
)
def test_the_index_of_a_row_counts_through_the_file(replay, content):
    summary, answers, _ = replay(content, "--prediction-fields=id=_index")
    assert ([answer["id"] for answer in answers], summary["labels"]) == (["0", "1", "2"], 3)


def test_a_bad_label_is_placed_in_its_own_file(cli, tmp_path):
    (tmp_path / "outputs").write_text("id,prediction\na,1\nb,1\n")
    (tmp_path / "truths").write_text("id,label\nb,oops\na,1\n")
    assert "truths, line 2: label must be a number" in cli("replay", tmp_path / "outputs", tmp_path / "truths")[2]


def test_a_backtest_waits_as_long_as_its_labels_take(replay):
    text = "cutoff,ds,prediction,label\n" + "".join(f"{2000 + i}-01-01,{2001 + i}-01-01,10,{i}\n" for i in range(11))
    flags = "--prediction-fields=time=cutoff", "--label-fields=time=ds"
    assert (replay(text, *flags)[0]["labels"], replay(text, *flags, "--max-wait=7d")[0]["labels"]) == (11, 0)

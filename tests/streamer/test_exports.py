"""Tables under the headings of other tools, long tables of quantiles, and `qhat compare`."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from qhat import SetupError
from qhat.files import Source, columns
from qhat.settings.loading import Settings
from tests.simulation import classifier
from tests.streamer.test_mapping import Pipe

RANDOM = np.random.default_rng(0)
PROBS, TRUTH = classifier(RANDOM, 300)
P, BINARY = PROBS[:, 0], (TRUTH == 0).astype(int)
NAMES, GUESS = np.array(["a", "b", "c"]), RANDOM.normal(50, 10, 300)
ACTUAL, DAYS = GUESS + RANDOM.normal(size=300), pd.date_range("2026-01-01", periods=300)
LATER = DAYS + pd.Timedelta(days=2)


def by_class(prefix, names=NAMES):
    return {f"{prefix}{name}": PROBS[:, index] for index, name in enumerate(names)}


CLASSES, NUMBERED = {**by_class("p_"), "label": NAMES[TRUTH]}, {**by_class("p_", "012"), "label": TRUTH}
TWO, POINT = {"probability": P, "label": BINARY}, {"prediction": GUESS, "label": ACTUAL}
BAND = {"lower": GUESS - 1, "upper": GUESS + 1, "label": ACTUAL}
TIMES = {"prediction_time": DAYS, "label_time": LATER}
NIXTLA = {"unique_id": "s", "ds": LATER, "cutoff": DAYS, "y": ACTUAL, "ETS": GUESS}
KNOWN = {
    "scikit-learn": ({**by_class("", "012"), "y_test": TRUTH}, NUMBERED),
    "scikit-learn, named": ({**by_class(""), "species": NAMES[TRUTH], "mine": NAMES[PROBS.argmax(1)]}, CLASSES),
    "scikit-learn, regression": ({"age": P, "y_true": ACTUAL, "y_pred": GUESS}, POINT),
    "scikit-learn, our names": ({**by_class("proba_", "012"), "prediction": PROBS.argmax(1), "label": TRUTH}, NUMBERED),
    "NannyML": (
        {"id": range(1, 301), "timestamp": DAYS, "y_pred_proba": P, "y_pred": (P > 0.5) * 1, "y_true": BINARY},
        TWO,
    ),
    "NannyML, classes": (
        {**by_class("y_pred_proba_"), "y_pred": NAMES[PROBS.argmax(1)], "y_true": NAMES[TRUTH]},
        CLASSES,
    ),
    "tidymodels": ({"id": "Fold1", ".pred_class": "a", **by_class(".pred_"), ".row": 1, "kind": NAMES[TRUTH]}, CLASSES),
    "tidymodels, regression": (
        {".pred": GUESS, ".row": range(300), "price": ACTUAL, ".resid": ACTUAL - GUESS, ".config": "m"},
        POINT,
    ),
    "H2O": ({"predict": PROBS.argmax(1), **by_class("p", "012"), "response": TRUTH}, NUMBERED),
    "Nixtla": (
        {**NIXTLA, "ETS-lo-90": GUESS - 1, "ETS-hi-90": GUESS + 1, "ETS-lo-50": 0, "ETS-hi-50": 1},
        BAND | TIMES,
    ),
}
UNSURE = {
    "two models": ({**NIXTLA, "ARIMA": GUESS + 9}, POINT | TIMES, 2),
    "either class": ({"y_prob": P, "y_true": np.where(BINARY, "yes", "no")}, None, 2),
    "other names": ({"the 'estimate'": GUESS, "actual": ACTUAL}, POINT, 1),
    "classes": ({"y_pred": PROBS.argmax(1), "y_true": TRUTH}, None, 1),
    "two labels": ({"y_pred": GUESS, "y_true": ACTUAL, "target": GUESS * 2}, POINT, 2),
}


def answers(replay, table, *flags):
    summary, found, _ = replay(pd.DataFrame(table).to_csv(), *flags)
    return summary["labels"], summary["misses"], [each.get("set", each.get("interval")) for each in found]


@pytest.mark.parametrize("tool", KNOWN)
def test_a_known_export_is_read_as_the_same_table_in_our_names(replay, tool, caplog):
    theirs, ours = KNOWN[tool]
    assert answers(replay, theirs, "--method", "rolling") == answers(replay, ours, "--method", "rolling")
    assert "is read as with --prediction-fields" in caplog.text


@pytest.mark.parametrize("case", UNSURE)
def test_otherwise_each_reading_is_offered_as_a_command_that_works(cli, replay, tmp_path, case):
    theirs, ours, count = UNSURE[case]
    pd.DataFrame(theirs).to_csv(path := tmp_path / "an export.csv", index=False)
    code, _, err = cli("replay", path)
    commands = [shlex.split(line)[1:] for line in err.splitlines()[1:]]
    assert (code, len(commands)) == (2, count), err
    summaries = [json.loads(cli(*words, "--json")[1]) for words in commands]
    assert [each["labels"] for each in summaries] == [300] * count
    assert ours is None or summaries[0]["misses"] == answers(replay, ours)[1]


def test_a_label_under_another_name_is_pointed_out(replay, caplog):
    assert answers(replay, {"id": range(300), "prediction": GUESS, "actual": ACTUAL})[0] == 0
    assert "add --label-fields label=actual" in caplog.text


LEVELS = {0.01: -9, 0.05: -2, 0.25: -1, 0.5: 0, 0.75: 1, 0.95: 2, 0.99: 9}


@pytest.mark.parametrize(
    ("flags", "reach"), [([], 2), (["--alpha", 0.5], 1), (["--alpha", 0.25, "--side", "upper"], 1)]
)
def test_long_quantiles_in_any_order_are_the_levels_nearest_the_target(replay, flags, reach):
    long = pd.concat(
        pd.DataFrame({"location": range(300), "output_type_id": level, "value": GUESS + shift, "observed": ACTUAL})
        for level, shift in LEVELS.items()
    )
    assert answers(replay, long, *flags) == answers(
        replay, BAND | {"lower": GUESS - reach, "upper": GUESS + reach}, *flags
    )


def test_quantiles_in_one_message():
    pipe, rows = Pipe(alpha=0.5), [{"id": "a", "quantile": level, "prediction": at} for level, at in LEVELS.items()]
    assert len(pipe.send("p", rows)) == 1
    pipe.send("l", {"id": "a", "label": 4})
    assert pipe.send("p", [each | {"id": "b"} for each in rows])[0]["interval"] == [-4, 4]
    assert "one message" in pipe.send("p", rows[0] | {"id": "c"})[0]["message"]


CELLS = st.sampled_from(
    ["1", "2", "0.5", "0.25", "7.0", "007", "", "NA", "nan", "1_0", "50%", "a", "[1]", "1e+05", "-3"]
)
HEADS = [
    ("id,prediction,sigma,group,label", {}),
    ("id,prediction,other,label,time", {}),
    ("id,p_a,p_1,label,label_time", {}),
    ("id,label,model,horizon,time", {}),
    ("n,x,y,label,at", {"prediction_fields": {"id": "n", "probs": "{u: x, v: y}", "time": "at"}, "context": "x"}),
    ("id,n,x,y,z", {"prediction_fields": {"prediction": "x"}, "label_fields": {"id": "n", "label": "y", "model": "z"}}),
]


@example(HEADS[1], [(1, "")], True)
@given(st.sampled_from(HEADS), st.lists(st.tuples(st.integers(0, 4), CELLS), max_size=30), st.booleans())
def test_rows_are_read_alike_with_templates_and_without(tmp_path, monkeypatch, head, changes, predictions):
    usual = ["1", "0.5", "0.5", "1", "2"]
    rows = [row for place, cell in changes for row in ([*usual[:place], cell, *usual[place + 1 :]], usual)]
    (path := tmp_path / "table.csv").write_text("\n".join([head[0], *map(",".join, rows)]))

    def read():
        try:
            with Source(str(path), Settings(head[1])) as source:
                parts = ("prediction", "label", "predicted_at", "labelled_at", "args")
                return [[getattr(pair, part, None) for part in parts] for _, pair in source.rows(predictions)]
        except SetupError as error:
            return str(error)

    quick = read()
    with monkeypatch.context() as patched:
        patched.setattr(columns.Columns, "plan", lambda _: None)
        assert read() == quick


def test_compare_chooses_what_fits_the_groups_and_agrees_with_replay(cli, replay, tmp_path):
    random = np.random.default_rng(0)
    scale = random.choice([1, 1, 1, 6], 4000)
    text = pd.DataFrame({"group": scale, "prediction": 0, "label": scale * random.normal(size=4000)}).to_csv()
    (tmp_path / "in.csv").write_text(text)
    results = {each["flags"]: each for each in json.loads(cli("compare", tmp_path / "in.csv", "--json")[1])}
    rolling = results[flags := "--method rolling --score residual"]
    summary = replay(text, *flags.split())[0]
    assert (rolling["coverage"], rolling["interval_score"]) == (summary["coverage"], summary["interval_score"])
    assert (rolling["worst_slice"], rolling["worst_coverage"] < 0.7) == ("group 6", True)
    (chosen,) = (flags for flags, each in results.items() if each["chosen"])
    assert chosen in ("", "--by group")
    assert f"Use {chosen or 'the default settings'}." in cli("compare", tmp_path / "in.csv")[1]


def test_a_hub_has_several_models_and_other_kinds_of_row(replay):
    rows = [(model, "quantile", level, shift) for model in "ab" for level, shift in LEVELS.items()] + [
        ("a", "sample", 2, 0)
    ]
    frame = pd.DataFrame(rows, columns=["model_id", "output_type", "output_type_id", "value"]).assign(observed=1)
    summary = replay(frame.to_csv())[0]
    assert (list(summary["models"]), summary["labels"], summary["rejected"], summary["filtered"]) == (
        ["a", "b"],
        2,
        0,
        1,
    )

"""Data frames, reports, tensors, river's models and full conformal prediction."""

import html
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from playwright.sync_api import expect
from river import checks, datasets, evaluate, linear_model, metrics, naive_bayes, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import qhat
from qhat import Monitor, full
from qhat.river import ConformalClassifier, ConformalRegressor
from tests.helpers import residuals, rolling, teach, tolerance
from tests.simulation import classifier


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frame_gives_the_answers_of_its_file(replay, kind):
    probs, labels = classifier(np.random.default_rng(0), 600)
    times = 1.8e9 + np.random.default_rng(0).permutation(600) * 60
    table = {f"p_{i}": probs[:, i].tolist() for i in range(3)} | {"label": [None, *labels[1:].tolist()]}
    table |= {"prediction_time": times.astype("datetime64[s]").tolist(), "label_time": (times + 900).tolist()}
    table["p_0"][5] = 7.0
    summary, answers, _ = replay(pd.DataFrame(table).to_csv())
    result = qhat.replay(kind(table))
    assert (type(result.answers), list(result.errors)) == (kind, [5])
    assert result.answers["row"].to_list() == [row for row in range(600) if row != 5]
    assert result.answers["set"].to_list() == [
        each["set"] for each in sorted(answers, key=lambda each: int(each["id"]))
    ]
    assert result.answers["covered"].to_list().count(False) == summary["misses"] > 0
    assert f"Coverage {summary['coverage']:.1%}" in repr(result)


def test_an_id_that_is_used_again_keeps_each_label_in_its_row():
    times = {"prediction_time": [1e9, 1.1e9], "label_time": [1e9 + 1, 1.1e9 + 1]}
    frame = pd.DataFrame({"id": "a", "prediction": 0, "label": [1, 300], **times})
    assert qhat.replay(frame, max_wait="3d").answers["label"].to_list() == [1, 300]


def test_a_frame_under_other_names_gets_advice_in_python():
    frame = pd.DataFrame({"guess": [1.5, 2.5], "actual": [1, 2]})
    with pytest.raises(qhat.SetupError, match=r"qhat\.replay") as raised:
        qhat.replay(frame)
    assert eval(str(raised.value).splitlines()[-1]).answers["label"].to_list() == [1, 2]


def test_a_report_prints_in_words_and_shows_as_plots_in_which_names_stay_text(page):
    name = "<b>x</b>"
    report = teach(rolling(), residuals(range(100), group=name)).report()
    assert "100 predictions, 100 labels" in repr(report)
    assert len(repr(report)) < 500
    frame = pd.DataFrame({"prediction": 0, "label": np.arange(100), "group": name})
    for shown in (report._repr_mimebundle_()["text/html"], qhat.replay(frame)._repr_html_()):
        page.set_content(shown)
        expect(page.frame_locator("iframe").locator(".main-svg").first).to_be_visible()
        expect(page.frame_locator("iframe").get_by_text(html.unescape(name)).first).to_be_attached()


def test_a_label_is_in_an_answer_however_it_is_spelt():
    monitor = teach(rolling(alpha=0.5), [({"probability": 0.9}, 1)] * 3 + residuals([2] * 3, model="eta"))
    answer, interval = monitor.predict_one("a", probability=0.95), monitor.predict_one("b", prediction=0, model="eta")
    assert [each in answer for each in (1, True, np.int64(1), "1", 1.0, 0, False)] == [True] * 5 + [False] * 2
    assert [each in interval for each in (-2, 0, 2.1)] == [True, True, False]


class Tensor:
    """As PyTorch's is on a GPU, or with a gradient, where numpy cannot read it."""

    def __init__(self, values):
        self.tolist, self.detach, self.shape = lambda: values, lambda: self, np.shape(values)

    def __getitem__(self, index):
        return Tensor(self.tolist()[index])

    def __array__(self, *_, **__):
        raise TypeError("can't convert")


def test_tensors_are_read_as_they_are():
    monitor = Monitor(alpha=0.5)
    monitor.calibrate(Tensor([1, 1, 1]), probs=Tensor([[0.2, 0.8]] * 3))
    assert monitor.predict_one(Tensor(1), probs=Tensor([0.1, 0.9])).set == ["1"]
    assert monitor.predict_many(Tensor([2]), logits=Tensor([[3.0, 0.0]]))[0].set == ["0"]
    monitor.predict_one(3, prediction=Tensor(0.5), model="eta")
    for id in (1, 2, 3):
        monitor.learn_one(id, Tensor([1]) if id == 2 else Tensor(1))
    assert (monitor.report().totals.coverage.misses, monitor.report("eta").threshold) == (1, 0.5)


@pytest.mark.parametrize(
    ("wrapper", "model", "data", "metric"),
    [
        (ConformalClassifier, naive_bayes.GaussianNB(), datasets.Phishing(), metrics.Accuracy()),
        (
            ConformalRegressor,
            preprocessing.StandardScaler() | linear_model.LinearRegression(),
            datasets.synth.Friedman(0),
            metrics.MAE(),
        ),
    ],
)
def test_a_model_of_river_is_validated_with_late_labels(wrapper, model, data, metric):
    rows, wrapped = list(data.take(1250)), wrapper(model, alpha=0.2).clone()
    scores = [
        evaluate.progressive_val_score(rows, each, metric.clone(), delay=30).get() for each in (wrapped, model.clone())
    ]
    totals = wrapped.monitor.report().totals
    assert scores[0] == scores[1]
    assert totals.coverage.labels >= 1200
    assert totals.coverage.overall == pytest.approx(0.8, abs=tolerance(0.2, 1200))
    assert wrapped.answer_one(rows[0][0]).status == "ok"


def test_full_conformal_covers_with_nineteen_labels():
    random, trials, hits = np.random.default_rng(0), 400, []
    for _ in range(trials):
        x, labels = random.normal(size=(20, 3)), random.integers(0, 2, 20)
        y = x[:, 0] + random.standard_t(2, 20)
        ((low, high),) = full.ridge_intervals(x[1:], y[1:], x[:1], alpha=0.2)
        x[:, 0] += labels
        hits.append(
            (low <= y[0] <= high, labels[0] in full.predict_sets(GaussianNB(), x[1:], labels[1:], x[:1], 0.2)[0])
        )
    assert np.mean(hits, axis=0) == pytest.approx(0.8, abs=tolerance(0.2, trials))


@pytest.mark.parametrize("far", [1, 4])
def test_the_closed_form_has_the_ends_that_refitting_gives(far):
    random = np.random.default_rng(0)
    x, y, new = random.normal(size=(19, 2)), random.normal(size=19), far * np.ones((1, 2))

    def kept(label):
        features, labels = np.vstack([x, new]), np.append(y, label)
        errors = np.abs(labels - Ridge(3.0).fit(features, labels).predict(features))
        return (errors[:-1] >= errors[-1]).sum() >= 4

    ((low, high),) = full.ridge_intervals(x, y, new, alpha=0.2, penalty=3)
    assert [kept(each) for each in (low - 1e-6, low + 1e-6, high - 1e-6, high + 1e-6)] == [False, True, True, False]
    assert full.ridge_intervals(x[:3], y[:3], new).tolist() == [[-math.inf, math.inf]]


@pytest.mark.parametrize("wrapper", [ConformalClassifier, ConformalRegressor])
def test_a_wrapper_passes_the_checks_of_river_and_its_clone_is_untrained(wrapper):
    inner = naive_bayes.GaussianNB() if wrapper is ConformalClassifier else linear_model.LinearRegression()
    model = wrapper(inner.clone(), alpha=0.2)
    model.learn_one({"x": 1.0}, 1)
    clone = model.clone()
    assert (clone.model.predict_one({"x": 1.0}), clone.settings) == (inner.predict_one({"x": 1.0}), {"alpha": 0.2})
    checks.check_estimator(wrapper(**next(wrapper._unit_test_params())))


@pytest.mark.parametrize(
    ("rows", "delay"),
    [(datasets.TrumpApproval(), 0), (datasets.synth.Friedman(seed=0).take(1000), 15)],
    ids=["now", "late"],
)
def test_as_the_last_step_of_a_pipeline_each_event_has_one_answer_and_its_own_label(rows, delay):
    records, rows = [], list(rows)
    wrapper = ConformalRegressor(linear_model.LinearRegression(), outcomes=records.append)
    pipeline, predicted = preprocessing.StandardScaler() | wrapper, []
    for x, y in rows[:200]:
        pipeline.learn_one(x, y)
    records.clear()
    for step, (x, _) in enumerate(rows[200:]):
        predicted.append(pipeline.predict_one(x))
        if step >= delay:
            pipeline.learn_one(*rows[200 + step - delay])
    assert wrapper.monitor.report().totals.predictions == len(rows)
    pairs = set(zip(predicted, (y for _, y in rows[200:]), strict=True))
    assert sum((each["prediction"], each["label"]) in pairs for each in records) == len(predicted) - delay


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_full_conformal_matches_the_columns_of_frames_by_name(kind):
    random = np.random.default_rng(0)
    x = {"size": random.normal(size=40), "age": random.integers(0, 90, 40)}
    y = 5 * x["size"] + random.normal(size=40)
    new = {"age": [30.5, 60.0], "size": [1.0, -1.0]}
    expected = full.ridge_intervals(np.column_stack([x["size"], x["age"]]), y, [[1.0, 30.5], [-1.0, 60.0]])
    assert full.ridge_intervals(kind(x), y, kind(new)) == pytest.approx(expected)
    by_name = make_pipeline(make_column_transformer(("passthrough", ["size"])), GaussianNB())
    assert full.predict_sets(by_name, kind(x), y > 0, kind(new)) == [[True], [False]]
    with pytest.raises(qhat.SetupError, match="only one of them has"):
        full.ridge_intervals(kind(x), y, kind({"size": [1.0], "weight": [2.0]}))


def test_the_missing_values_of_pandas_are_no_names():
    frame = pd.DataFrame({"id": pd.array(["a", None, None]), "prediction": 0.0, "label": 1.0}).convert_dtypes()
    frame["group"] = pd.array([None, "x", "x"], "string")
    result = qhat.replay(frame)
    assert (list(result.answers["id"]), list(result.errors)) == (["a"], [1, 2])
    assert result.reports["default"].totals.groups == {}
    monitor = Monitor()
    monitor.predict_one("one", prediction=0, group=pd.NA)
    monitor.predict_many([1, 2, 3], prediction=frame["prediction"], group=frame["group"])
    monitor.predict_many([4, 5], prediction=[0, 0], group=pd.Series(["x", None], dtype="str"))
    monitor.learn_many(["one", 1, 2, 3, 4, 5], [0] * 6)
    assert {key: each.labels for key, each in monitor.report().totals.groups.items()} == {"x": 3}


def test_a_table_of_pyarrow_is_a_frame():
    columns = {"p_a": [0.2, 0.9] * 20, "p_b": [0.8, 0.1] * 20, "label": ["b", "a"] * 20}
    answers = qhat.replay(pa.table(columns)).answers
    assert answers.to_pydict() == qhat.replay(pl.DataFrame(columns)).answers.to_dict(as_series=False)
    probs = pa.table({"b": [0.8], "a": [0.2]})
    assert Monitor().predict_many(pa.array([7]), probs=probs)[0].set == ["b", "a"]

"""Data frames, reports, tensors, river's models and full conformal prediction."""

import html
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from playwright.sync_api import expect
from river import datasets, evaluate, linear_model, metrics, naive_bayes, preprocessing
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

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

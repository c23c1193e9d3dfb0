"""What particular scores and options must do."""

import crepes
import numpy as np
import pytest
from mapie.classification import SplitConformalClassifier
from sklearn.base import BaseEstimator, ClassifierMixin

from qhat import Monitor, Rejected
from qhat_core.catalogue import METHODS
from tests.core.tasks import classify, overconfident_logits
from tests.helpers import residuals, rolling, teach, tolerance
from tests.streamer.test_store import Stored


def sample(n, seed, classes=6):
    random = np.random.default_rng(seed)
    probs = random.dirichlet([0.8] * classes, n)
    return probs, (random.random((n, 1)) > probs.cumsum(axis=1)[:, :-1]).sum(axis=1)


def our_sets(held, held_labels, probs, **settings):
    monitor = Monitor(method="fixed", alpha=0.125, **settings)
    monitor.calibrate(held_labels, probs=held)
    answers = monitor.predict_many(range(len(probs)), probs=probs)
    return np.array([[str(c) in answer.set for c in range(probs.shape[1])] for answer in answers])


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose features are its probabilities."""

    def fit(self, x, y):
        self.classes_ = np.arange(x.shape[1])
        return self

    def predict_proba(self, x):
        return x

    def predict(self, x):
        return x.argmax(axis=1)


def test_lac_agrees_with_mapie():
    (held, labels), probs = sample(503, 0), sample(300, 1)[0]
    peer = SplitConformalClassifier(Given().fit(held, labels), 0.875, "lac", prefit=True).conformalize(held, labels)
    assert (our_sets(held, labels, probs) == peer.predict_set(probs)[1][:, :, 0]).all()


@pytest.mark.parametrize("by", [None, "class"])
@pytest.mark.parametrize("score", ["lac", "aps"])
def test_sets_agree_with_crepes(score, by):
    def scores(probs):  # crepes calibrates any score, so APS is written out here from its definition
        return (
            1 - probs if score == "lac" else (probs[:, None, :] * (probs[:, None, :] >= probs[:, :, None])).sum(axis=2)
        )

    (held, labels), probs = sample(500, 0), sample(300, 1)[0]
    peer = crepes.ConformalClassifier().fit(scores(held)[np.arange(500), labels], bins=labels if by else None)
    columns = [
        peer.predict_p(scores(probs), bins=np.full(300, c) if by else None, smoothing=False)[:, c] for c in range(6)
    ]
    settings = {"score": score, "randomise": False, "by": by, "alpha": 0.25}
    monitor = Monitor(method="fixed", p_values=True, **settings)
    monitor.calibrate(labels, probs=held)
    for answer, p_values in zip(monitor.predict_many(range(300), probs=probs), np.transpose(columns), strict=True):
        # The last class sums to 1, where round-off alone orders the peer's scores.
        sure = [c for c in range(6) if score == "lac" or c != probs[int(answer.id)].argmin()]
        assert [answer.more["p_values"][str(c)] for c in sure] == pytest.approx(p_values[sure])
        assert [str(c) in answer.set for c in sure] == list(p_values[sure] > 0.25)


def test_unrandomised_aps_agrees_with_mapie_but_for_the_class_that_crosses_qhat():
    """MAPIE adds the class that crosses the threshold, or else keeps the top one: its sets are never smaller."""
    (held, labels), probs = sample(500, 0), sample(300, 1)[0]
    peer = SplitConformalClassifier(Given().fit(held, labels), 0.875, "aps", prefit=True, random_state=0).conformalize(
        held, labels
    )
    theirs = peer.predict_set(probs, conformity_score_params={"include_last_label": True})[1][:, :, 0]
    # MAPIE randomises its calibration scores even when its sets are not, so its threshold is that of randomised APS.
    ours = our_sets(held, labels, probs, score="aps", randomise=False)
    assert np.abs(ours.sum(axis=1) - theirs.sum(axis=1)).max() <= 1


def test_cqr_agrees_with_crepes():
    random = np.random.default_rng(0)
    lower = random.normal(size=400)
    upper, labels = lower + random.random(400), lower + random.normal(size=400)
    margin = (
        crepes.ConformalRegressor()
        .fit(np.maximum(lower - labels, labels - upper) + 1)
        .predict_int(np.zeros(1), confidence=0.875)[0, 1]
        - 1
    )
    monitor = Monitor(method="fixed", alpha=0.125)  # crepes takes absolute residuals, hence the shift by 1
    monitor.calibrate(labels, lower=lower, upper=upper)
    assert monitor.predict_one("x", lower=2, upper=3).interval == pytest.approx([2 - margin, 3 + margin])


@pytest.mark.parametrize("method", METHODS)
def test_by_class_covers_a_class_at_two_percent(method):
    random, n = np.random.default_rng(0), 25_000
    rare = random.random(n) < 0.02
    p = np.where(rare, random.beta(2, 8, n), random.beta(1, 30, n))
    monitor = Monitor(method=method, by="class", classes=["common", "rare"])
    teach(
        monitor,
        [
            ({"probs": [1 - each, each]}, "rare" if is_rare else "common")
            for each, is_rare in zip(p.tolist(), rare, strict=True)
        ],
    )
    for share in monitor.report().totals.classes.values():
        assert share.misses / share.labels == pytest.approx(0.1, abs=tolerance(0.1, share.labels, 1000))


def test_a_class_with_no_label_is_in_every_set_and_says_so():
    rows = [({"probs": {"a": 0.9, "b": 0.09, "c": 0.01}}, "a"), ({"probs": {"a": 0.09, "b": 0.9, "c": 0.01}}, "b")] * 20
    monitor = teach(rolling(by="class"), rows)
    answer = monitor.predict_one("x", **rows[0][0])
    assert (answer.set, answer.to_dict()["warming_up"], answer.status, answer.automated) == (
        ["a", "c"],
        ["c"],
        "ok",
        False,
    )
    assert set(monitor.report().totals.classes) == {"a", "b"}


def test_by_class_is_refused_for_a_regressor():
    with pytest.raises(Rejected, match="by class needs one true class"):
        rolling(by="class").predict_one("x", prediction=1)


def test_each_group_has_its_threshold_and_a_new_one_warms_up():
    monitor = teach(rolling(by="group"), residuals(range(1, 20), group="a") + residuals(range(101, 120), group=7))
    assert [monitor.predict_one(group, prediction=0, group=group).qhat for group in ("a", "7", "new")] == [
        18,
        118,
        None,
    ]


def test_groups_are_bounded_and_the_totals_add_up():
    report = teach(rolling(by="group"), [({"prediction": 0, "group": f"g{i}"}, 1) for i in range(10_000)]).report()
    assert (len(report.totals.groups), sum(share.labels for share in report.totals.groups.values())) == (51, 10_000)
    assert (len(report.thresholds), report.thresholds["(other)"]) == (1001, 1)


@pytest.mark.parametrize("settings", [{"score": "aps"}, {"score": "aps", "randomise": False}, {"score": "raps"}])
def test_aps_leaves_out_classes_of_probability_zero(settings):
    monitor = teach(rolling(**settings), [({"probs": [1, 0, 0]}, 0)] * 19)
    assert {tuple(monitor.predict_one(i, probs=[1, 0, 0]).set) for i in range(30)} <= {("0",), ()}


def test_the_draw_of_aps_follows_the_id_and_the_seed():
    def sets(order, seed):
        monitor = Monitor(score="aps", method="fixed", seed=seed, alpha=0.5)
        monitor.calibrate([0] * 200, probs=[[1, 0]] * 200)
        return {i: monitor.predict_one(i, probs=[1, 0]).set for i in order}

    assert sets(range(50), 0) == sets(reversed(range(50)), 0) != sets(range(50), 1)


def test_raps_cuts_the_long_tail_of_a_thousand_classes_which_wait_compactly():
    random, sizes = np.random.default_rng(0), {}
    logits, labels = random.normal(size=(400, 1000)), random.integers(0, 1000, 400)
    logits[np.arange(400), labels] += random.uniform(2.5, 7, 400)
    for score in ("aps", "raps"):
        monitor = Monitor(score=score, method="fixed", randomise=False)
        monitor.calibrate(labels[:300], logits=logits[:300].astype(np.float32))
        sizes[score] = np.mean([len(answer.set) for answer in monitor.predict_many(range(100), logits=logits[300:])])
    assert sizes["raps"] < sizes["aps"] / 2
    stored = Stored()
    stored.feed([{"id": 0, "logits": logits[0].tolist()}])
    assert len(stored.journal.waiting.get("0").answers[0].output) == 4001


def test_cqr_can_be_empty_but_never_of_negative_width():
    monitor = teach(rolling(), [({"lower": 0, "upper": 4}, 2)] * 19)
    before = monitor.report().totals.sizes
    assert monitor.predict_one("x", lower=4, upper=6).to_dict()["interval"] is None
    after = monitor.report().totals.sizes
    assert (after.sum, after.counts[0]) == (before.sum, before.counts[0] + 1)


def test_crossed_quantiles_are_swapped_alike_and_counted():
    crossed, straight = (
        teach(rolling(), [({"lower": a, "upper": b}, i) for i in range(19)]) for a, b in ((4, 0), (0, 4))
    )
    assert crossed.predict_one("x", lower=6, upper=5) == straight.predict_one("x", lower=5, upper=6)
    assert (crossed.report().totals.crossed, straight.report().totals.crossed) == (20, 0)


def test_horizons_are_calibrated_apart_and_one_label_serves_them_all():
    monitor = rolling()
    for day in range(1, 20):
        monitor.predict_one(day, horizon=1, prediction=day)
        monitor.predict_one(day, horizon=7, prediction=10 * day)
        monitor.learn_one(day, 0)
    answers = [monitor.predict_one("x", horizon=horizon, prediction=0).to_dict() for horizon in (1, 7)]
    assert [(each["model"], each["horizon"], each["qhat"]) for each in answers] == [
        ("default", "1", 18),
        ("default", "7", 180),
    ]
    monitor.learn_one("x", 0, horizon=7)
    assert [monitor.report(name).totals.pending for name in ("default+1", "default+7")] == [1, 0]


def test_never_empty_falls_back_on_the_likeliest_class_and_is_judged_so():
    monitor = teach(rolling(never_empty=True), [({"probs": [0.9, 0.05, 0.05]}, 0)] * 30)
    assert monitor.predict_one("x", probs=[0.35, 0.40, 0.25]).set == ["1"]
    monitor.learn_one("x", 1)
    assert monitor.report().totals.coverage.misses == 0


def test_a_fitted_temperature_starts_a_window_without_the_events_it_was_fitted_on():
    random = np.random.default_rng(0)
    rows = [overconfident_logits(random) for _ in range(600)]
    monitor = rolling(fit_temperature=True)
    monitor.predict_one("early", **rows[0][0])
    teach(monitor, rows).learn_one("early", rows[0][1])
    report = monitor.report()
    assert report.settings["temperature"] == pytest.approx(3, rel=4 / 500**0.5)
    same = teach(rolling(temperature=report.settings["temperature"]), [*rows[500:], rows[0]]).report()
    assert (report.window, report.threshold) == (101, same.threshold)


def test_a_calibration_set_is_split_between_the_temperature_and_the_window():
    probs, labels = sample(800, 0)
    monitor = Monitor(fit_temperature=True)
    monitor.calibrate(labels, logits=2 * np.log(probs))
    assert (monitor.report().window, monitor.report().settings["temperature"]) == (
        400,
        pytest.approx(2, rel=4 / 400**0.5),
    )


def test_the_automated_error_rate_is_not_bounded_by_alpha():
    rows = [({"probs": [0.99, 0.01]}, int(i % 4 == 0)) for i in range(100)] + [({"probs": [0.5, 0.5]}, 0)] * 900
    monitor = Monitor(method="fixed")
    monitor.calibrate([0] * 99, probs=[[0.5, 0.5]] * 99)
    totals = teach(monitor, rows).report().totals
    assert (totals.coverage.overall, totals.automated_answers, totals.automated.misses) == (0.975, 100, 25)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("hopeless", "status"), [(4, "unreachable"), (14, "ok")])
def test_answers_say_when_the_level_cannot_be_reached(method, hopeless, status):
    monitor = teach(
        Monitor(method=method), [({"answers": ["a", "b", "c"]}, "b" if i % hopeless else "z") for i in range(1, 400)]
    )
    answer = monitor.predict_one("x", answers=["a", "b", "c"])
    assert (answer.status, answer.qhat is None, monitor.report().unreachable) == (
        status,
        status != "ok",
        status != "ok",
    )
    assert answer.region[:2] == ["a", "b"]


def test_changing_by_keeps_the_overall_window_and_judges_old_sets_as_issued():
    random, stored = np.random.default_rng(0), Stored(by="class", method="rolling")
    for i in range(100):
        fields, label = classify(random)
        stored.feed([{"id": i, **fields}, {"id": i, "label": label}])
    (issued,) = stored.feed([{"id": "open", "probs": {"a": 0.999, "b": 0.001, "new": 0}}])
    stored = stored.restart(by=None).restart()
    before = stored.reports()["default"]
    stored.feed([{"id": "open", "label": "new"}])
    assert (issued["set"], before.window, before.thresholds) == (["a", "new"], 100, {})
    assert stored.reports()["default"].totals.coverage.misses == before.totals.coverage.misses


def test_an_interval_that_has_shrunk_to_nothing_is_null():
    monitor = teach(rolling(), [({"lower": -5, "upper": 5}, 0)] * 20)
    answer = monitor.predict_one("narrow", lower=-1, upper=1)
    assert (answer.interval, answer.qhat, answer.status, monitor.report().totals.empty) == (None, -5, "ok", 1)

import enum
import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qhat import Monitor, Rejected, RejectedRows, SetupError
from qhat_core.catalogue import METHODS
from tests.helpers import Clock, residuals, teach
from tests.simulation import classifier
from tests.streamer.test_store import traffic


@given(
    st.lists(st.tuples(st.booleans(), st.lists(st.integers(0, 150), min_size=1, max_size=60)), max_size=12),
    st.sampled_from(list(METHODS)),
    st.booleans(),
)
def test_results_do_not_depend_on_batching(batches, method, classify):
    random = np.random.default_rng(0)
    probs, points = random.dirichlet(np.ones(4), 151).round(2), random.normal(size=151).round(1)
    field, outputs, labels = (
        ("probs", probs, random.integers(0, 5, 151)) if classify else ("prediction", points, points[::-1])
    )
    one, many = (Monitor(method=method, window=20, max_pending=70, max_settled=40, clock=Clock()) for _ in "ab")
    for predict, ids in [(True, [0]), *batches]:
        if predict:
            singly = [one.predict_one(id, **{field: outputs[id]}) for id in ids]
            assert list(many.predict_many(np.array(ids), **{field: outputs[ids]})) == singly
        else:
            for id in ids:
                one.learn_one(id, labels[id])
            many.learn_many(np.array(ids), labels[ids])
        assert (one.report(), one.totals) == (many.report(), many.totals)


def test_a_bad_row_loses_no_other():
    monitor = Monitor()
    with pytest.raises(RejectedRows, match="row 1: prediction must be a finite number") as caught:
        monitor.predict_many(["a", "b", "c"], prediction=np.array([1, np.nan, 3]))
    assert [answer and answer.id for answer in caught.value.answers] == ["a", None, "c"]
    assert monitor.report().totals.predictions == 2


def test_arrays_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="one length"):
        Monitor().predict_many([1, 2], prediction=[1.0])


def test_a_misspelt_setting_is_named():
    with pytest.raises(SetupError, match="did you mean window"):
        Monitor(windw=5)


@pytest.mark.parametrize("method", METHODS)
def test_batches_store_exactly_what_single_calls_do(method, caplog):
    random, clock = np.random.default_rng(0), Clock()
    one, many = (Monitor(method=method, max_settled=700, clock=clock) for _ in "ab")
    for clock.now in range(1, 12):
        ids = np.arange(300) + 300 * clock.now
        probs, labels = classifier(random, 300, (8, 2) if clock.now < 7 else (2, 2), classes=5)
        probs = np.asfortranarray(probs, np.float32) if clock.now % 2 else probs
        singly = [one.predict_one(id, probs=row) for id, row in zip(ids, probs, strict=True)]
        for id, label in zip(ids[::-1] - 300, labels, strict=True) if clock.now > 1 else ():
            one.learn_one(id, label)
        logged = caplog.messages
        caplog.clear()
        assert many.predict_many(ids, probs=probs) == singly
        if clock.now > 1:
            many.learn_many(ids[::-1] - 300, labels)
        assert caplog.messages == logged
        caplog.clear()
    assert one.__getstate__()["_engine"] == many.__getstate__()["_engine"]
    assert one.report().alarms["output_drift"].count


def test_the_columns_of_a_data_frame_are_its_classes():
    (answer,) = Monitor(classes=["a", "b"]).predict_many([1], probs=pandas.DataFrame({"b": [0.9], "a": [0.1]}))
    assert answer.set == ["b", "a"]


@pytest.mark.parametrize("method", METHODS)
def test_a_pickled_monitor_goes_on_as_the_original_does(method):
    def feed(monitor, events):
        return [monitor.learn_one(**e) if "label" in e else monitor.predict_one(**e) for e in events]

    events = [{key: value for key, value in event.items() if key != "at"} for event in traffic(3000)]
    original = Monitor(method=method, max_settled=500, models={"eta": {"alpha": 0.3}}, clock=Clock())
    feed(original, events[:3000])
    copy = pickle.loads(pickle.dumps(original))
    assert feed(copy, events[3000:]) == feed(original, events[3000:])
    assert (copy.report("eta").totals, copy.totals) == (original.report("eta").totals, original.totals)


class Name(enum.StrEnum):
    A = "a"
    B = "b"


class Safe(str):
    def __str__(self):
        return self


def test_subclasses_of_text_are_text():
    monitor = Monitor(model=Name.A, classes=list(Name), by="group")
    assert monitor.predict_one(Safe("1"), probs=[0.6, 0.4], group=Safe("g")).set == ["a", "b"]
    monitor.learn_one(1, Name.B, model=Safe("a"))
    assert list(monitor.report().totals.classes) == ["b"]


def test_unusual_arrays_are_read_as_their_rows_would_be():
    monitor, probs = Monitor(), np.array([[0.25, 0.75], [0.5, 0.5]])
    monitor.predict_many([1, 2], probs=probs)
    assert monitor.predict_many([3, 4], probs=probs.astype(np.longdouble))[0].set == ["1", "0"]
    with pytest.raises(RejectedRows, match=r"1 of the rows.*row 0"):
        monitor.predict_many([5, 6], probs=np.ma.array(probs, mask=[[1, 0], [0, 0]]))
    monitor.learn_many([1], np.ones(1, np.longdouble))
    with pytest.raises(RejectedRows, match="model"):
        monitor.learn_many([2], [1], model=float("nan"))
    assert monitor.report().totals.classes["1"].labels == 1


def test_a_huge_limit_means_no_limit():
    monitor = Monitor(window=10**19, max_pending=10**400, max_settled=10**400)
    assert teach(monitor, residuals(range(100))).report().window == 100


def test_errors_survive_pickling():
    with pytest.raises(RejectedRows) as caught:
        Monitor().predict_many(["a", "b"], prediction=[1, "x"])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.answers) == (RejectedRows, str(caught.value), caught.value.answers)
    assert (type(copy.errors[1]), copy.errors[1].reason) == (Rejected, "bad_output")


@pytest.mark.parametrize(
    ("columns", "classes", "expected"),
    [([1, 2, 3], (), "123"), ([2, 1, 0], (), "210"), (None, (), "012"), (None, list("abc"), "abc")],
)
def test_numbers_that_head_a_data_frame_name_its_classes(columns, classes, expected):
    frame = pandas.DataFrame([[0.6, 0.3, 0.1]], columns=columns)
    assert Monitor(classes=classes).predict_many([1], probs=frame)[0].set == list(expected)
    assert Monitor(classes=classes).predict_one(1, probs=frame.iloc[0]).set == list(expected)


@pytest.mark.parametrize("wrap", [np.array, pandas.DataFrame])
def test_a_column_may_have_a_second_dimension(wrap):
    monitor, column = Monitor(method="rolling"), np.arange(1.0, 20)[:, None]
    monitor.calibrate(wrap(column), prediction=wrap(0 * column))
    assert monitor.predict_many(wrap(column), prediction=wrap(column))[0].interval == [-17, 19]
    monitor.learn_many(wrap(column), wrap(column))
    monitor.predict_one("one", prediction=column[0])
    monitor.learn_one("one", column[0])
    assert monitor.report().totals.coverage.labels == 20


def test_uuids_and_decimals_are_their_values():
    monitor, id = Monitor(alpha=0.5), uuid.UUID(int=7)
    monitor.predict_one(id, prediction=Decimal("1.5"))
    monitor.learn_one(str(id), Decimal("4"))
    assert monitor.predict_one(Decimal("12345678901234567891"), prediction=0).id == "12345678901234567891"
    assert monitor.report().threshold == 2.5
    with pytest.raises(Rejected, match="finite"):
        monitor.learn_one("12345678901234567891", Decimal("NaN"))


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ("alpha", "is a setting"),
        ("max_wait", "is a setting"),
        ("sigam", "mean sigma"),
        ("grup", "mean group"),
        ("Horizon", "mean horizon"),
    ],
)
def test_a_setting_or_a_misspelt_field_is_refused(field, words):
    monitor = Monitor()
    for call, value in ((monitor.predict_one, 1), (monitor.predict_many, [1]), (monitor.calibrate, [1])):
        with pytest.raises(SetupError, match=words):
            call(value, prediction=value, **{field: value})
    assert monitor.predict_one(1, prediction=1, power=3, mode="fast", flower="iris").id == "1"

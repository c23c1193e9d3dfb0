import base64
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from qhat import SetupError
from qhat.settings.loading import Settings
from qhat.store import blocks, copy
from qhat.store.changes import Changes
from qhat.store.file import DiskError, File
from qhat.store.journal import Journal
from qhat.store.tables import SpillingTable
from qhat_core.catalogue import METHODS
from qhat_core.effects import Reject
from qhat_core.events import Command, Event
from qhat_core.join.rows import Label, restored_row
from qhat_core.join.table import Table
from qhat_core.state.parts import decode, encode
from tests.helpers import as_event, twins
from tests.simulation import classifier

SAMPLES = Path(__file__).parent / "stored"


class Stored:
    """A pipeline whose commits go to a dict, which is a state topic that is compacted at once."""

    def __init__(self, topic=(), memory=32 << 20, **settings):
        self.topic, self.settings, self.memory = dict(topic), settings, memory
        self.journal = Journal(File())
        self.journal.waiting = SpillingTable(self.journal.file, memory=memory)
        values = list(self.topic.values())
        self.journal.expect(blocks.read_piece(values[-1]).first if values else 0)
        for value in values:
            self.journal.apply(value)
        self.pipeline = self.journal.open(Settings(settings).engine())
        self.engine = self.pipeline.engine

    def commit(self):
        for key, value in self.journal.write(self.pipeline, 1, {}, 0):
            self.topic.pop(key) if value is None else self.topic.update({key: value})

    def restart(self, **changes):
        self.commit()
        self.journal.file.close()
        return Stored(self.topic, self.memory, **{**self.settings, **changes})

    def feed(self, events):
        """The answers, and for each rejected event its message."""
        answers = []
        for fields in events:
            effects = self.pipeline.run([event := as_event(fields)])
            answers += [answer.to_dict() for answer in effects.answers]
            answers += [str(each.error) for each in effects.notices if isinstance(each, Reject) and each.event is event]
        return answers

    def advance(self, time):
        self.pipeline.run([Event(time)])

    def command(self, action, **more):
        result = self.pipeline.run([Command(None, action, "default", **more)]).notices[0]
        if result.error:
            raise SetupError(result.error)

    def model(self):
        return self.engine.models.by_name["default"]

    def reports(self):
        """All but the mean of ADWIN's window, which is rebuilt only roughly."""
        reports = self.pipeline.reports().items()
        return {name: replace(each, readings=each.readings | {"reference_coverage": None}) for name, each in reports}

    @property
    def size(self):
        return sum(map(len, self.topic.values()))


def traffic(n, seed=0):
    """Two models, with drift, and labels that are late, early, repeated or missing."""
    random = np.random.default_rng(seed)
    probs, labels = classifier(random, n)
    timed = []
    for i in range(n):
        if i % 3:
            output, label = {"probs": dict(zip("abc", probs[i].tolist(), strict=True))}, "abc"[labels[i]]
        else:
            output, label = {"model": "eta", "prediction": i / 10}, i / 10 + random.normal() * (1 + 4 * (i > n / 2))
        timed += [(i + 500 * again, {"id": i, **output}) for again in range(1 + (i % 50 == 0))]
        timed += [
            (i + random.integers(-20, 300), {"id": i, "label": label})
            for _ in range(random.choice(3, p=[0.2, 0.7, 0.1]))
        ]
    return [{**event, "at": 100.0 + float(time)} for time, event in sorted(timed, key=lambda each: each[0])]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("more", [{}, {"max_wait": 2500, "max_settled": 900, "window_age": 2000, "window": 700}])
def test_restarts_change_no_answer_and_no_total(method, more):
    events, settings = traffic(7000), {"method": method, **more}
    straight, restarted = Stored(**settings), Stored(memory=100_000, **settings)
    for step, low in enumerate(range(0, len(events), 97)):
        assert restarted.feed(events[low : low + 97]) == straight.feed(events[low : low + 97])
        restarted.commit()
        if step % 11 == 0:
            restarted = restarted.restart()
            assert (restarted.reports(), restarted.engine.totals) == (straight.reports(), straight.engine.totals)
    assert straight.reports()["eta"].alarms["score_drift"].count


def test_the_topic_stays_in_proportion_and_shrinks_with_the_state():
    stored, sizes = Stored(memory=1 << 20, max_settled=100, window=100, method="rolling"), []

    def run(events):
        for low in range(0, len(events), 500):
            stored.feed(events[low : low + 500])
            stored.commit()
            sizes.append(stored.size)

    run([{"id": i, "probs": [0.01] * 100} for i in range(4000)])
    live = 4000 * 830
    run([{"id": f"{i}x", **part} for i in range(5000) for part in ({"probs": [0.01] * 100, "at": 1}, {"label": 1})])
    for _ in range(10):  # unswept, these would take ten times the live state
        run([{"id": f"{len(sizes)}y{i}", "probs": [0.01] * 100} for i in range(4000)])
        run([{"id": id, "label": 1} for id in stored.journal.waiting.ids(10**9) if "y" in id])
    assert max(sizes) < 4 * 2 * live
    assert stored.restart().reports()["default"].totals.pending == 4000
    stored = Stored(stored.topic, **stored.settings)
    stored.advance(91 * 86400)
    while stored.journal.busy or stored.pipeline.fresh:
        stored.commit()
    assert stored.size < 1.1 * 2**20


def test_a_sweep_ends_soon_though_each_commit_changes_many_models():
    stored, sweeping = Stored(max_settled=10), []
    for turn in range(60):
        for model in range(150):
            id = f"{turn}/{model}"
            stored.feed([{"id": id, "model": str(model), "prediction": turn}, {"id": id, "label": turn + model % 3}])
        sweeping.append(stored.journal.busy)
        stored.pipeline.runs = None
        stored.commit()
    assert stored.journal.log.first > 0
    assert not any(all(sweeping[turn : turn + 3]) for turn in range(57))
    assert stored.restart().reports() == stored.reports()


def test_a_sweep_copies_only_what_has_stood_still_and_loses_nothing():
    stored, written = Stored(max_settled=1000, method="rolling"), []
    stored.feed([{"id": f"old{i}", "prediction": 0} for i in range(300)])
    for low in range(0, 60_000, 500):
        stored.feed([{"id": i, **part} for i in range(low, low + 500) for part in ({"prediction": 0}, {"label": 1})])
        stored.commit()
        block = blocks.read_block(blocks.read_piece(list(stored.topic.values())[-1]).data)
        written += [id for id, entry in block.entries.items() if decode(entry)]
    assert written.count("old0") >= 3
    assert sorted(int(id) for id in written if "old" not in id) == list(range(60_000))
    restarted = Stored(stored.topic, **stored.settings)
    assert restarted.reports() == stored.reports()
    assert list(restarted.journal.waiting.ids(10**9)) == [f"old{i}" for i in range(300)]
    assert list(restarted.journal.settled.ids(10**9)) == list(map(str, range(59_000, 60_000)))


@pytest.mark.parametrize("change", [{"alpha": 0.5}, {"window": 50}, {"method": "fixed"}, {"method": "adaptive"}])
def test_new_settings_keep_the_scores_and_the_pending(change):
    stored = Stored(method="rolling")
    stored.feed([{"id": i, **part} for i in range(1, 100) for part in ({"prediction": 0}, {"label": i})])
    assert stored.feed([{"id": "open", "prediction": 0}])[0]["qhat"] == 90
    stored = stored.restart(**change)
    assert stored.feed([{"id": "new", "prediction": 0}])[0]["qhat"] == {"alpha": 50, "window": 95}.get(
        next(iter(change)), 90
    )
    misses = stored.reports()["default"].totals.coverage.misses
    stored.feed([{"id": "open", "label": 89}])
    after = stored.restart().reports()["default"]
    assert (after.totals.coverage.labels, after.totals.coverage.misses, after.window) == (
        100,
        misses,
        change.get("window", 100),
    )


def test_scores_of_another_kind_are_judged_but_never_learned():
    stored = Stored()
    stored.feed([{"id": i, **part} for i in range(20) for part in ({"prediction": 0}, {"label": 1})])
    (issued,) = stored.feed([{"id": "open", "prediction": 0, "probs": None}])
    stored = stored.restart(score="lac").restart()
    assert stored.feed([{"id": "new", "probs": [0.5, 0.5]}])[0]["status"] == "warming_up"
    assert stored.feed([{"id": "open", "prediction": 0, "probs": [0.5, 0.5]}]) == [issued]
    stored.feed([{"id": "open", "label": 5}])
    after = stored.reports()["default"]
    assert (after.totals.coverage.labels, after.totals.coverage.misses, after.window) == (21, 1, 0)


def test_a_large_expiry_is_spread_out_but_nothing_overdue_joins():
    stored = Stored()
    stored.feed([{"id": i, "prediction": 0} for i in range(100)])
    stored.pipeline.run([as_event({"id": 50, "label": 0, "at": 91 * 86400})], 10)
    totals = stored.reports()["default"].totals
    assert (totals.expired, totals.coverage.labels) == (11, 0)


def test_damage_and_newer_formats_are_refused():
    stored = Stored()
    for i in range(3):
        stored.feed([{"id": i, "prediction": 0}])
        stored.commit()
    first, second, third = stored.topic.items()
    with pytest.raises(blocks.DamagedState, match="record 1 is missing"):
        Stored([first, third])
    with pytest.raises(blocks.DamagedState, match="checksum"):
        Stored([first, (second[0], second[1][:-1] + b"?"), third])
    with pytest.raises(SetupError, match="format 99, from a newer qhat"):
        Stored([first, (b"1", b"qhat\0\x63")])


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_the_sample_of_each_released_format_opens_whole(sample):
    sample = json.loads(sample.read_text())
    stored = Stored(enumerate(map(base64.b64decode, sample["records"])), **sample["settings"])
    assert stored.feed(sample["events"]) == sample["answers"]
    for name, expected in sample["models"].items():
        now = stored.reports()[name]
        assert [
            now.totals.predictions,
            now.totals.coverage.labels,
            now.totals.coverage.misses,
            now.totals.pending,
            now.window,
        ] == expected


def test_the_present_format_has_a_sample():
    assert (SAMPLES / f"format-{blocks.VERSION}.json").exists(), "run: python -m tests.streamer.stored.make"


def stored_form(row):
    return row and row.stored()


def numbered(order):
    return restored_row([order, 0.0, [], []])


@pytest.mark.parametrize("ids", [3, 10**6])
def test_the_last_change_of_each_id_is_the_one_that_is_stored(ids):
    random, changes = np.random.default_rng(0), Changes()
    for count in (*range(20), 499, 500, 501, 70_000):
        plain, id = {}, "first"
        for order, number in enumerate(random.integers(-ids // 2, ids, count).tolist()):
            id, form = id if number < 0 else str(number), random.integers(3)
            plain[id] = entry = numbered(order) if form else None
            changes.note(id, encode(entry.stored()) if form == 2 else entry)
        assert bool(changes) == bool(plain)
        assert decode(changes.take()) == {id: row and list(row.stored()) for id, row in plain.items()}


@given(
    st.lists(st.tuples(st.sampled_from(["append", "replace", "remove", "oldest"]), st.integers(0, 25)), max_size=80),
    st.booleans(),
)
def test_a_table_on_disk_behaves_like_one_in_memory(steps, packed):
    tables = Table(), SpillingTable(File(), "rows", 2000, packed)
    for order, (action, number) in enumerate(steps):
        for table in tables:
            id, entry = f"é{number}", table.get(f"é{number}")
            if action == "oldest" and table.length:
                table.remove_oldest()
            elif entry is None:
                table.append(id, numbered(order))
            elif action == "remove":
                table.remove(id, entry)
            else:
                entry.labels += (Label(None, None, 0.0, order),)
                table.replace(id, entry)
        seen = [
            (t.length, t.length and t.oldest()[0], [stored_form(t.get(f"é{i}")) for i in range(26)]) for t in tables
        ]
        assert seen[0] == seen[1]
    assert sorted(tables[1].ids(len(steps))) == sorted(f"é{i}" for i in range(26) if tables[0].get(f"é{i}"))


def test_entries_on_disk_are_found_across_writes_growth_and_equal_hashes():
    table, live, random = SpillingTable(File(), memory=2000), {}, np.random.default_rng(0)
    ids = [*twins(), *map(str, range(-3000, 0))]
    for order, number in enumerate(random.integers(0, len(ids), 30_000)):
        id = ids[number if order % 10 else number % 2]
        assert stored_form(table.get(id)) == stored_form(live.get(id))
        if id in live:
            table.remove(id, live.pop(id))
        else:
            table.append(id, live.setdefault(id, numbered(order)))
    assert list(table.ids(30_000)) == list(live)


def test_a_new_mapping_of_outputs_takes_effect_for_a_known_model():
    stored = Stored(method="rolling")
    stored.feed([{"id": i, **part} for i in range(19) for part in ({"prediction": 0}, {"label": 4})])
    assert stored.restart().feed([{"id": "unmapped", "prediction": 0, "sigma": 2}])[0]["interval"] == [-4, 4]
    stored = stored.restart(prediction_fields={"sigma": "std"}).restart()
    stored.feed([{"id": f"s{i}", **part} for i in range(19) for part in ({"prediction": 0, "sigma": 2}, {"label": 4})])
    stored = stored.restart()
    assert stored.feed([{"id": "x", "prediction": 0, "sigma": 3}])[0]["interval"] == [-6, 6]
    assert stored.reports()["default"].totals.coverage.labels == 38


def test_a_class_that_is_spelt_anew_keeps_its_scores_and_what_is_pending():
    stored = Stored(classes=["0.0", "1.0"], by="class")
    stored.feed([{"id": i, **part} for i in range(40) for part in ({"probability": 0.5}, {"label": i % 2})])
    stored.feed([{"id": "open", "probability": 0.5}])
    stored = stored.restart(classes=["0", "1"]).restart()
    (answer,) = stored.feed([{"id": "open", "label": 1}, {"id": "x", "probability": 0.5}])
    assert (answer["set"], answer["qhat"], stored.reports()["default"].totals.classes["1"].labels) == (
        ["0", "1"],
        0.5,
        21,
    )


def test_a_small_commit_stores_only_its_events_which_are_run_again_under_their_own_settings():
    stored = Stored(method="rolling")
    stored.feed([{"id": i, **part} for i in range(1, 100) for part in ({"prediction": 0}, {"label": i})])
    stored.commit()
    before = stored.size
    assert stored.feed([{"id": "open", "prediction": 0}])[0]["qhat"] == 90
    stored.commit()
    assert stored.size - before < 150
    stored = stored.restart(alpha=0.5).restart()
    assert [each["qhat"] for each in stored.feed({"id": id, "prediction": 0} for id in ("open", "new"))] == [90, 50]


def test_a_damaged_local_store_is_noticed_or_reads_the_same(tmp_path):
    with File(str(tmp_path), "shard") as file:
        journal = Journal(file, share=0.001)
        pipeline = journal.open(Settings({"method": "rolling"}).engine())
        pipeline.run([as_event({"id": i, "prediction": i}) for i in range(3000)])
        journal.write(pipeline, 1, {}, 0)
        journal.save_copy(copy.Bookmark("", 0, 0), 0.0)
        rows = [(id, encode(row.stored())) for id, row in journal.waiting.rows()]
    whole, random, noticed = (path := tmp_path / "shard.0.db").read_bytes(), np.random.default_rng(0), 0
    for place in [len(whole), 0, 20, 110, *random.integers(len(whole), size=40)]:
        path.write_bytes(whole[:place] + random.bytes(8) + whole[place + 8 :])
        try:
            with File(str(tmp_path), "shard") as file:
                if head := copy.find(file):
                    (journal := Journal(file)).resume(head)
                    assert [(id, encode(journal.waiting.get(id).stored())) for id, _ in rows] == rows
        except DiskError:
            noticed += 1
            assert place < len(whole)
            assert not path.exists()
    assert noticed > 20

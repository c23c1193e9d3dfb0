import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from qhat.kafka.source.routing import shard_of
from tests.kafka.services import until


def test_every_shard_obeys_once_and_the_thresholds_topic_follows(broker, deploy, cli, tmp_path):
    app = deploy(flags=["--shards", 2, "--method", "rolling"])

    def command(*words):
        return cli(*words, "--bootstrap", broker.address, "--output", app.output)

    def teach(ids, label):
        app.predict([{"id": id, "prediction": 0} for id in ids])
        app.label([{"id": id, "label": label} for id in ids])
        qhat.reach("qhat_labels_total", ids.stop)

    def published():
        return broker.read(f"{app.output}.thresholds")[-1]

    assert "has never run" in command("freeze")[2]
    qhat = app.start()
    teach(range(100), 5)
    until(lambda: published()["qhat"] == 5, "a threshold")
    assert "there is no model 'other', only ['default']" in command("freeze", "--model", "other")[2]

    (tmp_path / "held.csv").write_text("prediction,label\n" + "".join(f"0,{i}\n" for i in range(1, 100)))
    code, out, _ = command("recalibrate", "--from-file", tmp_path / "held.csv", "--force")
    assert (code, out.split()[-10:]) == (0, ["default", "0", "5", "90", "99", "default", "1", "5", "90", "99"])
    assert command("set-alpha", "0.5")[0] == command("freeze")[0] == 0
    assert {
        "model": "default",
        "qhat": 50,
        "alpha": 0.5,
        "score": "residual",
        "status": "ok",
    }.items() <= published().items()
    assert abs(published()["time"] - time.time()) < 300
    teach(range(100, 200), 1000)
    assert "50 frozen" in " ".join(
        word for word in cli("status", f"127.0.0.1:{qhat.port}")[1].split() if word in ("50", "frozen")
    )

    qhat.stop()
    code, _, err = command("resume", "--timeout", 0.5)
    assert (code, "0 of 2 shards have answered" in err) == (1, True)
    broker.send(f"{app.output}.commands", [b"garbage"])
    qhat = app.start()
    until(
        lambda: qhat.samples("qhat_frozen") and len(qhat.samples("qhat_frozen")) == 2 and not qhat.value("qhat_frozen"),
        "the late command",
    )
    teach(range(200, 300), 1000)
    assert qhat.value("qhat_window_scores") == 2 * 99 + 100  # no earlier command ran again
    results = [
        json.loads(record.value) for record in broker.records(f"{app.output}.commands") if record.key == b"result"
    ]
    assert len(results) == len({(result["id"], result["shard"]) for result in results}) == 2 * 6


def test_a_published_threshold_forms_the_same_set(broker, deploy):
    app = deploy(flags=["--never-empty", "--method", "rolling"])
    app.predict([{"id": i, **part} for i in range(19) for part in ({"probs": {"a": 0.9, "b": 0.1}}, {"label": "a"})])
    app.predict([{"id": "unsure", "probs": (probs := {"a": 0.4, "b": 0.6})}])
    app.start("--labels", app.predictions).reach("qhat_predictions_total", 20)
    found = until(lambda: [each for each in broker.read(f"{app.output}.thresholds") if each["qhat"]], "a threshold")[-1]
    formed = [name for name, p in probs.items() if 1 - p <= found["qhat"]] or [max(probs, key=probs.get)] * found[
        "never_empty"
    ]
    assert formed == app.answers()[-1]["set"] == ["b"]


def commander(cli, app):
    return lambda *words: cli(*words, "--bootstrap", app.broker.address, "--output", app.output)


def labelled(ids, label, **fields):
    return [{"id": id, **part} for id in ids for part in ({"prediction": 0, **fields}, {"label": label})]


def in_shard(shard, count, prefix):
    ids = (f"{prefix}{i}" for i in range(20 * count))
    return [id for id in ids if shard_of(id, 3) == shard][:count]


def per_shard(qhat, name, model="default"):
    return [each.value for each in sorted(qhat.samples(name, model=model), key=lambda each: each.labels["shard"])]


def results(app):
    return [each for each in app.broker.records(f"{app.output}.commands") if each.key == b"result"]


def test_a_command_that_one_shard_cannot_obey_changes_none(deploy, cli):
    app = deploy(flags=["--shards", 3, "--method", "rolling", "--window", 100])
    command, qhat = commander(cli, app), app.start("--labels", app.predictions)
    app.predict(labelled(in_shard(0, 600, "a") + in_shard(1, 600, "a") + in_shard(2, 100, "a"), 1))
    app.predict(labelled(in_shard(1, 20, "b"), 1, model="rare"))
    qhat.reach("qhat_labels_total", 1320)
    start = time.time()
    app.predict(labelled([id for shard in range(3) for id in in_shard(shard, 100, "c")], 70))
    qhat.reach("qhat_labels_total", 1620)

    for words in (["--dry-run"], []):
        code, _, err = command("undo", "--to", start, *words)
        assert (code, "shard 2: model 'default' has no calibration from before" in err) == (1, True)
    code, _, err = command("set-alpha", 0.01, "--model", "rare")
    assert (code, "shards 0, 2: no prediction of model 'rare'" in err, "took effect in no shard" in err) == (
        1,
        True,
        True,
    )
    code, _, err = command("freeze", "--model", "rare")
    assert (code, "shards 0, 2" in err, "took effect in shard 1" in err) == (1, True, True)
    until(lambda: qhat.value("qhat_frozen") == 1, "the freeze")
    assert (per_shard(qhat, "qhat_threshold"), per_shard(qhat, "qhat_target_coverage", "rare")) == ([70] * 3, [0.9])
    assert command("remove", "--model", "rare") == (0, "Removed 'rare'.\n", "")


@pytest.mark.parametrize("shards", [1, 3])
def test_a_command_waits_for_the_backlog_before_it_but_a_freeze_does_not(deploy, cli, shards):
    app = deploy(flags=["--shards", shards, "--method", "rolling", "--client", "confluent-kafka"])
    command, first = commander(cli, app), app.start("--labels", app.predictions)
    app.predict(labelled(range(2400), 1) + labelled([f"k{i}" for i in range(90)], 1, model="kept"))
    first.reach("qhat_labels_total", 2490)
    first.stop()

    start = time.time()
    app.predict(labelled(range(2400, 17_400), 70) + labelled([f"o{i}" for i in range(90)], 1, model="old"))
    app.predict(labelled([f"l{i}" for i in range(900)], 70, model="kept"))
    orders = [("resume", "--model", "kept"), ("undo", "--to", start), ("remove", "--model", "old")]
    for words in (*orders, ("freeze", "--model", "kept")):
        assert command(*words, "--timeout", 0)[0] == 1
    app.predict(labelled([f"p{i}" for i in range(60)], 2, model="old"))

    qhat = app.start("--labels", app.predictions)
    until(lambda: len(results(app)) == 4 * shards and qhat.value("qhat_labels_total") == 18_450, lambda: qhat.log)
    assert per_shard(qhat, "qhat_threshold") == per_shard(qhat, "qhat_threshold", "kept") == [1] * shards
    assert (qhat.value("qhat_predictions_total", model="old"), qhat.value("qhat_frozen")) == (60, shards)


def test_the_later_of_two_labels_stands_whichever_is_read_first(broker, deploy, cli, tmp_path):
    app = deploy(partitions=(1, 3), flags=["--shards", 3, "--method", "rolling"])
    app.predict([{"id": id, "prediction": 0} for id in range(300)], timestamp_ms=int(time.time() - 50) * 1000)
    (first := app.start()).reach("qhat_predictions_total", 300)
    first.stop()
    app.label([{"id": f"other {i}", "label": 0} for i in range(30_000)], timestamp_ms=int(time.time() - 30) * 1000)
    app.label([{"id": id, "label": 70} for id in range(300)], timestamp_ms=int(time.time() - 20) * 1000)
    (tmp_path / "right.csv").write_text("id,label\n" + "".join(f"{id},1\n" for id in range(300)))
    assert commander(cli, app)("send", tmp_path / "right.csv")[0] == 0

    qhat = app.start()
    counts = ("qhat_corrected_labels_total", "qhat_duplicate_labels_total")
    until(lambda: sum(map(qhat.value, counts)) == 300, lambda: qhat.log)
    assert per_shard(qhat, "qhat_threshold") == [1] * 3


@pytest.mark.parametrize(("old", "new"), [(2, 3), (3, 2)])
def test_a_command_that_waits_through_a_change_of_shards_hears_from_the_new_ones(deploy, cli, old, new):
    app = deploy(flags=["--method", "rolling"])
    first = app.start("--labels", app.predictions, "--shards", old)
    app.predict(labelled(range(90), 1))
    first.reach("qhat_labels_total", 90)
    first.stop()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(commander(cli, app), "set-alpha", 0.2, "--timeout", 120)
        until(lambda: any(each.key == b"command" for each in app.broker.records(f"{app.output}.commands")), "it")
        app.start("--labels", app.predictions, "--shards", new)
        code, out, err = waiting.result()
    assert (code, out.count("default"), err) == (0, new, "")

import json
import time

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

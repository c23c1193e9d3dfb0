"""Labels as they really come, and a mistake that is undone, on a real broker."""

import json
import time

import confluent_kafka
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect


def test_a_file_is_sent_twice_and_then_with_fixes_to_a_deployment_that_maps_its_labels(broker, deploy, cli, tmp_path):
    app = deploy(flags=["--shards", 2, "--label-fields", "label=after.outcome", "--max-error", 0.3, "--audit", 0.5])
    outcomes, review = f"{app.output}.outcomes", f"{app.output}.review"

    def send(name):
        return cli("send", tmp_path / name, "--bootstrap", broker.address, "--output", app.output)

    frame = pd.DataFrame({"ID": range(200), "Label": "a"})
    (tmp_path / "night.csv").write_text(frame.to_csv(index=False, sep=";") + "200;\n")
    assert "is qhat running" in send("night.csv")[2]
    app.predict([{"id": i, "probs": {"a": 0.9, "b": 0.1}} for i in range(200)])
    qhat = app.start("--outcomes", outcomes, "--review", review)
    qhat.reach("qhat_predictions_total", 200)
    for _ in range(2):
        code, out, err = send("night.csv")
        assert (code, out, "line 202" in err) == (0, "Sent 200 labels, and refused 1 rows.\n", True)
    frame.loc[:2, "Label"] = "b"
    frame.to_parquet(tmp_path / "fixed.parquet")
    assert send("fixed.parquet")[0] == 0
    qhat.reach("qhat_duplicate_labels_total", 397)
    totals = qhat.totals()
    assert (totals["qhat_labels_total"], totals["qhat_corrected_labels_total"]) == (200, 3)
    assert sorted(each["id"] for each in broker.read(outcomes) if each["replaces"]) == ["0", "1", "2"]

    app.predict([{"id": f"later {i}", "probs": {"a": 0.9, "b": 0.1}} for i in range(100)])
    qhat.reach("qhat_predictions_total", 300)
    answers = [each for each in app.answers() if each["automated"]]
    assert len(answers) == 100
    assert (
        {each["id"] for each in broker.read(review) if each["audit"]}
        == {each["id"] for each in answers if each["audit"]}
        != set()
    )
    assert len(broker.read(outcomes)) == 203


def test_corrupt_labels_show_on_the_page_and_are_frozen_undone_and_resumed(broker, deploy, cli, page, tmp_path):
    app, random = deploy(flags=["--shards", 2, "--client", "confluent-kafka"]), np.random.default_rng(0)
    ids = iter(range(10**6))

    def command(*words):
        return cli(*words, "--bootstrap", broker.address, "--output", app.output)

    def deliver(count, factor=1):
        """Gives the mean width of their answers."""
        batch = {next(ids): random.uniform(20, 40) for _ in range(count)}
        halves = (({"prediction": each}, {"label": factor * (each + random.normal())}) for each in batch.values())
        app.predict([{"id": id, **half} for id, both in zip(batch, halves, strict=True) for half in both])
        qhat.reach("qhat_labels_total", max(batch) + 1)
        return np.mean([2 * each["qhat"] for each in app.answers() if int(each["id"]) in batch and each["qhat"]])

    qhat = app.start("--labels", app.predictions).ready()
    deliver(3000)
    usual, start = deliver(500), time.time()
    assert deliver(1200, factor=60) > 20 * usual
    page.goto(f"http://127.0.0.1:{qhat.port}/")
    expect(page.locator("#troubles")).to_contain_text("times larger while the predictions have not")
    assert command("freeze")[0] == 0
    code, out, _ = command("undo", "--to", start, "--dry-run")
    assert (code, "nothing has changed" in out, qhat.value("qhat_threshold") > 20 * usual) == (0, True, True)
    assert command("undo", "--to", start)[0] == command("resume")[0] == 0
    assert deliver(1500) == pytest.approx(usual, rel=0.15)
    expect(page.locator("#troubles")).not_to_contain_text("Suspect labels")

    (tmp_path / "seconds.csv").write_text("prediction,label\n" + "".join(f"0,{60 * i}\n" for i in range(99)))
    code, _, err = command("recalibrate", "--from-file", tmp_path / "seconds.csv")
    assert (code, "add --force" in err, qhat.value("qhat_threshold") < 2 * usual) == (1, True, True)
    assert command("remove")[:2] == (0, "Removed 'default'.\n")
    qhat.reach("qhat_retired_models_total", 2)
    assert qhat.samples("qhat_predictions_total") == []


@pytest.mark.parametrize(
    ("undated", "stamp", "shards"),
    [("labels", -1, 1), ("labels", -1, 3), ("labels", 1, 1), ("labels", 10**6, 1), ("predictions", -1, 1)],
    ids=["none", "none, three shards", "seconds", "microseconds", "predictions"],
)
def test_a_backlog_joins_whatever_its_timestamps(broker, deploy, cli, undated, stamp, shards):
    app, start = deploy(flags=["--method", "rolling", "--max-wait", "2d"]), time.time() - 20 * 86400
    producer = confluent_kafka.Producer({"bootstrap.servers": broker.address})
    for topic in (app.predictions, app.labels):
        broker.configure(topic, **{"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**63 - 1)})
    for id in range(200):
        for side, fields in (("predictions", {"prediction": 0}), ("labels", {"label": 1})):
            at = start + id * 8000 + 60 * (side == "labels")
            written = int(at * 1000) if side != undated else -1 if stamp < 0 else int(at * stamp)
            producer.produce(getattr(app, side), json.dumps({"id": id, **fields}), timestamp=written)
    assert not producer.flush(60)
    assert cli("check", *app.flags)[0] == 0

    qhat = app.start("--shards", shards)
    qhat.reach("qhat_labels_total", 200, seconds=30)
    assert (qhat.value("qhat_unmatched_labels_total"), qhat.value("qhat_expired_predictions_total")) == (0, 0)


def test_its_own_outcomes_can_be_sent_back_whatever_their_ids(broker, deploy, cli, tmp_path):
    ids, app = ["-Xk3", "=A1", "+p", "@q", "'-r", "'plain", "-5"], deploy()
    events = [{"id": id, "model": "-m", "prediction": 0} for id in ids]
    (tmp_path / "log").write_text("".join(json.dumps(each | {"label": 1}) + "\n" for each in events))
    assert cli("replay", tmp_path / "log", "--outcomes", tmp_path / "outcomes.csv")[0] == 0
    app.predict(events)
    (qhat := app.start()).reach("qhat_predictions_total", len(ids))
    assert cli("send", tmp_path / "outcomes.csv", "--bootstrap", broker.address, "--output", app.output)[0] == 0
    qhat.reach("qhat_labels_total", len(ids), seconds=30)
    assert qhat.value("qhat_pending_labels") == 0

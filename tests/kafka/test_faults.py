"""The short round of faults. `make chaos` is the long one."""

import resource
import signal

from tests.kafka.chaos import CLIENTS, Storm, Weather
from tests.kafka.services import until


def test_a_round_on_three_brokers(deploy, three_brokers):
    """A process of each client serves."""
    app = deploy((3, 5), broker=three_brokers)
    three_brokers.replicas = 2
    three_brokers.create(f"{app.output}.dead-letters")
    with Storm(app, shards=1, processes=2, seed=1, clients=CLIENTS) as storm:
        assert sorted(each.get("/readyz")[1] for each in storm.live) == ["serving\n", "standing by\n"]
        assert [(each.labels["topic"], each.value) for each in storm.owner().samples("qhat_missing_replicas")] == [
            (f"{app.output}.dead-letters", 1)
        ]
        storm.strike("change_shards")
        for fault in ("freeze_at_a_start", "lose_a_disk"):
            Weather(three_brokers, [storm], 0).strike(fault)


def test_processes_join_leave_freeze_and_are_killed(deploy, client):
    with Storm(deploy((3, 5), client), shards=2, processes=1, seed=2) as storm:
        storm.strike("join")
        until(lambda: all(len(each.samples("qhat_labels_total")) == 1 for each in storm.live), "a shard each")
        for fault in ("freeze", "refuse_a_record", "leave", "kill"):
            storm.strike(fault)


def test_the_only_broker_freezes_and_restarts(deploy, own_broker):
    with Storm(deploy(broker=own_broker), 2, processes=2, seed=3, clients=CLIENTS) as storm:
        until(lambda: all(each.samples("qhat_labels_total") for each in storm.live), "a shard each")
        own_broker.process.send_signal(signal.SIGSTOP)
        for qhat in storm.live:
            until(lambda: "paused" in qhat.log and qhat.get("/readyz")[0] == 503, "a pause")  # noqa: B023
            assert qhat.get("/healthz")[0] == 200
        own_broker.process.send_signal(signal.SIGCONT)
        storm.audit()
        storm.strike("restart_broker")


def test_a_full_disk_pauses_the_work_and_it_resumes(deploy):
    app, count = deploy(), 6000
    qhat = app.start().ready()
    app.predict([{"id": i, "probs": [1] + [0] * 2999} for i in range(10)])
    app.label([{"id": i, "label": 0} for i in range(10)])
    qhat.reach("qhat_labels_total", 10)
    resource.prlimit(qhat.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    app.predict([{"id": i, "probs": [1] + [0] * 2999} for i in range(10, count)])
    until(lambda: "cannot write the local store" in qhat.log, lambda: f"a log line\n{qhat.log}")
    assert qhat.get("/readyz")[0] == 503
    assert qhat.value("qhat_predictions_total") < count
    resource.prlimit(qhat.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    app.label([{"id": i, "label": 0} for i in range(10, count)])
    qhat.reach("qhat_labels_total", count)
    assert [record.key for record in app.broker.records(app.output)] == [b"%d" % i for i in range(count)]

"""The short round of faults. `make chaos` is the long one."""

import resource
import signal

from tests.kafka.chaos import Storm
from tests.kafka.services import until


def test_kills_a_freeze_a_refused_record_and_a_broker_restart(deploy, own_broker, client):
    with Storm(deploy((3, 5), client, broker=own_broker), shards=1, processes=2, seed=1) as storm:
        assert sorted(each.get("/readyz")[1] for each in storm.live) == ["serving\n", "standing by\n"]
        for fault in ("kill", "freeze", "refuse_a_record", "restart_broker", "leave", "kill"):
            storm.strike(fault)


def test_processes_join_and_leave_three_shards(deploy, client):
    with Storm(deploy((3, 5), client), shards=3, processes=1, seed=2) as storm:
        storm.strike("join")
        storm.strike("join")
        until(lambda: all(len(each.samples("qhat_labels_total")) == 1 for each in storm.live), "a shard each")
        for fault in ("leave", "refuse_a_record", "kill"):
            storm.strike(fault)


def test_a_frozen_broker_pauses_the_work_and_it_resumes(deploy, own_broker, client):
    with Storm(deploy(flags=client, broker=own_broker), shards=1, processes=1, seed=3) as storm:
        (qhat,) = storm.live
        own_broker.process.send_signal(signal.SIGSTOP)
        until(lambda: "WARNING" in qhat.log and "paused" in qhat.log, "a log line")
        assert (qhat.get("/readyz")[0], qhat.get("/healthz")[0]) == (503, 200)
        own_broker.process.send_signal(signal.SIGCONT)
        storm.audit()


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

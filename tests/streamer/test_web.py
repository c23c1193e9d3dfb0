import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from qhat import SetupError
from qhat.web.board import Board, ShardView
from qhat.web.server import serve
from tests.conftest import program
from tests.helpers import rolling, teach


def get(port, path):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}{path}", timeout=10
        ) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def check_with_promtool(text):
    result = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def scrape(monitor, model=None):
    board, report = Board(), monitor.report(model)
    board.publish(0, ShardView({report.model: report}, monitor.totals, {}))
    with serve("127.0.0.1:0", board) as port:
        return get(port, "/metrics")[1]


def series(text):
    return {(sample.name, *sorted(sample.labels.items())) for sample in samples(text)}


def test_coverage_and_threshold_are_absent_until_they_exist():
    monitor = rolling()
    monitor.predict_one("a", prediction=1)
    names = {sample.name for sample in samples(scrape(monitor))}
    assert {"qhat_predictions_total", "qhat_target_coverage"} <= names
    assert not {"qhat_coverage", "qhat_threshold"} & names


def test_an_unknown_label_adds_no_series():
    monitor = teach(rolling(), [({"probs": {"a": 0.5, "b": 0.5}}, "a")] * 20)
    before = series(scrape(monitor))
    assert series(scrape(teach(monitor, [({"probs": {"a": 0.5, "b": 0.5}}, "z")], "u"))) == before


def test_a_models_name_stays_text():
    name = 'a"} 1\nqhat_fake{b="\\'
    text = scrape(teach(rolling(), [({"probs": {name: 0.5, "b": 0.5}, "model": name}, name)] * 20), name)
    assert {sample.labels.get("model") for sample in samples(text)} == {name, None}
    check_with_promtool(text)


def test_probes_follow_the_loop():
    board = Board()
    board.beat("loop", "starting")
    with serve("127.0.0.1:0", board) as port:
        assert [get(port, path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 503, 404]
        board.beat("loop", None)
        assert get(port, "/readyz")[0] == 200
        with pytest.raises(SetupError, match="already in use"), serve(f"127.0.0.1:{port}", board):
            pass
    assert (board.health(time.monotonic() + 30)[0], board.readiness(time.monotonic() + 30)[0]) == (True, False)
    assert board.health(time.monotonic() + 300) == (False, "loop is stuck")


def test_a_long_request_is_refused_before_it_ends():
    with serve("127.0.0.1:0", Board()) as port, socket.create_connection(("127.0.0.1", port), 5) as client:
        client.sendall(b"GET / HTTP/1.1\r\n" + b"".join(b"x%d: %s\r\n" % (i, b"y" * 1000) for i in range(40)))
        assert client.recv(12) == b"HTTP/1.1 431"


def test_slow_clients_make_room_for_a_probe():
    with serve("127.0.0.1:0", Board()) as port, ExitStack() as stack:
        slow, threads = [], threading.active_count()
        for _ in range(300):
            slow.append(stack.enter_context(socket.create_connection(("127.0.0.1", port), 5)))
            slow[-1].sendall(b"GET /healthz HTTP/1.1\r\n")
        assert get(port, "/healthz") == (200, "ok\n")
        assert threading.active_count() < threads + 10
        with suppress(ConnectionResetError):
            assert slow[0].recv(1) == b""


def exchange(port, request):
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(f"{request} HTTP/1.1\r\nHost: qhat\r\n\r\n".encode())
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    status, *headers = head.decode().split("\r\n")
    return int(status.split()[1]), dict(each.split(": ", 1) for each in headers), body


def test_head_and_absolute_targets_are_served_as_http_says():
    with serve("127.0.0.1:0", Board()) as port:
        status, headers, body = exchange(port, "HEAD /healthz")
        assert (status, headers["Content-Length"], body) == (200, "3", b"")
        assert exchange(port, "HEAD /missing")[::2] == (404, b"")
        assert exchange(port, f"GET http://127.0.0.1:{port}/healthz?x=1")[::2] == (200, b"ok\n")
        assert b"<html" in exchange(port, "GET HTTP://qhat")[2]
        assert exchange(port, "GET //qhat/healthz")[0] == 404
        status, headers, _ = exchange(port, "DELETE /healthz")
        assert (status, headers["Allow"], "Date" in headers) == (405, "GET, HEAD", True)


@pytest.mark.parametrize("has_ipv6", [True, False])
def test_the_address_of_the_image_is_every_one_that_the_machine_has(monkeypatch, has_ipv6):
    asked, create = [], socket.create_server

    def on_loopback(address, **options):
        asked.append((address[0], options.get("dualstack_ipv6", False)))
        return create(("127.0.0.1", 0))

    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: has_ipv6)
    monkeypatch.setattr(socket, "create_server", on_loopback)
    with serve("[::]:9464", Board()):
        assert asked == [("::", True) if has_ipv6 else ("0.0.0.0", False)]


def test_status_takes_the_metrics_setting_of_run(cli):
    with serve("127.0.0.1:0", Board()) as port:
        for host in ("127.0.0.1", "0.0.0.0", "[::]", ""):
            code, out, _ = cli("status", "--metrics", f"{host}:{port}")
            assert (code, "standing by" in out) == (0, True)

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

"""The page and the report, in a real browser."""

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from qhat.web.board import Board, ShardView
from qhat.web.server import serve
from qhat.web.status import History, merged, of_report
from qhat_core.report import Alarm
from tests.conftest import program
from tests.helpers import residuals, rolling, teach

NAME, CLASS = "</script><script>alert(1)", "<script>"
LINK = "<a href=x>a</a>"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
]


def stream(n):
    random = np.random.default_rng(0)
    for i in range(n):
        p = random.uniform(0.5 if i < n / 2 else 0.1, 1)
        yield {"model": NAME, "probs": {CLASS: p, LINK: 1 - p}}, CLASS if random.random() < p else LINK


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    page, troubles = browser.new_page(), []
    expect.set_options(timeout=30_000)
    page.requests = []
    page.on("request", lambda request: page.requests.append(request.url))
    page.on("pageerror", troubles.append)
    page.on("dialog", troubles.append)
    page.on(
        "console",
        lambda message: (
            message.type == "error" and "ERR_CONNECTION" not in message.text and troubles.append(message.text)
        ),
    )
    yield page
    page.close()
    assert troubles == []


def check(page):
    expect(page.locator("#heading")).to_contain_text(NAME)
    expect(page.locator("#classes .ytick")).to_have_count(2)
    assert {text.strip() for text in page.locator("#classes .ytick").all_text_contents()} == {CLASS, LINK}
    assert (page.locator("script").count(), page.locator("main a").count()) == (3, 0)
    for plot in ("coverage", "qhat", "size"):
        expect(page.locator(f"#{plot} .js-line").first).to_be_attached()
    for width in (1200, 380):
        page.set_viewport_size({"width": width, "height": 800})
        expect(page.locator("#coverage svg").first).to_have_attribute(
            "width", str(page.locator("#coverage").evaluate("e => e.clientWidth"))
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_report_is_one_file_in_which_names_stay_text(page, replay, tmp_path):
    events = [{"id": i, **fields, "label": label} for i, (fields, label) in enumerate(stream(5000))]
    replay([*events, {"id": "x", "model": "other", "prediction": 1}], "--report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    check(page)
    assert page.locator("#alarms .js-line").count() >= 1
    assert page.requests == [(tmp_path / "report.html").as_uri()]
    page.get_by_role("button", name="other").click()
    expect(page.locator("#no-classes")).to_be_visible()


def test_the_live_page_follows_the_board_and_says_when_it_cannot(page):
    board, monitor = Board("<b>answers"), teach(rolling(), stream(500))
    with serve("127.0.0.1:0", board, every=0.1) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#state")).to_contain_text("No prediction")
        board.publish(0, ShardView({NAME: monitor.report(NAME)}, monitor.totals, {}))
        check(page)
        board.publish(1, board.shards()[0])
        expect(page.locator("tbody")).to_contain_text("1,000")
        assert {url.split("/")[2] for url in page.requests} == {f"127.0.0.1:{port}"}
    expect(page.locator("#state")).to_contain_text("does not answer")


def test_a_long_history_stays_short_and_keeps_its_alarms():
    history, report = History(sliding=False), teach(rolling(), residuals([1])).report()
    for x in range(5000):
        report.alarms["score_drift"] = Alarm(False, int(x > 1234), 0.0)
        history.add(x, merged([of_report(report)]))
    assert len(history.points["default"]) <= 400
    assert sum(bool(point[-1]) for point in history.points["default"]) == 1

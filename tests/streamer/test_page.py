"""The report and the live page, in a real browser. `tests/kafka/test_page.py` has the page of a real deployment."""

import time

import numpy as np
from playwright.sync_api import expect

from qhat import Monitor
from qhat.web.board import Board, ShardView
from qhat.web.history import History
from qhat.web.server import serve
from qhat.web.status import merged, of_report
from qhat_core.report import Alarm
from tests.helpers import Clock, residuals, rolling, teach

NAME, CLASS = "</script><script>alert(1)", "<script>"
LINK = "<a href=x>a</a>"


def stream(n):
    random = np.random.default_rng(0)
    for i in range(n):
        p = random.uniform(0.8 if i < n / 2 else 0.1, 1)
        yield {"model": NAME, "probs": {CLASS: p, LINK: 1 - p}, "group": i % 30}, CLASS if random.random() < p else LINK


def rows(page, heading):
    return page.locator("#segments > div", has_text=heading).locator("tbody td:first-child")


def check(page):
    expect(page.locator("#heading")).to_contain_text(NAME)
    expect(rows(page, "By group")).to_have_count(30)
    assert set(rows(page, "By true class").all_text_contents()) == {CLASS, LINK}
    assert rows(page, "By confidence").count() >= 5
    assert (page.locator("script").count(), page.locator("a[href=x]").count()) == (3, 0)
    expect(page.locator("#charts .js-line").first).to_be_attached()
    for width in (380, 1200):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function(
            "([box]) => box._fullLayout.width === box.clientWidth", arg=[page.locator("#charts").element_handle()]
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_report_is_one_file_about_the_whole_run_in_which_names_stay_text(page, replay, tmp_path):
    events = [
        {"id": i, **fields, "label": label, "t": 1767225600 + 60 * i} for i, (fields, label) in enumerate(stream(5000))
    ]
    events += [{"id": "x", "model": "other", "prediction": 1, "t": 1767225600}, "rubbish"]
    times = "--prediction-fields", "time=t", "--label-fields", "time=t", "--max-wait", "1d"
    summary = replay(events, "--report", tmp_path / "report.html", "--method", "fixed", *times)[0]
    page.goto((tmp_path / "report.html").as_uri())
    check(page)
    alarms = len(summary["alarms"])
    expect(page.locator("#headline")).to_have_text(
        f"{summary['coverage']:.1%} of 5,000 labels covered over the whole run, with {alarms} alarm"
        + "s" * (alarms != 1)
    )
    expect(page.locator("#totals")).to_contain_text("1 expired; 1 rejected")
    expect(page.locator("#state")).to_have_text("2026-01-01 00:00 UTC to 2026-01-04 11:19 UTC")
    expect(page.locator("#troubles")).to_contain_text("since 2026-01-02")
    assert page.requests == [(tmp_path / "report.html").as_uri()]
    page.get_by_role("link", name="other").click()
    expect(page.locator("#where-notes")).to_contain_text("once labels have come")
    expect(page.locator("#chart-notes")).to_contain_text("once there is some history")


def test_the_live_page_follows_the_board_and_says_when_it_cannot(page):
    board, monitor = Board("<b>answers", 4), teach(rolling(), stream(500))
    with serve("127.0.0.1:0", board, every=0.1) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#state")).to_contain_text("No prediction")
        board.publish(0, ShardView({NAME: monitor.report(NAME)}, monitor.totals, {}))
        check(page)
        board.publish(1, board.shards()[0])
        expect(page.locator("#totals")).to_contain_text("1,000 predictions")
        expect(page.locator("#state")).to_contain_text("2 of 4 shards")
        assert {url.split("/")[2] for url in page.requests} == {f"127.0.0.1:{port}"}
    expect(page.locator("#state")).to_contain_text("does not answer")


def forty_models():
    """One is broken, and one has long had no labels."""
    monitor, random = Monitor(clock=(clock := Clock()), method="fixed", window=200), np.random.default_rng(0)
    for i in range(400):
        clock.now = time.time() - 10 * (399 - i)
        for number in range(40):
            monitor.predict_one(f"{number}-{i}", prediction=0, model=f"delivery-time-europe-{number:02}")
            if number != 12 or i < 100:
                monitor.learn_one(f"{number}-{i}", random.normal() * (9 if number == 30 and i > 300 else 1))
    return ShardView(monitor._pipeline.reports(), monitor.totals, {})


def test_the_bad_model_comes_first_and_a_refresh_keeps_the_zoom_the_focus_and_the_choice(page):
    (board := Board()).publish(0, forty_models())
    with serve("127.0.0.1:0", board, every=0.1) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        names = page.locator("#models tbody a")
        expect(names.first).to_have_text("delivery-time-europe-30")
        expect(page.locator("#count")).to_have_text("40 models")
        expect(page.locator("#models tbody tr", has_text="europe-12")).to_contain_text("No labels")
        page.get_by_role("button", name="model").click()
        expect(names.first).to_have_text("delivery-time-europe-00")
        page.get_by_label("Filter").fill("-07")
        expect(page.locator("#count")).to_have_text("1 of 40 models")
        names.first.click()
        assert page.url.endswith("#model=delivery-time-europe-07")
        expect(page.locator("#heading")).to_have_text("delivery-time-europe-07")

        (area := page.locator("#charts .nsewdrag").first).scroll_into_view_if_needed()
        box = area.bounding_box()
        page.mouse.move(box["x"] + 200, box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 500, box["y"] + 50, steps=3)
        page.mouse.up()
        names.first.focus()
        axis = "document.getElementById('charts').layout.xaxis"
        page.wait_for_function(f"() => {axis}.autorange === false")
        zoomed, state = page.evaluate(f"{axis}.range"), page.locator("#state").text_content()
        expect(page.locator("#state")).not_to_have_text(state)
        assert page.evaluate(f"{axis}.range") == zoomed
        expect(names.first).to_be_focused()
        page.reload()
        expect(page.locator("#heading")).to_have_text("delivery-time-europe-07")


def test_a_long_history_stays_short_and_keeps_its_alarms():
    report = teach(rolling(), residuals([1])).report()
    for history in History(live=False), History(live=True):
        for x in range(5000):
            report.alarms["score_drift"] = Alarm(False, int(x > 1234), 0.0)
            history.add(x, merged([of_report(report)]))
        assert len(history.points["default"]) <= 400
        assert sum(bool(point.alarms) for point in history.points["default"]) == 1

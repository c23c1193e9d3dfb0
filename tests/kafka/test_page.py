"""The live page of a real deployment, through its troubles."""

import signal

from playwright.sync_api import expect


def test_the_page_through_a_frozen_process_a_broker_outage_and_a_restart(own_broker, deploy, page):
    app, state = deploy(flags=["--shards", 2, "--classes", "b,a"], broker=own_broker), page.locator("#state")
    app.predict([{"id": i, "probs": [0.9, 0.1] if i % 2 else [0.1, 0.9]} for i in range(400)])
    app.label([{"id": i, "label": "a" if i % 2 else "b"} for i in range(400)])
    qhat = app.start().ready()
    page.goto(f"http://127.0.0.1:{qhat.port}/")
    expect(page.locator("#totals")).to_contain_text("of 400 labels")
    expect(page.locator("#troubles")).to_contain_text("The class order looks permuted")

    qhat.process.send_signal(signal.SIGSTOP)
    expect(state).to_contain_text("does not answer, so these figures are from")
    qhat.process.send_signal(signal.SIGCONT)
    expect(state).to_contain_text("Serving")

    own_broker.stop()
    expect(state).to_contain_text("paused")
    qhat.stop(signal.SIGKILL)
    expect(state).to_contain_text("does not answer")
    own_broker.start()
    app.start("--metrics", f"127.0.0.1:{qhat.port}")
    expect(state).to_contain_text("Serving", timeout=120_000)
    expect(page.locator("#totals")).to_contain_text("of 400 labels")
    expect(page.locator("#headline")).to_have_text("The model needs attention")

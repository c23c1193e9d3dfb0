"""Kafka, qhat, Prometheus, Alertmanager and a webhook, all real, with the rules' minutes shortened to seconds."""

import json
import re
import subprocess
import threading
import time
from contextlib import ExitStack
from string import Template
from urllib.parse import urlencode

import numpy as np
import yaml

from tests.conftest import program
from tests.deploy.test_rules import ROOT, RULES
from tests.kafka import registry
from tests.kafka.services import free_port, listening, until
from tests.streamer.test_web import get

SHORTER = {"[10m]": "[6s]", "[2h]": "[12s]", "[1d]": "[24s]", "for: 2m": "for: 1s"}


class Webhook(registry.Handler):
    def do_POST(self):
        self.server.schemas += json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]
        self.reply(200, {})


def launch(stack, folder, name, config, *flags):
    port = free_port()
    (folder / f"{name}.yml").write_text(yaml.safe_dump(config))
    command = [program(name), f"--config.file={folder / name}.yml", f"--web.listen-address=127.0.0.1:{port}", *flags]
    process = stack.enter_context(
        subprocess.Popen(command, cwd=folder, stderr=stack.enter_context((folder / f"{name}.log").open("w")))
    )
    stack.callback(process.kill)
    until(lambda: listening(port), lambda: (folder / f"{name}.log").read_text())
    return port


def traffic(app, state):
    """The true class has a probability between state["least"] and 1."""
    random, count = np.random.default_rng(0), 0
    with app.broker.producer() as producer:
        while state["flowing"]:
            for p in random.uniform(state["least"], 1, 20).tolist():
                count += 1
                producer.send(
                    app.predictions, json.dumps({"id": count, "group": "g", "probs": {"a": p, "b": 1 - p}}).encode()
                )
                producer.send(app.labels, json.dumps({"id": count, "label": "a"}).encode())
            time.sleep(0.06)


def test_drift_pages_and_recalibrating_resolves_it_and_the_dashboard_has_data(deploy, cli, tmp_path):
    app, state = deploy(), {"flowing": True, "least": 0.6}
    qhat = app.start("--method", "fixed").ready()
    (tmp_path / "rules.yml").write_text(
        re.sub("|".join(map(re.escape, SHORTER)), lambda found: SHORTER[found[0]], RULES.read_text())
    )
    with ExitStack() as stack:
        hook = stack.enter_context(registry.serving(Webhook))
        route = {"receiver": "hook", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s"}
        config = {"route": route, "receivers": [{"name": "hook", "webhook_configs": [{"url": hook.url}]}]}
        manager = launch(
            stack,
            tmp_path,
            "prometheus-alertmanager",
            config,
            "--cluster.listen-address=",
            f"--storage.path={tmp_path}",
        )
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yml"],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [f"127.0.0.1:{manager}"]}]}]},
            "scrape_configs": [{"job_name": "qhat", "static_configs": [{"targets": [f"127.0.0.1:{qhat.port}"]}]}],
        }
        prometheus = launch(stack, tmp_path, "prometheus", config, f"--storage.tsdb.path={tmp_path / 'data'}")
        (thread := threading.Thread(target=traffic, args=(app, state))).start()
        stack.callback(thread.join)
        stack.callback(state.update, flowing=False)

        def query(expression):
            status, body = get(prometheus, "/api/v1/query?" + urlencode({"query": expression}))
            return json.loads(body)["data"]["result"] if status == 200 else []

        def pages():
            return [alert["status"] for alert in hook.schemas if alert["labels"]["alertname"] == "QhatCoverageDrop"]

        until(lambda: query('window:qhat_labels:increase{window="slow"} > 1500'), "healthy traffic")
        assert pages() == []
        state["least"] = 0.3
        until(lambda: "firing" in pages(), "the page")
        assert "coverage_drop" in cli("status", f"127.0.0.1:{qhat.port}")[1]
        qhat.reach("qhat_labels_total", qhat.value("qhat_labels_total") + 800)
        code, out, _ = cli("recalibrate", "--bootstrap", app.broker.address, "--output", app.output, "--recent", 800)
        before, after = map(float, out.split()[-3:-1])
        assert (code, 0.3 < before < 0.4, 0.6 < after < 0.7) == (0, True, True)
        until(lambda: pages()[-1] == "resolved", "the page to resolve")
        assert qhat.value("qhat_coverage") > 0.84

        dashboard = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
        chosen = {"namespace": "", "job": "qhat", "model": "default", "__rate_interval": "20s"}
        until(lambda: query("qhat_reference_coverage"), "a new reference")
        for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
            found = query(Template(target["expr"]).substitute(chosen))
            assert [each for each in found if each["value"][1] != "NaN"], target["expr"]
            assert not query(Template(target["expr"]).substitute(chosen, job="another")), target["expr"]
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            (found,) = query(Template(series).substitute(chosen))
            assert found["metric"].get(label, "") == chosen[variable["name"]]
        rules = json.loads(get(prometheus, "/api/v1/rules")[1])["data"]["groups"]
        assert {rule["health"] for group in rules for rule in group["rules"]} == {"ok"}

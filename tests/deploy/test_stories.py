"""Simulated weeks and incidents, through the engine, real scrapes and the shipped rules."""

import logging
import re

import numpy as np
import pytest
import yaml

from qhat import Monitor
from qhat.web.board import Board, ShardView
from qhat.web.server import serve
from tests.deploy.test_rules import RULES, promtool
from tests.helpers import Clock
from tests.streamer.test_web import get

MONDAY, HOUR, DAY = 1_767_571_200, 3600, 86400
CITIES, SHARES = ["paris", "berlin", "madrid", "rome", "lisbon"], [0.35, 0.27, 0.18, 0.12, 0.08]
USED = tuple(set(re.findall(r"(?<![\w:])qhat_\w+", RULES.read_text())))


def weekend(times):
    return (times - MONDAY) // DAY % 7 >= 5


def deliveries(random, times):
    """Minutes to deliver. They are longer at weekends. They and their errors follow the hour, and errors the city."""
    cycle = 1 + 0.35 * np.sin(2 * np.pi * times / DAY)
    city = random.choice(len(CITIES), len(times), p=SHARES)
    prediction = 30 * cycle * np.where(weekend(times), 1.25, 1) * random.lognormal(0, 0.15, len(times))
    return np.array(CITIES)[city], prediction, prediction + 4 * cycle * (1 + city / 8) * random.normal(size=len(times))


def scraped(step, steps, act, **settings):
    """Call `act` for each step, and give what Prometheus would have scraped after it."""
    clock, board, series = Clock(), Board(), {}
    monitor = Monitor(clock=clock, model="eta", **settings)
    with serve("127.0.0.1:0", board, every=1e6) as port:
        for index in range(steps):
            act(monitor, clock, MONDAY + index * step)
            board.publish(0, ShardView(monitor._pipeline.reports(), monitor.totals, {}))
            for line in get(port, "/metrics")[1].splitlines():
                if line.startswith(USED):
                    name, _, value = line.rpartition(" ")
                    series.setdefault(name, {})[index] = value
    return [
        {
            "series": name.replace("{", '{job="qhat",', 1) if "{" in name else name + '{job="qhat"}',
            "values": " ".join(values.get(i, "stale" if i - 1 in values else "_") for i in range(steps)),
        }
        for name, values in series.items()
    ]


def fired(tmp_path, series, step, expected):
    """Check, for each time in seconds, which alerts have fired until then."""
    checks = [
        {
            "expr": f'group by (alertname, value) (max_over_time(ALERTS{{alertstate="firing"{only}}}[{time}s]))',
            "eval_time": f"{time}s",
            "exp_samples": [{"labels": labels, "value": 1} for labels in alerts],
        }
        for (time, only), alerts in expected.items()
    ]
    case = {"interval": f"{step}s", "input_series": series, "promql_expr_test": checks}
    test = {"rule_files": [str(RULES)], "evaluation_interval": f"{step}s", "tests": [case]}
    (tmp_path / "test.yml").write_text(yaml.dump(test, Dumper=yaml.CSafeDumper))
    promtool("test", "rules", tmp_path / "test.yml")


def test_a_healthy_month_with_cycles_nightly_labels_and_weekly_versions_fires_nothing(tmp_path, caplog):
    random, step, unlabelled = np.random.default_rng(0), 900, []

    def act(monitor, clock, start):
        clock.now, version = start, (start - MONDAY + 3 * DAY) // (7 * DAY)
        count = random.poisson((70 if weekend(start) else 110) * (1 + 0.6 * np.sin(2 * np.pi * start / DAY)))
        cities, predictions, labels = deliveries(random, np.full(count, start))
        ids = [f"{start}-{i}" for i in range(count)]
        monitor.predict_many(ids, prediction=predictions + version % 2, group=cities, model_version=[version] * count)
        unlabelled.append((ids, labels))
        while start % DAY == 2 * HOUR and unlabelled:
            monitor.learn_many(*unlabelled.pop(0))

    with caplog.at_level(logging.ERROR):
        series = scraped(step, 30 * DAY // step + 1, act, retire_after="2d")
    assert sum("qhat_predictions_total" in each["series"] for each in series) == 5
    fired(tmp_path, series, step, {(30 * DAY, ""): []})


INCIDENTS = {
    "a broken city": (
        lambda cities, labels: labels + 14 * (cities == "lisbon"),
        '{alertname="QhatSegmentDrop",value="lisbon"}',
    ),
    "inflated labels": (lambda cities, labels: 60 * labels, '{alertname="QhatModelFailing"}'),
}


@pytest.mark.parametrize("shadow", [False, True])
@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_incident_pages_within_fifteen_minutes_at_ten_labels_a_second(tmp_path, incident, shadow):
    random, (spoil, page) = np.random.default_rng(1), INCIDENTS[incident]

    def act(monitor, clock, start):
        cities, predictions, labels = deliveries(random, start + np.arange(600) / 10)
        labels = spoil(cities, labels) if start >= MONDAY + HOUR else labels
        for low in range(0, 600, 10):
            clock.now, part = start + low / 10, slice(low, low + 10)
            ids = [f"{start}-{i}" for i in range(low, low + 10)]
            monitor.predict_many(ids, prediction=predictions[part], group=cities[part])
            monitor.learn_many(ids, labels[part])

    # Each scrape is stamped with the start of its minute, so the incident begins at the 59th.
    series, end = scraped(60, 75, act, shadow=shadow), 74 * 60
    paging = ',severity="page",alertname!="QhatCoverageDrop"'
    expected = {
        (end, ',severity="page"'): [],
        (end, ',alertname="QhatShadowFailing"'): ['{alertname="QhatShadowFailing"}'],
    }
    fired(tmp_path, series, 60, {(59 * 60, ""): [], **(expected if shadow else {(end, paging): [page]})})

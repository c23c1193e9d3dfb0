import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import yaml

from qhat.settings.options import RunOptions
from qhat.web.board import Board
from qhat.web.server import serve
from tests.conftest import program
from tests.streamer.test_web import get

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/prometheus/rules.yml"
GROUPS = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = [rule for group in GROUPS for rule in group["rules"] if "alert" in rule]


def promtool(*arguments):
    result = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_is_silent_and_then_fires():
    cases = RULES.with_name("rules_test.yml")
    assert {case["name"] for case in yaml.safe_load(cases.read_text())["tests"]} == {rule["alert"] for rule in ALERTS}
    promtool("check", "rules", RULES)
    promtool("test", "rules", cases)


def test_every_alert_has_a_runbook_entry():
    entries = re.findall(r"^## (\w+)", (ROOT / "docs/runbook.md").read_text(), re.M)
    assert entries == [rule["alert"] for rule in ALERTS]
    with serve("127.0.0.1:0", Board()) as port:
        for rule in ALERTS:
            link = urlsplit(rule["annotations"]["runbook_url"])
            assert link.netloc == RunOptions().metrics
            assert f'<h2 id="{link.fragment}">{rule["alert"]}<' in get(port, link.path)[1]


def traffic(model, per_step, miss_rates, target=0.9, shards=1):
    """Counters that grow by random labels and misses, a step for each miss rate."""
    for shard in range(shards):
        random = np.random.default_rng([shard, *model.encode()])
        labels = random.poisson(per_step / shards, len(miss_rates))
        counters = {"labels_total": labels.cumsum(), "misses_total": random.binomial(labels, miss_rates).cumsum()}
        for name, values in {**counters, "target_coverage": [f"{target}+0x{len(labels)}"]}.items():
            yield {
                "series": f'qhat_{name}{{job="qhat",model="{model}",shard="{shard}"}}',
                "values": " ".join(map(str, values)),
            }


def paged(tmp_path, series, step, expected):
    """Check, for each time, which models have been paged for until then."""
    checks = [
        {
            "expr": f'count by (model) (max_over_time(ALERTS{{alertstate="firing"}}[{time}]))',
            "eval_time": time,
            "exp_samples": [{"labels": f'{{model="{model}"}}', "value": 1} for model in models],
        }
        for time, models in expected.items()
    ]
    case = {"interval": step, "input_series": list(series), "promql_expr_test": checks}
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": GROUPS[:1]}))
    (tmp_path / "test.yml").write_text(
        yaml.safe_dump({"rule_files": ["rules.yml"], "evaluation_interval": step, "tests": [case]})
    )
    promtool("test", "rules", tmp_path / "test.yml")


def test_a_fall_at_ten_labels_a_second_pages_within_ten_minutes_at_any_alpha(tmp_path):
    falls = {f"m{seed}": (0.1, 0.2) for seed in range(10)} | {"strict": (0.01, 0.05), "lax": (0.3, 0.45)}
    series = [
        each for model, (a, b) in falls.items() for each in traffic(model, 600, [a] * 61 + [b] * 10, 1 - a, shards=3)
    ]
    paged(tmp_path, series, "1m", {"60m": [], "70m": falls})


def test_the_same_fall_at_one_label_a_minute_pages_within_a_day(tmp_path):
    models = [f"m{seed}" for seed in range(5)]
    series = [each for model in models for each in traffic(model, 2, [0.1] * 721 + [0.2] * 720)]
    paged(tmp_path, series, "2m", {"24h": [], "48h": models})


def test_a_trifling_shortfall_at_ten_thousand_labels_a_second_is_silent(tmp_path):
    series = [*traffic("trifling", 1_200_000, [0.103] * 800), *traffic("real", 1_200_000, [0.115] * 800)]
    paged(tmp_path, series, "2m", {"26h": ["real"]})


def test_a_healthy_month_is_silent_at_both_rates(tmp_path):
    steps = 30 * 288
    series = [*traffic("fast", 3000, [0.1] * steps + [0.5] * 4), *traffic("slow", 5, [0.1] * steps)]
    paged(tmp_path, series, "5m", {"30d": [], "43215m": ["fast"]})


def test_misses_that_corrections_take_back_page_nobody(tmp_path):
    series = [each for model in ("kept", "reversed") for each in traffic(model, 600, [0.2] * 30)]
    series.append(
        {"series": 'qhat_retracted_misses_total{job="qhat",model="reversed",shard="0"}', "values": "60+60x29"}
    )
    paged(tmp_path, series, "1m", {"29m": ["kept"]})


def test_a_shard_that_moves_between_processes_is_counted_once(tmp_path):
    """Counted again on each return, these misses in 18% of 550 labels would pass for evidence."""
    series = [{"series": 'qhat_target_coverage{job="qhat",model="m"}', "values": "0.9+0x120"}]
    for name, rate in (("labels", 5), ("misses", 0.9)):
        for instance in (0, 1):
            values = [str(rate * minute) if minute // 6 % 2 == instance else "stale" for minute in range(120)]
            series.append(
                {
                    "series": f'qhat_{name}_total{{job="qhat",model="m",shard="0",instance="{instance}"}}',
                    "values": " ".join(values),
                }
            )
    paged(tmp_path, series, "1m", {"110m": []})

"""What can be checked of the deployment files with no container engine and no cluster."""

import json
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from qhat.settings import loading as settings
from qhat.settings import options
from qhat_core.config import ModelConfig
from tests.conftest import program
from tests.deploy.test_rules import ROOT, RULES, promtool

COMPOSE, CHART = ROOT / "deploy/compose", ROOT / "deploy/helm/qhat"
VALUES = {
    "image": {"repository": "qhat"},
    "secret": "kafka-login",
    "files": "calibration",
    "serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "arn:role"}},
    "podAnnotations": {"team": 7},
    "env": [{"name": "AWS_REGION", "value": "eu-west-1"}],
    "storeVolume": {"persistentVolumeClaim": {"claimName": "store"}},
    "prometheusRule": {"labels": {"release": "monitoring"}},
    "settings": {
        "bootstrap": "kafka:9092",
        "predictions": ["a", "b"],
        "labels": "l",
        "output": "o",
        "shards": 2,
        "classes": [0, 1],
        "default_label": 0,
        "rename_labels": {"a.b": 1},
        "models": {"eta": {"window": 2000000, "alpha": 0.05}},
    },
}


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_compose_is_valid_on_loopback_and_mounts_files_that_exist(tmp_path):
    run(program("docker-compose"), "--file", COMPOSE / "docker-compose.yml", "config")
    services = yaml.safe_load((COMPOSE / "docker-compose.yml").read_text())["services"]
    assert all(port.startswith("127.0.0.1:") for service in services.values() for port in service.get("ports", ()))
    assert all(
        (COMPOSE / volume.split(":")[0]).is_file()
        for service in services.values()
        for volume in service.get("volumes", ())
    )
    assert settings.load({}, services["qhat"]["environment"]).get(options.TopicOptions).output == "answers"
    shutil.copy(RULES, tmp_path)
    promtool("check", "config", shutil.copy(COMPOSE / "prometheus.yml", tmp_path))
    run(program("amtool"), "check-config", COMPOSE / "alertmanager.yml")


def test_the_image_is_not_root_and_copies_files_that_exist():
    text = (ROOT / "deploy/Dockerfile").read_text()
    assert re.findall(r"^USER (\S+)", text, re.M) == ["10001"]
    assert all(
        (ROOT / path).exists() for line in re.findall(r"^COPY (?!--)(.*) \S+$", text, re.M) for path in line.split()
    )


def test_the_chart_fits_the_kubernetes_schemas_and_carries_the_rules(tmp_path):
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(VALUES))
    run(program("helm"), "lint", CHART, "--values", tmp_path / "values.yaml")
    rendered = run(program("helm"), "template", "shop", CHART, "--values", tmp_path / "values.yaml")
    objects = {each["kind"]: each for each in yaml.safe_load_all(rendered)}
    for kind in ("ConfigMap", "Deployment", "Service", "ServiceAccount"):
        kubernetes_validate.validate(objects[kind], kubernetes_validate.utils.latest_version(), strict=True)
    pod, account = objects["Deployment"]["spec"]["template"], objects["ServiceAccount"]["metadata"]
    assert (pod["spec"]["serviceAccountName"], account["annotations"]) == (
        "shop-qhat",
        VALUES["serviceAccount"]["annotations"],
    )
    assert (pod["metadata"]["annotations"]["team"], pod["spec"]["containers"][0]["env"]) == ("7", VALUES["env"])
    assert {"name": "store", **VALUES["storeVolume"]} in pod["spec"]["volumes"]
    in_cluster = RULES.read_text().replace("127.0.0.1:9464/runbook", "shop-qhat.default.svc:9464/runbook")
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load(in_cluster)
    linked = run(
        program("helm"),
        "template",
        CHART,
        "-f",
        tmp_path / "values.yaml",
        "--set=prometheusRule.runbookUrl=https://wiki/q",
    )
    assert "runbook_url: https://wiki/q#qhatdown" in linked
    assert objects["PrometheusRule"]["metadata"]["labels"]["release"] == "monitoring"
    assert objects["ServiceMonitor"]["spec"]["selector"]["matchLabels"] == objects["Service"]["metadata"]["labels"]
    (tmp_path / "qhat.toml").write_text(objects["ConfigMap"]["data"]["qhat.toml"])
    loaded = settings.load({"config": str(tmp_path / "qhat.toml")}, {})
    assert (loaded.get(options.RunOptions).shards, loaded.per_model(ModelConfig)["eta"].window) == (2, 2_000_000)
    config = loaded.get(ModelConfig)
    assert (config.classes, config.default_label) == (("0", "1"), "0")
    assert loaded.get(options.MappingOptions).rename_labels == {"a.b": "1"}
    with pytest.raises(AssertionError, match="would land in a ConfigMap"):
        run(
            program("helm"),
            "template",
            CHART,
            "--values",
            tmp_path / "values.yaml",
            "--set",
            "settings.sasl_password=x",
        )


def test_each_query_of_the_dashboard_is_for_one_deployment():
    dashboard = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
    choices = {each["name"]: each for each in dashboard["templating"]["list"]}
    assert not any(choices[name]["multi"] or choices[name]["includeAll"] for name in ("namespace", "job"))
    for query in (target["expr"] for panel in dashboard["panels"] for target in panel["targets"]):
        assert query.count("qhat_") == query.count('{namespace=~"$namespace",job=~"$job"'), query


def test_the_chart_suggests_only_what_its_image_and_its_user_can_do():
    suggested, image = (CHART / "values.yaml").read_text(), (ROOT / "deploy/Dockerfile").read_text()
    assert "hostPath" not in suggested  # which fsGroup does not make writable
    assert ("KRB5" in suggested) == ("kerberos" in image)
    assert '"[::]:9464"' in (CHART / "templates/deployment.yaml").read_text()

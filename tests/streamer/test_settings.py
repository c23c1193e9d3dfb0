import subprocess
import sys

import pytest

from qhat.settings.loading import load
from qhat_core.config import JoinConfig, ModelConfig


def test_flag_beats_variable_beats_file_and_a_model_has_its_own(tmp_path):
    path = tmp_path / "qhat.toml"
    path.write_text('alpha = 0.3\nwindow = 50\nmax-wait = "2h"\n[models.eta]\nalpha = 0.05\n')
    settings = load(
        {"config": str(path), "alpha": ".2"}, {"QHAT_ALPHA": "0.4", "QHAT_WINDOW": "60", "QHAT_PORT": "tcp://x"}
    )
    assert settings.get(ModelConfig) == ModelConfig(alpha=0.2, window=60)
    assert settings.get(JoinConfig).max_wait == 7200
    assert settings.per_model(ModelConfig) == {"eta": ModelConfig(alpha=0.05, window=60)}


@pytest.mark.parametrize(
    ("flags", "variables", "file", "words"),
    [
        (["--alpah", "0.1"], {}, "", "did you mean --alpha?"),
        ([], {"QHAT_WINDOWS": "5"}, "", "did you mean QHAT_WINDOW?"),
        ([], {}, "metod = 'fixed'", "did you mean method?"),
        ([], {}, "[models.a]\nalfa = 0.1", "[models.a]"),
        ([], {}, "[models.a]\nalpha = 7", "for model 'a', alpha must lie between"),
        ([], {}, "[models.a]\nmax_wait = 7", "holds for all models"),
        ([], {}, "alpha = ", "is not TOML"),
        (["--alpha", "ten"], {}, "", "alpha must be"),
        (["--alpha", "nan"], {}, "", "alpha must be"),
        (["--method", "roling"], {}, "", "method must be one of"),
        (["--score", "lack"], {}, "", "score must be one of"),
        (["--max-wait", "soon"], {}, "", "a duration such as"),
        (["--calibration", "nowhere.csv"], {}, "", "cannot read nowhere.csv"),
    ],
)
def test_a_wrong_setting_gives_one_sentence(cli, tmp_path, monkeypatch, flags, variables, file, words):
    (tmp_path / "qhat.toml").write_text(file)
    (tmp_path / "events").write_text('{"id": 1, "prediction": 1}')
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    code, _, err = cli("replay", tmp_path / "events", "--config", tmp_path / "qhat.toml", *flags)
    assert (code, err.count("\n")) == (2, 1)
    assert words in err


def test_run_names_what_is_missing(cli):
    assert "predictions is not set" in cli("run", "--bootstrap", "127.0.0.1:1")[2]


def test_help_imports_no_heavy_library():
    err = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "qhat", "--help"], capture_output=True, text=True
    ).stderr
    imported = {line.split("|")[-1].strip() for line in err.splitlines()}
    assert "qhat.cli" in imported
    assert not imported & {"numpy", "river", "scipy", "kafka", "confluent_kafka", "prometheus_client", "rich"}

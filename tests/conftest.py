import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from qhat.cli import main

pytest_plugins = ["tests.kafka.fixtures", "tests.browser"]

settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def require(found, what):
    """Skip for want of a service on a laptop, but fail in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def program(name):
    return require(
        shutil.which(name) or shutil.which(name, path=Path(__file__).parents[1] / ".cache/tools/bin"),
        f"the program {name}",
    )


def compiled():
    folder = Path(__file__).parents[1] / ".cache/compiled"
    require(any(folder.glob("qhat_core/engine.*.so")), "a C compiler, and `make compiled`")
    return folder


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for variable in [name for name in os.environ if name.startswith("QHAT_")]:
        monkeypatch.delenv(variable)


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and gives its exit code, output and error output."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def replay(cli, tmp_path):
    """Replays events, text or bytes, and gives the summary, the answers and the error output."""

    def run(content, *flags):
        if isinstance(content, list):
            content = "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in content)
        (tmp_path / "input").write_bytes(content.encode() if isinstance(content, str) else content)
        code, out, err = cli("replay", tmp_path / "input", "--json", "--out", tmp_path / "answers", *flags)
        assert code == 0, err
        answers = [json.loads(line, parse_constant=pytest.fail) for line in (tmp_path / "answers").open()]
        return json.loads(out), answers, err

    return run

"""Compiles the modules that every event passes through, with mypyc. They are plain Python, and run without this.

As a script, it brings a compiled copy of both packages up to date: python deploy/compile.py FOLDER
As a build hook, it adds the compiled modules to a wheel. It goes on from such a folder if COMPILE_INTO names one.
"""

import hashlib
import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from mypyc.build import mypycify
from setuptools import Distribution, Extension
from setuptools.errors import CCompilerError, PlatformError

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = (ROOT / "core/qhat_core", ROOT / "streamer/qhat")
COMPILED = """
    qhat_core/*/*.py qhat_core/answering.py qhat_core/classes.py qhat_core/effects.py qhat_core/engine.py
    qhat_core/events.py qhat_core/model.py qhat_core/models.py qhat_core/scoring.py qhat_core/shaping.py
    qhat_core/checkpoints.py qhat_core/records.py qhat_core/triage.py qhat_core/values.py
    qhat/pipeline.py qhat/reading/arrays.py qhat/reading/decode.py qhat/reading/pair.py qhat/reading/rows.py
    qhat/reading/quantiles.py qhat/reading/times.py qhat/files/arrival.py qhat/files/numbers.py qhat/files/table.py
    qhat/files/templates.py
    qhat/store/changes.py qhat/store/disk.py qhat/store/index.py qhat/store/redo.py qhat/store/tables.py
    qhat/kafka/clients/messages.py qhat/kafka/clients/confluent/io.py qhat/kafka/sink/outbox.py
    qhat/kafka/source/decoder.py qhat/kafka/source/inputs.py qhat/kafka/source/routing.py
    qhat/kafka/source/timestamps.py
"""
SELDOM_RUN = ("__init__", "format_1", "temperature")
# Other packages count as untyped, so that the result is the same whichever of them are installed.
MYPY = ["--config-file=", "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
# A fused multiply-add rounds once where Python rounds twice, and both builds must give the same results.
# Hidden functions can be inlined. Warnings would be about the code that mypyc writes.
FLAGS = [] if os.name == "nt" else ["-g0", "-ffp-contract=off", "-fvisibility=hidden", "-w"]


def _build(extensions: list[Extension], target: Path, work: Path) -> None:
    command = Distribution({"ext_modules": extensions}).get_command_obj("build_ext")
    command.build_lib, command.build_temp, command.parallel = str(target), str(work), os.cpu_count()
    command.ensure_finalized()
    command.run()


def has_compiler(work: Path) -> bool:
    """Whether an empty extension builds, which takes Python's headers too."""
    (source := work / "probe.c").write_text("#include <Python.h>\nPyMODINIT_FUNC PyInit_probe(void) { return NULL; }\n")
    try:
        _build([Extension("probe", [str(source)], extra_compile_args=FLAGS)], work, work)
    except (CCompilerError, PlatformError):
        return False
    return True


def compile_into(target: Path) -> list[Path]:
    """Copy both packages, and give the files of the compiled modules: none if there is no compiler."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for package in PACKAGES:
        for stale in (target / package.name).rglob("*.py"):
            stale.unlink()
        shutil.copytree(
            package, target / package.name, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    sources = sorted(path for each in COMPILED.split() for path in target.glob(each) if path.stem not in SELDOM_RUN)
    for path in sources:
        digest.update(path.read_bytes())
    (work := target / "work").mkdir(exist_ok=True)

    def built() -> list[Path]:
        return [path for kind in ("so", "pyd") for path in target.rglob(f"*.{kind}") if work not in path.parents]

    if not (stamp := work / digest.hexdigest()).exists():
        for old in [*built(), *work.glob("?" * 64)]:
            old.unlink()
        if not has_compiler(work):
            print("There is no C compiler with Python's headers, so qhat will run interpreted.", file=sys.stderr)
            return []
        with chdir(target):
            names = [str(path.relative_to(target)) for path in sources]
            extensions = mypycify([*MYPY, *names], opt_level="2", target_dir="work", group_name="qhat_core.compiled")
            for extension in extensions:
                extension.extra_compile_args = [*extension.extra_compile_args, *FLAGS]
            _build(extensions, target, work)
        stamp.touch()
    return built()


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """An editable install stays interpreted, or an edit would have no effect."""
        self._folder = TemporaryDirectory()
        target = Path(os.environ.get("COMPILE_INTO") or self._folder.name)
        if version != "editable" and (built := compile_into(target)):
            build_data["force_include"] |= {str(path): path.relative_to(target).as_posix() for path in built}
            build_data |= {"pure_python": False, "infer_tag": True}


if __name__ == "__main__":
    compile_into(Path(sys.argv[1]).resolve())

"""The command line. It imports a command's module only to run it."""

import argparse
import difflib
import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import MISSING
from importlib.metadata import version
from typing import Any, NamedTuple, NoReturn, get_origin

from qhat.settings import loading, options
from qhat_core.config import JoinConfig, ModelConfig, Seconds
from qhat_core.errors import SetupError


class Command(NamedTuple):
    module: str  # has main(settings, **operands) -> int
    help: str
    groups: tuple[type, ...]
    operands: tuple[tuple[str, str], ...] = ()  # a name, which may end in argparse's ? or *, and its help
    extra: tuple[str, ...] = ()  # single settings from other groups


_ENGINE = (*loading.PER_MODEL, JoinConfig, options.MappingOptions, options.FileOptions, options.StoreOptions)
_KAFKA = (options.BrokerOptions, options.TopicOptions)
_CONTROL = (options.ControlOptions, options.BrokerOptions)
_TARGET = ("output", "model")
_FILES = (
    ("file", "an event log (JSON Lines) or a table (CSV, TSV, Parquet), or a folder of its parts; - is standard input"),
    ("label_file?", "the labels, if they are in a file of their own"),
)
# The help has these first, then the command's own settings, and then the rest under these titles.
_FIRST = ("bootstrap", "predictions", "labels", "output", "alpha", "classes", "calibration", "metrics")
_TITLES: dict[type, str] = {
    ModelConfig: "answers",
    JoinConfig: "waiting for labels",
    options.MappingOptions: "reading your own fields",
    options.FileOptions: "reading your own fields",
    options.RegistryOptions: "schema registry",
    options.BrokerOptions: "connecting to Kafka",
    options.TopicOptions: "further topics",
    options.RunOptions: "scale",
    options.StoreOptions: "scale",
}

COMMANDS = {
    "run": Command(
        "qhat.cli.run",
        "answer predictions from Kafka",
        (*_KAFKA, options.RunOptions, *_ENGINE, options.RegistryOptions),
    ),
    "replay": Command(
        "qhat.cli.replay",
        "run the same engine over a file",
        (options.ReplayOptions, *_ENGINE),
        _FILES,
    ),
    "compare": Command(
        "qhat.cli.compare",
        "backtest the methods and scores that suit a file, and say which to use",
        _ENGINE,
        _FILES,
        ("delay", "json"),
    ),
    "check": Command(
        "qhat.cli.check",
        "show how the settings read a sample of the topics, and what to change",
        (*_KAFKA, options.CheckOptions, *_ENGINE, options.RegistryOptions),
    ),
    "status": Command(
        "qhat.cli.status",
        "show the models that running processes serve",
        (),
        (("addresses*", "of their --metrics (default: 127.0.0.1:9464)"),),
        ("metrics",),
    ),
    "recalibrate": Command(
        "qhat.cli.control",
        "restart a running model's window, and what its alarms take as usual",
        (options.RecalibrateOptions, *_CONTROL, options.MappingOptions, options.FileOptions),
        extra=_TARGET,
    ),
    "set-alpha": Command(
        "qhat.cli.control", "change a running model's alpha", _CONTROL, (("new_alpha", "such as 0.05"),), _TARGET
    ),
    "freeze": Command("qhat.cli.control", "stop a running model from learning", _CONTROL, extra=_TARGET),
    "resume": Command("qhat.cli.control", "let it learn again", _CONTROL, extra=_TARGET),
    "undo": Command(
        "qhat.cli.control",
        "put a running model's calibration back to before the last command, or to a time",
        (options.UndoOptions, *_CONTROL),
        extra=_TARGET,
    ),
    "remove": Command("qhat.cli.control", "retire a model, or one version of it, now", _CONTROL, extra=_TARGET),
    "send": Command(
        "qhat.cli.send",
        "put a file of labels into a running deployment",
        (options.BrokerOptions, options.FileOptions),
        (("file", "labels with their ids, as CSV, Parquet or JSON Lines; - is standard input"),),
        ("output", "label_fields", "rename_labels", "date_order"),
    ),
    "demo": Command(
        "qhat.cli.demo",
        "watch a fixed threshold lose coverage while qhat holds it; with --bootstrap, feed the events to Kafka",
        (options.DemoOptions, *_KAFKA),
        extra=("metrics",),
    ),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SetupError(f"{message}; see {self.prog} --help")


def _add_flag(parser: Any, name: str, hint: Any, default: Any, help: str) -> None:
    flag = "--" + name.replace("_", "-")
    if hint == options.Secret:
        return
    if get_origin(hint) is dict:
        parser.add_argument(flag, action="append", metavar="KEY=VALUE", help=help)
        return
    if hint is bool:
        parser.add_argument(flag, action=argparse.BooleanOptionalAction if default else "store_true", help=help)
        return
    if default not in (None, (), "", MISSING):
        help += (
            f" (default: {default / 86400:g}d)"
            if hint == Seconds
            else f" (default: {','.join(default) if isinstance(default, tuple) else default})"
        )
    choices = loading.choices_of(hint)
    metavar = "|".join(choices) or ("A[,B]" if hint == tuple[str, ...] else name.rsplit("_")[-1].upper())
    parser.add_argument(flag, metavar=metavar, help=help.replace("%", "%%"))


def _flags(command: Command) -> list[tuple[str, Any, Any, str]]:
    extra = [each for group in loading.GROUPS for each in loading.describe(group) if each[0] in command.extra]
    return extra + [each for group in command.groups for each in loading.describe(group)]


def _operand(name: str) -> str:
    bare = name.rstrip("?*").upper()
    return {"?": f"[{bare}]", "*": f"[{bare}]..."}.get(name[-1], bare)


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="qhat", description="A streaming, drift-aware conformal monitor.")
    top.add_argument("--version", action="version", version=f"qhat {version('qhat')}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        sub = commands.add_parser(
            name,
            help=command.help,
            description=command.help,
            usage=" ".join(["%(prog)s", *(_operand(each) for each, _ in command.operands), "[SETTING]..."]),
            epilog="Each setting can also be a variable (QHAT_ALPHA) or a key of the --config file (alpha).",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        for operand, help in command.operands:
            bare = operand.rstrip("?*")
            sub.add_argument(bare, metavar=bare.upper(), help=help, nargs=operand[len(bare) :] or None, default=None)
        sub.add_argument("--config", metavar="FILE", help="a TOML file of settings")
        titles = {each[0]: _TITLES.get(group) for group in command.groups for each in loading.describe(group)}
        sections: dict[str | None, Any] = {None: sub}
        for described in sorted(_flags(command), key=lambda each: (*_FIRST, each[0]).index(each[0])):
            title = None if described[0] in _FIRST else titles.get(described[0])
            sections[title] = sections.get(title) or sub.add_argument_group(title)
            _add_flag(sections[title], *described)
    return top


def _run(argv: Sequence[str] | None) -> int:
    top = parser()
    namespace, unknown = top.parse_known_args(argv)
    flags = vars(namespace)
    if flags["command"] is None and not unknown:
        top.print_help()
        return 2
    if unknown:
        word = unknown[0].split("=")[0]
        keys = [each[0] for each in _flags(COMMANDS[flags["command"]])] if flags["command"] else []
        if loading.known(*loading.GROUPS).get(key := word.lstrip("-").replace("-", "_")) == options.Secret:
            raise SetupError(f"a command line is no place for a secret; set QHAT_{key.upper()} or {word}-file")
        close = difflib.get_close_matches(word, ["--" + key.replace("_", "-") for key in keys], 1)
        raise SetupError(f"{word} is not an option here; " + (f"did you mean {close[0]}?" if close else "see --help"))
    command = COMMANDS[flags["command"]]
    if flags["command"] == "run":  # until it has its own handler, there is nothing to drain
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    given = loading.load(flags, os.environ)
    for group in command.groups:  # refuse a wrong value before the slow imports
        given.get(group)
    operands = {bare: flags[bare] for bare in (operand.rstrip("?*") for operand, _ in command.operands)}
    if command.module.endswith(".control"):
        operands["command"] = flags["command"]
    module = importlib.import_module(command.module)
    if argv is None:  # the process is ours. A batch makes many objects and no cycles, so collecting often only costs.
        gc.freeze()
        gc.set_threshold(50_000)
    return int(module.main(given, **operands))


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("qhat").setLevel(logging.INFO)
    try:
        return _run(argv)
    except SetupError as error:
        print(f"qhat: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"qhat: {error.filename or 'input or output failed'}: {error.strerror or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130

"""Gathering settings from flags, variables and a TOML file, and turning them into typed objects."""

import difflib
import json
import logging
import math
import re
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

import msgspec

from qhat.settings import options
from qhat_core.config import EngineConfig, JoinConfig, ModelConfig, Seconds
from qhat_core.errors import SetupError, show

T = TypeVar("T")
log = logging.getLogger("qhat")

PER_MODEL = (ModelConfig, options.CalibrationOptions)
GROUPS = (*PER_MODEL, JoinConfig, *options.GROUPS)
_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PATHS = ("calibration", "out", "outcomes", "report", "state_dir")  # which, like each NAME_file, can be any bytes
_NOT_UTF8 = re.compile(r"(?<!\\)(\\\\)*\\ud[89a-f]")  # as `ascii` spells what could not be decoded
_SERVICE_LINK = re.compile(r"_PORT(_|$)|_SERVICE_HOST$")  # what Kubernetes sets for a service named qhat


@cache
def known(*groups: type) -> dict[str, Any]:
    """The type of each setting of some dataclasses."""
    return {key: hint for group in groups for key, hint in get_type_hints(group, include_extras=True).items()}


def refuse_unknown(given: Collection[str], names: Collection[str], where: str) -> None:
    for key in given:
        if key not in names:
            close = difflib.get_close_matches(key, list(names), 1)
            raise SetupError(f"{key!r} in {where} is not a setting" + (f"; did you mean {close[0]}?" if close else ""))


def build(group: type[T], values: Mapping[str, Any]) -> T:
    """One dataclass of settings, from those of `values` that belong to it."""
    hints = known(cast(type, group))
    return group(**{key: _convert(key, value, hints[key]) for key, value in values.items() if key in hints})


def choices_of(hint: Any) -> list[str]:
    return [choice for each in (hint, *get_args(hint)) if get_origin(each) is Literal for choice in get_args(each)]


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _table(key: str, value: Any, as_text: bool) -> dict[str, Any]:
    """Errors show no value, as one may be a secret."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, str | list) and all(
        isinstance(each, str) and "=" in each for each in ([value] if isinstance(value, str) else value)
    ):
        value = dict(each.split("=", 1) for each in ([value] if isinstance(value, str) else value))
    if not isinstance(value, dict) or any(isinstance(each, dict | list) for each in value.values()):
        raise SetupError(f"{key} must be KEY=VALUE, or a table of plain values (in TOML, quote a key that has dots)")
    return {name: _text(each) if as_text else each for name, each in value.items()}


def duration(text: str) -> float | None:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w|)", text.strip())
    return float(match[1]) * _UNITS[match[2]] if match else None


def _convert(key: str, value: Any, hint: Any) -> Any:
    if hasattr(value, "tolist"):  # from numpy
        value = value.tolist()
    if not (key in _PATHS or key.endswith("_file")) and _NOT_UTF8.search(ascii(value)):
        raise SetupError(f"{key} holds bytes that are not UTF-8 text")
    choices = choices_of(hint)
    if get_origin(hint) is dict:
        return _table(key, value, as_text=hint == dict[str, str])
    if hint in (str, str | None, options.Secret) and isinstance(value, int | float):
        value = _text(value)
    elif (choices or key == "method") and isinstance(value, str):
        value = value.lower()
    elif hint == tuple[str, ...]:
        value = (
            [f"{name}={each}" for name, each in value.items()]
            if key == "class_alpha" and isinstance(value, dict)
            else value
        )
        items = value.split(",") if isinstance(value, str) and value else value or ()
        if isinstance(items, list | tuple | range):
            value = [_text(item).strip() for item in items]
            if "" in value:
                raise SetupError(f"{key} has an empty name in its list")
    elif Seconds in (hint, *get_args(hint)) and isinstance(value, str):
        if (seconds := duration(value)) is None:
            raise SetupError(f"{key} must be a duration such as 90s, 12h or 7d, not {show(value)}")
        value = seconds
    elif float in (hint, *get_args(hint)) and isinstance(value, str) and value.startswith("."):
        value = "0" + value
    try:
        result = msgspec.convert(value, hint, strict=False)
    except msgspec.ValidationError as error:
        expected = (
            f"one of {', '.join(choices)}" if choices else str(error).split(",")[0].replace("Expected ", "of type ")
        )
        raise SetupError(
            f"{key} must be {expected}" + ("" if hint == options.Secret else f", not {show(value)}")
        ) from None
    if isinstance(result, float) and not math.isfinite(result):
        raise SetupError(f"{key} must be a finite number")
    return str.__str__(result) if isinstance(result, str) else result  # an enum's value, and of no subclass


@dataclass(frozen=True)
class Settings:
    """Everything that the user has set. A model's own table overrides the general values."""

    values: Mapping[str, Any] = field(repr=False)
    models: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def get(self, group: type[T]) -> T:
        return build(group, self.values)

    def per_model(self, group: type[T]) -> dict[str, T]:
        built = {}
        for model, own in self.models.items():
            try:
                built[model] = build(group, {**self.values, **own})
            except SetupError as error:
                raise SetupError(f"for model {model!r}, {error}") from None
        return built

    def engine(self) -> EngineConfig:
        from qhat_core.catalogue import OUTPUT_FIELDS  # which loads numpy, and `qhat --help` must not wait for that

        mapped = tuple(sorted(OUTPUT_FIELDS.intersection(self.get(options.MappingOptions).prediction_fields)))
        return EngineConfig(
            self.get(ModelConfig),
            self.per_model(ModelConfig),
            self.get(JoinConfig),
            mapped,
            outcomes=bool(self.values.get("outcomes")),
        )

    def need(self, *keys: str) -> None:
        for key in keys:
            if not self.values.get(key):
                raise SetupError(f"{key} is not set; give --{key}, QHAT_{key.upper()} or {key} in the settings file")


def load(flags: Mapping[str, Any], environ: Mapping[str, str]) -> Settings:
    """A flag beats a variable, which beats the file."""
    path = flags.get("config") or environ.get("QHAT_CONFIG")
    values, models = _from_file(path) if path else ({}, {})
    values |= _from_variables(environ)
    values |= {key: value for key, value in flags.items() if key in known(*GROUPS)}
    return Settings(values, models)


def _from_variables(environ: Mapping[str, str]) -> dict[str, str]:
    names = {f"QHAT_{key.upper()}": key for key in (*known(*GROUPS), "config")}
    for variable in environ:
        if variable.startswith("QHAT_") and variable not in names and not _SERVICE_LINK.search(variable):
            if difflib.get_close_matches(variable[5:].lower(), list(names.values()), 1, 0.75):
                refuse_unknown([variable], names, "the environment")
            log.warning("ignoring %s, which is not a setting", variable)
    return {key: environ[variable] for variable, key in names.items() if environ.get(variable) and key != "config"}


def _from_file(path: str) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            values = _underscored(tomllib.loads(file.read()))
    except OSError as error:
        raise SetupError(f"cannot read the settings file {path}: {error.strerror}") from None
    except ValueError as error:
        raise SetupError(f"the settings file {path} is not TOML in UTF-8: {error}") from None
    refuse_unknown(values, [*known(*GROUPS), "models"], path)
    tables = values.pop("models", {})
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise SetupError(f"models in {path} must hold one table per model, such as [models.eta]")
    models = {model: _underscored(table) for model, table in tables.items()}
    for model, table in models.items():
        for key in table:
            if key in known(*GROUPS) and key not in known(*PER_MODEL):
                raise SetupError(f"{key} holds for all models; move it from [models.{model}] to the top of {path}")
        refuse_unknown(table, known(*PER_MODEL), f"[models.{model}] of {path}")
    return values, models


def _underscored(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def describe(group: type) -> list[tuple[str, Any, Any, str]]:
    """The name, type, default and help of each setting."""
    return [(each.name, known(group)[each.name], each.default, each.metadata["help"]) for each in fields(group)]

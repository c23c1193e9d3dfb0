"""Finding the scores, calibrators and observers, so that a new one is one new file."""

import importlib
import pkgutil
from typing import Any


def find(package: str, base: type) -> dict[str, Any]:
    """By name, each subclass of `base` in a package that gives itself one, in order of their `rank`."""
    found: dict[str, Any] = {}
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        for each in vars(importlib.import_module(f"{package}.{module.name}")).values():
            name = isinstance(each, type) and issubclass(each, base) and vars(each).get("name")
            if name and found.setdefault(name, each) is not each:
                raise TypeError(f"{each.__qualname__} and {found[name].__qualname__} are both named {name!r}")
    return dict(sorted(found.items(), key=lambda item: (item[1].rank, item[0])))

"""The files that together hold one table or log, as Spark and warehouses export them."""

import glob
import os
import re

from qhat_core.config import require

_EITHER = re.compile(r"\{([^{}]*,[^{}]*)\}")


def parts_of(path: str) -> list[str]:
    """A file, the files of a folder, or those that a pattern such as `part-*.csv` or `{a,b}.csv` names."""
    if os.path.isdir(path):
        names = [each.path for each in os.scandir(path) if each.is_file() and not each.name.startswith(("_", "."))]
        require(bool(names), f"the folder {path} holds no file")
        return sorted(names, key=_by_number)
    if os.path.lexists(path):
        return [path]
    if either := _EITHER.search(path):
        named = [path[: either.start()] + each + path[either.end() :] for each in either[1].split(",")]
        return [part for each in named for part in parts_of(each)]
    return sorted(glob.glob(path), key=_by_number) or [path]


def _by_number(name: str) -> list[str]:
    """So that part 10 comes after part 9."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]

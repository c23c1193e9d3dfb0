"""The files that together hold one table or log, as Spark and warehouses export them."""

import glob
import os
import re
from pathlib import PurePath
from urllib.parse import unquote

from qhat_core.config import require

_EITHER = re.compile(r"\{([^{}]*,[^{}]*)\}")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parts_of(path: str) -> list[str]:
    """A file, the files in and below a folder, or those that a pattern such as `part-*.csv` or `{a,b}.csv` names."""
    if os.path.isdir(path):
        names = _files_below(path)
        require(bool(names), f"the folder {path} holds no file")
        return names
    if os.path.lexists(path):
        return [path]
    if either := _EITHER.search(path):
        named = [path[: either.start()] + each + path[either.end() :] for each in either[1].split(",")]
        return [part for each in named for part in parts_of(each)]
    matches = sorted(glob.glob(path), key=_by_number)
    return [part for each in matches for part in (_files_below(each) if os.path.isdir(each) else [each])] or [path]


def partition_of(part: str) -> dict[str, str | None]:
    """The columns that Hive and Spark leave out of a part, and write as its folders' names, such as `model=a`."""
    pairs = (folder.partition("=") for folder in PurePath(part).parent.parts)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, _, value in pairs if key and value}


def _files_below(folder: str) -> list[str]:
    found = []
    for place, folders, files in os.walk(folder):
        folders[:] = filter(_is_data, folders)
        found += [os.path.join(place, name) for name in files if _is_data(name)]
    return sorted(found, key=_by_number)


def _is_data(name: str) -> bool:
    return not name.startswith(("_", "."))


def _by_number(name: str) -> list[str]:
    """So that part 10 comes after part 9."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]

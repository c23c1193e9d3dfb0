"""The SQLite database of a local store."""

import os
import sqlite3
import stat
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Self

from qhat_core.errors import SetupError

_SLOTS = 16  # processes that can keep the same shard in one folder

DiskError = sqlite3.Error


class DamagedStore(sqlite3.DatabaseError):
    """It does not hold what was written."""


def sealed(data: bytes) -> bytes:
    """SQLite has no checksums of its own."""
    return zlib.crc32(data).to_bytes(4) + data


def unsealed(value: object) -> bytes:
    if not isinstance(value, bytes) or zlib.crc32(data := value[4:]).to_bytes(4) != value[:4]:
        raise DamagedStore("a record is missing, or fails its checksum")
    return data


def cannot_write(error: Exception) -> str:
    return f"cannot write the local store; free some space or change --state-dir ({error})"


def prepared(folder: str | None) -> Path:
    """By default, one of the user's own among the temporary files. Raises `SetupError` if it cannot be written."""
    path = Path(folder or Path(tempfile.gettempdir(), f"qhat-{os.getuid() if os.name == 'posix' else 'store'}"))
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        about = path.lstat()
        if not folder and os.name == "posix" and (about.st_uid, about.st_mode) != (os.getuid(), stat.S_IFDIR | 0o700):
            raise PermissionError(0, "others can use that folder; set --state-dir")
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise SetupError(f"cannot keep the local store in {path}: {error.strerror}") from None
    return path


def _make_private(path: Path) -> None:
    """Make the file if it is missing. One that exists is not opened, as closing it would drop this process's locks."""
    try:
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        for each in (path, Path(f"{path}-wal")):
            with suppress(FileNotFoundError):
                if os.name == "posix" and each.stat().st_mode & 0o007:
                    each.chmod(0o600)
    except OSError as error:
        raise sqlite3.OperationalError(f"{path}: {error.strerror}") from None


class File:
    """It is made when it is first needed, and all that was written since the last `commit` is lost with the process.

    One with no name is unlinked at once. One with a name is locked, so processes can share a folder.
    """

    def __init__(self, folder: str | None = None, name: str | None = None) -> None:
        self.database: sqlite3.Connection | None = None
        self.keep = False  # whether it is worth having once it is closed
        self._folder, self._name, self._path = folder, name, Path()

    def reopen(self) -> sqlite3.Connection | None:
        """The one that an earlier process left, if any."""
        self.keep = any(path.exists() and self._lock(path) for path in self._slots())
        return self.database

    def opened(self) -> sqlite3.Connection:
        if self.database is None and self._name is None:
            handle, scratch = tempfile.mkstemp(prefix="qhat-", dir=self._folder and self._prepared())
            self.database = sqlite3.connect(scratch, isolation_level=None)
            self.database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; BEGIN")
            os.close(handle)
            self._path = Path(scratch)
            with suppress(PermissionError):  # Windows deletes no open file, so `close` does
                self._path.unlink()
        for path in self._slots():
            if self.database is None and path.exists() and self._lock(path):
                self.delete()
            if self.database is None:
                self._lock(path)
        if self.database is None:
            raise sqlite3.OperationalError(f"{_SLOTS} processes already keep this shard there")
        return self.database

    def _prepared(self) -> Path:
        try:
            return prepared(self._folder)
        except SetupError as error:
            raise sqlite3.OperationalError(str(error)) from None

    def _slots(self) -> list[Path]:
        folder = self._prepared() if self._name and self.database is None else None
        return [folder / f"{self._name}.{slot}.db" for slot in range(_SLOTS)] if folder else []

    def _lock(self, path: Path) -> bool:
        """Say whether it was free."""
        _make_private(path)
        self.database, self._path = sqlite3.connect(path, timeout=0, isolation_level=None), path
        settings = ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL", "cache_size = -16000")
        try:
            self.database.executescript("".join(f"PRAGMA {each};" for each in settings) + "BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            self.database.close()
            self.database = None
        return self.database is not None

    def commit(self) -> None:
        self.opened().execute("COMMIT").execute("BEGIN")

    def delete(self) -> None:
        self.keep = False
        self.close()

    def close(self) -> None:
        if self.database is not None:
            self.database.close()
            self.database = None
            for ending in ("", "-wal") if self._name is None or not self.keep else ():
                Path(f"{self._path}{ending}").unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.keep &= not isinstance(error, DiskError)
        self.close()

"""Secrets, which come from a variable or a file and are never shown."""

from qhat_core.errors import SetupError


def secret(value: str | None, path: str | None) -> str:
    """A file is read at each connection, so that it can be rotated."""
    if not path:
        return value or ""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read().rstrip("\r\n")
    except OSError as error:
        raise SetupError(f"cannot read the secret in {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"the secret in {path} is not UTF-8 text") from None

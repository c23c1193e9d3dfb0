"""Proto3 sends no field that is 0 or empty, so a reader cannot tell such a value from one that was never set."""

from typing import Any


class Sparse(dict[str, Any]):
    """A message with all its fields, of which those in `unset` were not sent and stand at their defaults."""

    unset: frozenset[str] = frozenset()


def as_sent(value: Any) -> Any:
    """Without the fields that were not sent, at any depth."""
    if isinstance(value, Sparse):
        return {key: as_sent(each) for key, each in value.items() if key not in value.unset}
    return (
        [as_sent(each) for each in value] if isinstance(value, list) and value and type(value[0]) is Sparse else value
    )

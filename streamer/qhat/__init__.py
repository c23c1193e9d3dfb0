"""qhat: a streaming, drift-aware conformal monitor."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qhat_core.errors import Rejected, SetupError

if TYPE_CHECKING:
    from qhat.frames import replay
    from qhat.inline import Inline
    from qhat.monitor import Answer, Monitor, RejectedRows

__all__ = ["Answer", "Inline", "Monitor", "Rejected", "RejectedRows", "SetupError", "replay"]


def __getattr__(name: str) -> Any:
    """Load numpy and river on first use, so that `qhat --help` is quick."""
    if name not in __all__:
        raise AttributeError(f"module 'qhat' has no attribute {name!r}")
    return getattr(import_module({"Inline": "qhat.inline", "replay": "qhat.frames"}.get(name, "qhat.monitor")), name)

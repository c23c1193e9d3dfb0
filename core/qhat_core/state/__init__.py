"""The engine's state as small named parts, so that a commit writes only what has changed."""

from qhat_core.state.load import load
from qhat_core.state.save import Saver
from qhat_core.state.schema import VERSION, Key

__all__ = ["VERSION", "Key", "Saver", "load"]

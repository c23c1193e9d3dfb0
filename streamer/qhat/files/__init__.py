"""Reading events from files."""

from qhat.files.source import Source

__all__ = ["Source"]

"""Reading events from files."""

from qhat.files.source import Row, Source

__all__ = ["Row", "Source"]

"""The command line, with a module for each command."""

from qhat.cli.parsing import main

__all__ = ["main"]

"""Reading a file for a person who is watching."""

import sys
from collections.abc import Generator

from rich.console import Console
from rich.progress import Progress

from qhat.files import Source
from qhat.files.arrival import Row

_REPORTED = 100  # bad lines that are reported one by one


def with_progress(
    title: str, source: Source, sides: tuple[bool, bool], quiet: bool = False
) -> Generator[Row, None, None]:
    """`sides` says whether the file is read for predictions, and whether for labels."""
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=quiet or not console.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=source.size)
        for count, row in enumerate(source.rows(*sides)):
            if not count % 1024:
                bar.update(task, completed=source.position())
            yield row


class BadLines:
    def __init__(self) -> None:
        self.count = 0

    def report(self, where: str, error: Exception) -> None:
        self.count += 1
        if self.count <= _REPORTED:
            print(f"{where}: {error}", file=sys.stderr)
        elif self.count == _REPORTED + 1:
            print("Further bad lines are only counted.", file=sys.stderr)

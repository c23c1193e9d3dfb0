"""`qhat replay`: the engine over a file."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing

from rich.console import Console
from rich.progress import Progress

from qhat.decode import encode
from qhat.engines import Calibration, new_engine
from qhat.files import Row, Source
from qhat.options import CalibrationOptions, FileOptions, ReplayOptions, StoreOptions
from qhat.playback import play
from qhat.settings import Settings
from qhat.store.disk import DiskError
from qhat.store.tables import SpillingTable
from qhat.summary import print_summary, summarise
from qhat_core.engine import AlarmChange, Engine, Notice
from qhat_core.errors import Rejected, SetupError
from qhat_core.join import Table

log = logging.getLogger("qhat")
_REPORTED = 100  # bad lines that are reported one by one


class _Findings:
    def __init__(self, file: str) -> None:
        self.alarms: list[AlarmChange] = []
        self._file = file
        self._rejected = 0

    def notify(self, notice: Notice) -> None:
        if not isinstance(notice, AlarmChange):
            self.refuse(notice.origin or f"id {notice.id}", notice.error)
        elif notice.active:
            self.alarms.append(notice)

    def refuse(self, where: str, error: Rejected) -> None:
        self._rejected += 1
        if self._rejected <= _REPORTED:
            print(f"{self._file}, {where}: {error}", file=sys.stderr)
        elif self._rejected == _REPORTED + 1:
            print(f"{self._file}: further bad lines are only counted", file=sys.stderr)


def _with_progress(source: Source, quiet: bool) -> Iterator[Row]:
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=quiet or not console.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Replaying", total=source.size)
        for count, row in enumerate(source.rows()):
            if not count % 1024:
                bar.update(task, completed=source.position())
            yield row


def _refuse_to_overwrite(out: str | None, *inputs: str | None) -> None:
    for path in inputs:
        if out and path and os.path.isfile(out) and os.path.isfile(path) and os.path.samefile(out, path):
            raise SetupError(f"writing to {out} would overwrite the input")


def _warn_of_unused_calibration(engine: Engine) -> None:
    for model in engine.models.values():
        if not model.totals.predictions:
            log.warning("the calibration of model %r went unused: no prediction names that model", model.name)


def main(settings: Settings, file: str) -> int:
    try:
        _replay(settings, file)
    except DiskError as error:
        raise SetupError(f"cannot write the local store; free some space or change --state-dir ({error})") from None
    return 0


def _replay(settings: Settings, file: str) -> None:
    options = settings.get(ReplayOptions)
    calibrations = [settings.get(CalibrationOptions), *settings.per_model(CalibrationOptions).values()]
    _refuse_to_overwrite(options.out, file, *(each.calibration for each in calibrations))
    with ExitStack() as stack:
        source = stack.enter_context(Source(file, settings.get(FileOptions)))
        findings = _Findings(source.name)
        waiting = stack.enter_context(closing(SpillingTable(None, settings.get(StoreOptions).state_dir)))
        engine = new_engine(settings, findings.notify, (waiting, Table()))
        Calibration(settings).apply(engine)
        out = sys.stdout.buffer if options.out == "-" else None
        for answer in play(engine, _with_progress(source, options.json), options.delay, findings.refuse):
            if options.out:
                out = out or stack.enter_context(open(options.out, "wb"))  # an unusable input leaves an old file alone
                out.write(encode(answer.to_dict()) + b"\n")
        summary = summarise(engine, findings.alarms)
    if not summary["predictions"]:
        found = "labels, but no usable prediction" if summary["unmatched_labels"] else "no usable line"
        raise SetupError(f"{source.name} has {found}")
    _warn_of_unused_calibration(engine)
    if options.json:
        print(encode(summary).decode(), file=sys.stderr if options.out == "-" else sys.stdout)
    else:
        print_summary(summary, Console(stderr=options.out == "-", highlight=False))

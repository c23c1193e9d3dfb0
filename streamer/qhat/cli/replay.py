"""`qhat replay`: the engine over a file."""

import logging
import os
import sqlite3
import sys
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import replace

from rich.console import Console
from rich.progress import Progress

from qhat.cli.summary import print_summary, summarise
from qhat.files import Source
from qhat.files.arrival import Row, in_order
from qhat.files.calibration import calibrate
from qhat.pipeline import BATCH, Pipeline
from qhat.reading.decode import encode
from qhat.settings.loading import Settings
from qhat.settings.options import CalibrationOptions, MappingOptions, ReplayOptions, StoreOptions
from qhat.store.disk import DiskError, cannot_write
from qhat.store.tables import SpillingTable
from qhat.web.history import AlarmLog
from qhat.web.page import Recorder
from qhat_core.effects import Effects, Reject
from qhat_core.errors import SetupError
from qhat_core.events import Skipped
from qhat_core.join.table import Table

log = logging.getLogger("qhat")
_REPORTED = 100  # bad lines that are reported one by one


class _Notices:
    def __init__(self) -> None:
        self.alarms = AlarmLog()
        self._rejected = 0

    def take(self, effects: Effects) -> None:
        self.alarms.take(effects)
        for notice in effects.notices:
            if isinstance(notice, Reject):
                self._rejected += 1
                if self._rejected <= _REPORTED:
                    print(f"{notice.event.origin}: {notice.error}", file=sys.stderr)
                elif self._rejected == _REPORTED + 1:
                    print("Further bad lines are only counted.", file=sys.stderr)


def _with_progress(source: Source, labels: bool, quiet: bool) -> Generator[Row, None, None]:
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=quiet or not console.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Replaying", total=source.size)
        for count, row in enumerate(source.rows(labels=labels)):
            if not count % 1024:
                bar.update(task, completed=source.position())
            yield row


def _refuse_to_overwrite(out: str | None, *inputs: str | None) -> None:
    for path in inputs:
        if out and path and os.path.isfile(out) and os.path.isfile(path) and os.path.samefile(out, path):
            raise SetupError(f"writing to {out} would overwrite the input")


def _warn_of_unused_settings(pipeline: Pipeline) -> None:
    for words in pipeline.unused_settings():
        log.warning("%s", words)
    for model in pipeline.engine.models.by_name.values():
        if not model.totals.predictions and model.base not in pipeline.engine.config.own:
            log.warning("the calibration of model %r went unused: no prediction names that model", model.name)
        elif model.config.by in ("group", "both") and model.totals.coverage.labels and not model.totals.groups:
            log.warning("model %r is calibrated by group, but its events have no group", model.name)


def main(settings: Settings, file: str, label_file: str | None) -> int:
    try:
        _replay(settings, file, label_file)
    except (DiskError, sqlite3.OperationalError) as error:
        raise SetupError(cannot_write(error)) from None
    return 0


def _replay(settings: Settings, file: str, label_file: str | None) -> None:
    options = settings.get(ReplayOptions)
    calibrations = [settings.get(CalibrationOptions), *settings.per_model(CalibrationOptions).values()]
    for written in (options.out, options.report):
        _refuse_to_overwrite(written, file, label_file, *(each.calibration for each in calibrations))
    with ExitStack() as stack:
        source = stack.enter_context(Source(file, settings))
        labels = stack.enter_context(Source(label_file, settings)) if label_file else None
        waiting = stack.enter_context(closing(SpillingTable(settings.get(StoreOptions).state_dir)))
        pipeline, notices = Pipeline(replace(settings.engine(), finite=True), (waiting, Table(packed=True))), _Notices()
        calibrate(pipeline, settings)
        rows = stack.enter_context(closing(_with_progress(source, not labels, options.json)))
        label_rows = labels.rows(predictions=False) if labels else None
        timed, events = in_order(rows, label_rows, options.delay, settings.get(MappingOptions).date_order)
        if not timed and pipeline.engine.config.has_default_label:
            raise SetupError(
                "default_label needs the times of predictions and labels, to know when the deadline passes"
            )
        out = sys.stdout.buffer if options.out == "-" else None
        recorder = Recorder(pipeline) if options.report else None
        for effects in pipeline.pump(events, Recorder.BATCH if recorder else BATCH):
            notices.take(effects)
            if recorder:
                recorder.take(effects)
            if options.out and effects.answers:
                out = out or stack.enter_context(open(options.out, "wb"))  # an unusable input leaves an old file alone
                for answer, event in zip(effects.answers, effects.answered, strict=True):
                    out.write(encode(answer.to_dict() | (event.cargo or {})) + b"\n")
        pipeline.run([Skipped(filtered=source.filtered + (labels.filtered if labels else 0))])
        summary = summarise(pipeline, notices.alarms)
    if not summary["predictions"]:
        found = "labels, but no usable prediction" if summary["unmatched_labels"] else "no usable line"
        raise SetupError(f"{source.name} has {found}")
    _warn_of_unused_settings(pipeline)
    if recorder and options.report:
        recorder.write(options.report, os.path.basename(source.name))
    if options.json:
        print(encode(summary).decode(), file=sys.stderr if options.out == "-" else sys.stdout)
    else:
        print_summary(summary, Console(stderr=options.out == "-", highlight=False))

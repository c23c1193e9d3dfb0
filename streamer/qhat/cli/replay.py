"""`qhat replay`: the engine over a file."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

from rich.console import Console

from qhat.cli.progress import BadLines, with_progress
from qhat.cli.summary import print_summary, summarise
from qhat.files import Source
from qhat.files.arrival import in_order
from qhat.files.calibration import calibrate
from qhat.files.outcomes import ENDINGS, OutcomeFile
from qhat.files.overlap import refuse_parts_as_labels
from qhat.files.parts import parts_of
from qhat.pipeline import BATCH, Pipeline
from qhat.reading.decode import encode
from qhat.settings.loading import Settings
from qhat.settings.options import CalibrationOptions, ReplayOptions, StoreOptions
from qhat.store.file import DiskError, File, cannot_write
from qhat.store.tables import SpillingTable
from qhat.web.history import AlarmLog
from qhat.web.page import Recorder
from qhat_core.effects import Reject
from qhat_core.errors import SetupError
from qhat_core.events import Event, Skipped
from qhat_core.join.table import Table

log = logging.getLogger("qhat")


def _refuse_to_overwrite(out: str | None, *inputs: str | None) -> None:
    for path in (part for each in inputs if each for part in parts_of(each)):
        if out and os.path.isfile(out) and os.path.isfile(path) and os.path.samefile(out, path):
            raise SetupError(f"writing to {out} would overwrite the input")


def _warn_of_unused_settings(pipeline: Pipeline) -> None:
    for words in pipeline.unused_settings():
        log.warning("%s", words)
    for model in pipeline.engine.models.by_name.values():
        if not model.totals.predictions and model.base not in pipeline.engine.config.own:
            log.warning("the calibration of model %r went unused: no prediction names that model", model.name)
        elif model.config.by in ("group", "both") and model.totals.coverage.labels and not model.totals.groups:
            log.warning("model %r is calibrated by group, but its events have no group", model.name)


def read_events(stack: ExitStack, sources: list[Source], settings: Settings) -> Iterator[Event]:
    """Of a file, and perhaps another of labels, in order of arrival."""
    alone, quiet = len(sources) == 1, settings.get(ReplayOptions).json
    rows = stack.enter_context(closing(with_progress("Replaying", sources[0], (True, alone), quiet)))
    return in_order(rows, None if alone else sources[1].rows(predictions=False), settings)


def main(settings: Settings, file: str, label_file: str | None) -> int:
    try:
        _replay(settings, file, label_file)
    except DiskError as error:
        raise SetupError(cannot_write(error)) from None
    return 0


def _replay(settings: Settings, file: str, label_file: str | None) -> None:
    options = settings.get(ReplayOptions)
    calibrations = [settings.get(CalibrationOptions), *settings.per_model(CalibrationOptions).values()]
    outcomes = options.outcomes
    if settings.values.get("output") and not (outcomes or "").lower().endswith(ENDINGS):
        outcomes = None  # these are the settings of a deployment, so it is a topic
    for written in (options.out, options.report, outcomes):
        _refuse_to_overwrite(written, file, label_file, *(each.calibration for each in calibrations))
    refuse_parts_as_labels("replay", file, label_file, settings)
    with ExitStack() as stack:
        sources = [stack.enter_context(Source(path, settings)) for path in (file, label_file) if path]
        waiting = SpillingTable(stack.enter_context(File(settings.get(StoreOptions).state_dir)))
        records = stack.enter_context(OutcomeFile(outcomes)) if outcomes else None
        config = replace(settings.engine(), finite=True, outcomes=bool(outcomes))
        pipeline, alarms, bad = Pipeline(config, (waiting, Table(packed=True))), AlarmLog(), BadLines()
        calibrate(pipeline, settings)
        events = read_events(stack, sources, settings)
        out = sys.stdout.buffer if options.out == "-" else None
        recorder = Recorder(pipeline) if options.report else None
        for effects in pipeline.pump(events, Recorder.BATCH if recorder else BATCH):
            alarms.take(effects)
            for reject in (notice for notice in effects.notices if isinstance(notice, Reject)):
                bad.report(reject.event.origin, reject.error)
            if records is not None:
                records.add(effects.records)
            if recorder:
                recorder.take(effects)
            if options.out and effects.answers:
                out = out or stack.enter_context(open(options.out, "wb"))  # an unusable input leaves an old file alone
                for answer, event in zip(effects.answers, effects.answered, strict=True):
                    out.write(encode(answer.to_dict() | (event.cargo or {})) + b"\n")
        pipeline.run([Skipped(filtered=sum(source.filtered for source in sources))])
        summary = summarise(pipeline, alarms)
        if records is not None and summary["predictions"]:
            records.write()
    if not summary["predictions"]:
        found = "labels, but no usable prediction" if summary["unmatched_labels"] else "no usable line"
        raise SetupError(f"{sources[0].name} has {found}")
    _warn_of_unused_settings(pipeline)
    if recorder and options.report:
        recorder.write(options.report, os.path.basename(sources[0].name))
    if options.json:
        print(encode(summary).decode(), file=sys.stderr if options.out == "-" else sys.stdout)
    else:
        print_summary(summary, Console(stderr=options.out == "-", highlight=False))

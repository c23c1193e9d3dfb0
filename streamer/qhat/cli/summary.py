"""What a replay found, as JSON and for reading."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qhat.pipeline import Pipeline
from qhat.web.history import AlarmLog
from qhat.web.status import Alarm, of_report, surely_short
from qhat_core.observers.counts import Share
from qhat_core.report import Finding, Report

_SHOWN = 10  # alarms listed in the readable summary


def _of_shares(shares: Mapping[str, Share]) -> dict[str, Any]:
    return {
        key: {"labels": each.labels, "coverage": 1 - each.misses / each.labels}
        for key, each in shares.items()
        if each.labels
    }


def _of_model(model: Report) -> dict[str, Any]:
    totals = model.totals
    return {
        "score": model.score,
        "learned": model.learned,
        "method": model.method,
        "target": model.target,
        "qhat": model.threshold,
        "predictions": totals.predictions,
        "labels": totals.coverage.labels,
        "misses": totals.coverage.misses,
        "coverage": totals.coverage.overall,
        "recent_coverage": totals.coverage.lately,
        "warming_up": totals.warming_up,
        "empty": totals.empty,
        "pending": totals.pending,
        "expired": totals.expired,
        "repeated_predictions": totals.repeats,
        "unknown_labels": totals.unknown_labels,
        "corrected_labels": totals.corrected_labels,
        **model.readings,
        "classes": _of_shares(totals.classes),
        "groups": _of_shares(totals.groups),
        "levels": _of_shares(totals.levels),
        "unreachable": model.unreachable,
        "crossed_quantiles": totals.crossed,
        "temperature": model.settings.get("temperature"),
        "automated_share": totals.automated_answers / totals.predictions
        if model.classifier and totals.predictions
        else None,
        "automated_error_rate": totals.automated.misses / totals.automated.labels if totals.automated.labels else None,
        "default_labels": totals.default_labels,
        "active_alarms": [kind for kind, alarm in model.alarms.items() if alarm.active],
    }


def _mean(weighted: Iterable[tuple[float | None, int]]) -> float | None:
    found = [(value, weight) for value, weight in weighted if value is not None and weight]
    return sum(value * weight for value, weight in found) / sum(weight for _, weight in found) if found else None


def summarise(pipeline: Pipeline, log: AlarmLog) -> dict[str, Any]:
    engine, reports = pipeline.engine, list(pipeline.reports().values())
    models = {each.model: _of_model(each) for each in reports}
    added = ("predictions", "labels", "misses", "empty", "pending", "expired", "repeated_predictions", "unknown_labels")
    sums = {key: sum(model[key] for model in models.values()) for key in (*added, "corrected_labels")}
    return {
        **sums,
        "rejected": sum(engine.totals.rejected.values()),
        "coverage": (sums["labels"] - sums["misses"]) / sums["labels"] if sums["labels"] else None,
        "mean_size": _mean((each.totals.sizes.mean, sum(each.totals.sizes.counts)) for each in reports),
        "interval_score": _mean((each.readings["interval_score"], each.totals.intervals_scored) for each in reports),
        "estimated_coverage": _mean((each.readings["estimated_coverage"], each.totals.predictions) for each in reports),
        "alarms": log.alarms({each.model: of_report(each) for each in reports}),
        "findings": [finding for each in reports for finding in each.findings],
        "unmatched_labels": engine.totals.unmatched_labels + engine.totals.early_labels,
        "duplicate_labels": engine.totals.duplicate_labels,
        "filtered": engine.totals.filtered,
        "rejected_by_reason": engine.totals.rejected,
        "models": models,
    }


def plain(text: str) -> Text:
    """A user's text for a terminal: never markup, never an escape sequence."""
    return Text(text if text.isprintable() else repr(text))


def cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def threshold_cell(qhat: float | None, unreachable: bool = False) -> str:
    return "out of reach" if unreachable else "warming up" if qhat is None else f"{qhat:.4g}"


def new_table(*headings: str, justify: Literal["left", "right"] = "right") -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify=justify if index else "left", overflow="fold")
    return table


def print_summary(summary: dict[str, Any], console: Console) -> None:
    table = new_table("model", "predictions", "labels", "coverage", "target", "mean size", "qhat")
    for name, model in summary["models"].items():
        table.add_row(
            plain(name),
            f"{model['predictions']:,}",
            f"{model['labels']:,}",
            cell(model["coverage"], ".1%"),
            f"{model['target']:.1%}",
            cell(model["mean_size"], ".4g"),
            threshold_cell(model["qhat"], model["unreachable"]),
        )
    console.print(table)
    for name, model in summary["models"].items():
        for kind, shares in (("class", model["classes"]), ("group", model["groups"])):
            if shares:
                key, worst = min(shares.items(), key=lambda item: surely_short(**item[1], target=model["target"]))
                figures = f", {worst['coverage']:.1%} of {worst['labels']:,} labels"
                console.print(Text.assemble(f"Least covered {kind} of ", plain(name), ": ", plain(key), figures))
        if model["interval_score"] is not None:
            console.print(Text.assemble("Interval score of ", plain(name), f": {model['interval_score']:.4g}"))
        for level, share in model["levels"].items():
            console.print(Text.assemble(f"Coverage at level {level} of ", plain(name), f": {share['coverage']:.1%}"))
        if model["estimated_coverage"] is not None and model["labels"] < 0.9 * model["predictions"]:
            figure = f": {model['estimated_coverage']:.1%}"
            console.print(Text.assemble("Estimated coverage of all recent predictions of ", plain(name), figure))
        if model["automated_error_rate"] is not None:
            figures = (
                f": {model['automated_share']:.1%} of answers, and {model['automated_error_rate']:.1%} of them wrong"
            )
            console.print(Text.assemble("Automated answers of ", plain(name), figures))
    for key, words in (
        ("rejected", "Rejected"),
        ("filtered", "Filtered out"),
        ("pending", "Predictions with no label"),
        ("expired", "Predictions that expired"),
        ("unmatched_labels", "Labels with no prediction"),
        ("unknown_labels", "Labels of a class that the model never offered"),
        ("repeated_predictions", "Repeated predictions"),
        ("duplicate_labels", "Repeated labels"),
        ("corrected_labels", "Labels that corrected another"),
        ("empty", "Empty answers"),
    ):
        if summary[key]:
            console.print(f"{words}: {summary[key]:,}")
    console.print(f"Alarms: {len(summary['alarms']) or 'none'}")
    print_troubles(console, summary["alarms"][:_SHOWN], ())
    if len(summary["alarms"]) > _SHOWN:
        console.print(f"  and {len(summary['alarms']) - _SHOWN:,} more; --json lists them all")
    print_troubles(console, (), summary["findings"])


def describe(finding: Finding) -> str:
    return f"{finding.kind}, model {finding.model!r}: {finding.message}"


def _moment(time: float | None, place: int | None) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC" if time else f"prediction {place:,}"


def print_troubles(console: Console, alarms: Iterable[Alarm], findings: Iterable[Finding]) -> None:
    for alarm in alarms:
        start = _moment(alarm.since, alarm.at or 0)
        when = f"since {start}" if alarm.until is None else f"from {start} to {_moment(alarm.cleared, alarm.until)}"
        console.print(plain(f"  {alarm.kind}, model {alarm.model!r}, {when}: {alarm.message}"), soft_wrap=True)
    for finding in findings:
        console.print(plain(f"Finding {describe(finding)}"), soft_wrap=True)

"""A model's state as plain data, for the page, the report and `qhat status`."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from qhat_core.effects import Episode
from qhat_core.observers.counts import Pulse
from qhat_core.observers.segments import Segment
from qhat_core.report import Finding, Report

_QUIET = 60.0  # seconds of silence that are never remarked on
_ROWS = 300  # segments of one field to show, the least covered


class Alarm(Struct):
    """From its beginning, and perhaps to its end. Places count predictions; times are None if events have none."""

    kind: str
    model: str
    direction: str
    usual: float
    recent: float
    message: str
    where: dict[str, str] | None
    since: float | None
    cleared: float | None = None
    at: int | None = None
    until: int | None = None

    @classmethod
    def of(cls, model: str, episode: Episode) -> "Alarm":
        kind, since, direction, usual, recent, message, where = episode
        return cls(kind, model, direction, usual, recent, message, where, since or None)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.model, self.kind, str(self.where)


class Status(Struct):
    """One model, over one shard or several."""

    model: str
    score: str
    method: str
    target: float
    frozen: bool
    shadow: bool
    classifier: bool
    predictions: int
    labels: int
    misses: int
    pending: int
    expired: int
    recent_labels: int  # behind `coverage`
    coverage: float | None
    reference_coverage: float | None
    qhat: float | None
    unreachable: bool
    size: float | None
    error: float | None  # the share of wrong classes, or the mean absolute error
    estimated_error: float | None
    pulses: dict[str, tuple[float, float]]  # for predictions and labels: the last one's time, and their longest pause
    alarms: list[Alarm]  # that are up
    begun: dict[str, int]
    findings: list[Finding]
    shards: int = 1
    stopped: dict[str, float] = {}  # predictions or labels, and for how many seconds

    def look_for_silence(self, now: float) -> None:
        pulses = self.pulses.items()
        self.stopped = {
            what: now - last for what, (last, pause) in pulses if last and now - last > max(_QUIET, 2 * pause)
        }


def _error(report: Report, prefix: str) -> float | None:
    accuracy = report.readings[prefix + "accuracy"]
    return report.readings[prefix + "mean_error"] if accuracy is None else 1 - accuracy


def _pulse(pulse: Pulse) -> tuple[float, float]:
    return pulse.last, pulse.pause


def of_report(report: Report) -> Status:
    totals = report.totals
    return Status(
        model=report.model,
        score="learned" if report.learned else report.score,
        method=report.method,
        target=report.target,
        frozen=report.frozen,
        shadow=report.shadow,
        classifier=report.classifier,
        predictions=totals.predictions,
        labels=totals.coverage.labels,
        misses=totals.coverage.misses,
        pending=totals.pending,
        expired=totals.expired,
        recent_labels=len(totals.coverage.recent),
        coverage=totals.coverage.lately,
        reference_coverage=report.readings["reference_recent_coverage"],
        qhat=report.threshold,
        unreachable=report.unreachable,
        size=report.readings["recent_size"],
        error=_error(report, ""),
        estimated_error=_error(report, "estimated_"),
        pulses={"predictions": _pulse(totals.prediction_pulse), "labels": _pulse(totals.label_pulse)},
        alarms=[Alarm.of(report.model, each) for each in report.episodes],
        begun={kind: alarm.count for kind, alarm in report.alarms.items()},
        findings=report.findings,
    )


def _mean(a: float | None, weight_a: int, b: float | None, weight_b: int) -> float | None:
    return b if a is None else a if b is None else (a * weight_a + b * weight_b) / (weight_a + weight_b)


def merged(statuses: Iterable[Status]) -> dict[str, Status]:
    """By model. Counts add up over shards, and the rest is averaged."""
    found: dict[str, Status] = {}
    for each in statuses:
        into = found.setdefault(each.model, each)
        if into is each:
            continue
        into.coverage = _mean(into.coverage, into.recent_labels, each.coverage, each.recent_labels)
        for field in ("reference_coverage", "qhat", "size", "error", "estimated_error"):
            setattr(into, field, _mean(getattr(into, field), into.shards, getattr(each, field), each.shards))
        for field in ("predictions", "labels", "misses", "pending", "expired", "recent_labels", "shards"):
            setattr(into, field, getattr(into, field) + getattr(each, field))
        into.pulses = {what: max(pulse, into.pulses[what]) for what, pulse in each.pulses.items()}
        earliest_last = sorted(into.alarms + each.alarms, key=lambda alarm: -(alarm.since or 0))
        into.alarms = list({alarm.key: alarm for alarm in earliest_last}.values())
        into.findings = list({finding.kind: finding for finding in each.findings + into.findings}.values())
        into.begun = {kind: count + into.begun[kind] for kind, count in each.begun.items()}
    return dict(sorted(found.items()))


def surely_short(coverage: float, labels: int, target: float) -> float:
    """The lower, the surer a shortfall is. A few labels say little, and past some hundreds only its size matters."""
    return (coverage - target) * labels / (labels + 100)


def segments(reports: Iterable[Report]) -> list[dict[str, Any]]:
    """Of one model's shards, by field. Ranges are in their order, and others by how surely they are under target."""
    fields: dict[str, dict[Any, Segment]] = {}
    for report in reports:
        target, classes = report.target, report.totals.classes.items()
        true = [
            Segment("true_class", name, each.labels, each.misses, each.lately, -1)
            for name, each in classes
            if each.labels
        ]
        for row in report.segments.rows() + true:
            rows, key = fields.setdefault(row.field, {}), row.value if row.order < 0 else row.order
            if other := rows.get(key):  # shards cut their ranges at nearly the same places
                coverage = _mean(other.coverage, other.labels, row.coverage, row.labels) or 0.0
                row = other._replace(
                    labels=row.labels + other.labels, misses=row.misses + other.misses, coverage=coverage
                )
            rows[key] = row

    def place(row: Segment) -> tuple[int, float]:
        return row.order, surely_short(min(row.coverage, 1 - row.misses / row.labels), row.labels, target)

    return [
        {"field": field, "count": len(rows), "rows": [row[1:5] for row in sorted(rows.values(), key=place)[:_ROWS]]}
        for field, rows in sorted(fields.items(), key=lambda item: (item[0] != "group", item[0]))
    ]

"""A model's state as plain data, and its history, for the page, the report and `qhat status`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from qhat_core.report import Report


class Status(Struct):
    """One model, over one shard or several."""

    model: str
    score: str
    method: str
    target: float
    frozen: bool
    predictions: int
    labels: int
    pending: int
    recent_labels: int  # behind `coverage`
    coverage: float | None
    reference_coverage: float | None
    qhat: float | None
    unreachable: bool
    size: float | None
    active: list[str]  # alarms
    begun: dict[str, int]
    classes: dict[str, tuple[int, int]]  # labels and misses
    shards: int = 1


def of_report(report: Report) -> Status:
    totals = report.totals
    return Status(
        model=report.model,
        score=report.score,
        method=report.method,
        target=report.target,
        frozen=report.frozen,
        predictions=totals.predictions,
        labels=totals.coverage.labels,
        pending=totals.pending,
        recent_labels=len(totals.coverage.recent),
        coverage=totals.coverage.lately,
        reference_coverage=report.readings["reference_recent_coverage"],
        qhat=report.threshold,
        unreachable=report.unreachable,
        size=report.readings["recent_size"],
        active=[kind for kind, alarm in report.alarms.items() if alarm.active],
        begun={kind: alarm.count for kind, alarm in report.alarms.items()},
        classes={name: (share.labels, share.misses) for name, share in (totals.classes or totals.groups).items()},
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
        for field in ("reference_coverage", "qhat", "size"):
            setattr(into, field, _mean(getattr(into, field), into.shards, getattr(each, field), each.shards))
        for field in ("predictions", "labels", "pending", "recent_labels", "shards"):
            setattr(into, field, getattr(into, field) + getattr(each, field))
        into.active = sorted({*into.active, *each.active})
        into.begun = {kind: count + into.begun[kind] for kind, count in each.begun.items()}
        for name, (labels, misses) in each.classes.items():
            before = into.classes.get(name, (0, 0))
            into.classes[name] = (before[0] + labels, before[1] + misses)
    return dict(sorted(found.items()))


class History:
    """Up to 400 points per model. A sliding history drops its oldest, and any other drops every second one."""

    _POINTS = 400

    def __init__(self, sliding: bool) -> None:
        self.sliding = sliding
        self.stride = 1  # how many times as sparse as at first its caller should sample
        self.points: dict[str, list[tuple[Any, ...]]] = {}
        self._begun: dict[str, dict[str, int]] = {}

    def add(self, x: float, statuses: Mapping[str, Status]) -> None:
        for name, now in statuses.items():
            before, self._begun[name] = self._begun.get(name, now.begun), now.begun
            alarms = {*now.active, *(kind for kind, count in now.begun.items() if count > before[kind])}
            points = self.points.setdefault(name, [])
            points.append(
                (
                    x,
                    now.coverage,
                    now.recent_labels,
                    now.reference_coverage,
                    now.qhat,
                    now.size,
                    now.target,
                    tuple(alarms),
                )
            )
            if self.sliding:
                del points[: -self._POINTS]
        if self.sliding:
            for name in self.points.keys() - statuses.keys():
                del self.points[name], self._begun[name]
        elif any(len(self.points[name]) >= self._POINTS for name in statuses):
            self.points = {name: _halved(points) for name, points in self.points.items()}
            self.stride *= 2


def _halved(points: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """No alarm is lost with the points that go."""
    pairs = (points[low : low + 2] for low in range(0, len(points), 2))
    return [(*pair[-1][:-1], tuple({*pair[0][-1], *pair[-1][-1]})) for pair in pairs]

"""The metrics, collected from the board at each scrape, so that the stream never touches them."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from qhat.web.board import Board, ShardView
from qhat_core.errors import Reason
from qhat_core.observers.counts import Histogram, Share
from qhat_core.report import Report

T = TypeVar("T")
_STINT = 0.002  # seconds
COUNTER, GAUGE, HISTOGRAM = CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily


class Spec(NamedTuple, Generic[T]):
    """`read` gives a value, None for no sample, or a map from the values of `labels` to either."""

    kind: Any
    name: str
    help: str
    read: Callable[[T], Any]
    labels: tuple[str, ...] = ()


def _shares(label: str, of: Callable[[Report], Mapping[str, Share]]) -> list[Spec[Report]]:
    def spec(kind: Any, name: str, help: str, read: Callable[[Share], Any]) -> Spec[Report]:
        return Spec(
            kind, f"{label}_{name}", help, lambda r: {(key,): read(each) for key, each in of(r).items()}, (label,)
        )

    def thresholds(report: Report) -> Any:
        return {(key,): report.thresholds.get(key) for key in of(report) if report.by == label}

    return [
        Spec(GAUGE, f"{label}_threshold", f"The threshold of a {label}, when calibrating by it.", thresholds, (label,)),
        spec(COUNTER, "labels", f"Joined labels, by {label}.", lambda s: s.labels + s.retracted_labels),
        spec(COUNTER, "misses", f"Misses, by {label}.", lambda s: s.misses + s.retracted_misses),
        spec(COUNTER, "retracted_labels", "Those that a correction took back.", lambda s: s.retracted_labels or None),
        spec(COUNTER, "retracted_misses", "Those that a correction took back.", lambda s: s.retracted_misses or None),
        spec(GAUGE, "coverage", f"Coverage of about the last 200 labels of a {label}.", lambda s: s.lately),
    ]


def _automated(name: str, what: str, of: Callable[[Report], Share]) -> list[Spec[Report]]:
    """A correction leaves the count of labels as it is."""
    return [
        Spec(COUNTER, f"{name}_labels", f"Labels of {what}.", lambda r: of(r).labels),
        Spec(COUNTER, f"{name}_misses", "Those that were wrong.", lambda r: of(r).misses + of(r).retracted_misses),
        Spec(
            COUNTER, f"{name}_retracted_misses", "Those that a correction took back.", lambda r: of(r).retracted_misses
        ),
    ]


def _reading(name: str, report: Report) -> float | None:
    return report.readings.get(name)


def _uncalibrated(report: Report) -> int | None:
    return sum(threshold is None for threshold in report.thresholds.values()) if report.by else None


PER_MODEL: list[Spec[Report]] = [
    Spec(COUNTER, "predictions", "Predictions answered, repeats aside.", lambda r: r.totals.predictions),
    Spec(COUNTER, "labels", "Labels joined to a prediction.", lambda r: r.totals.coverage.labels),
    Spec(
        COUNTER,
        "reported_labels",
        "Labels that found a prediction, counted as they come.",
        lambda r: r.totals.reported_labels,
    ),
    Spec(
        COUNTER,
        "misses",
        "Joined labels that the issued answer did not hold.",
        lambda r: r.totals.coverage.misses + r.totals.coverage.retracted,
    ),
    Spec(COUNTER, "retracted_misses", "Those that a correction took back.", lambda r: r.totals.coverage.retracted),
    Spec(COUNTER, "corrected_labels", "Labels that replaced another.", lambda r: r.totals.corrected_labels),
    Spec(GAUGE, "coverage", "Share of the last 1,000 labels that were covered.", lambda r: r.totals.coverage.lately),
    Spec(GAUGE, "target_coverage", "One minus alpha.", lambda r: r.target),
    Spec(GAUGE, "threshold", "The current qhat. Absent while warming up.", lambda r: r.threshold),
    Spec(
        GAUGE,
        "warming_up",
        "1 while there are too few labels for a threshold.",
        lambda r: r.threshold is None and not r.unreachable,
    ),
    Spec(HISTOGRAM, "set_size", "Classes in a set, or the width of a bounded interval.", lambda r: r.totals.sizes),
    Spec(COUNTER, "empty_sets", "Answers that hold nothing.", lambda r: r.totals.empty),
    Spec(COUNTER, "warming_up_answers", "Answers given while warming up.", lambda r: r.totals.warming_up),
    Spec(GAUGE, "pending_predictions", "Predictions that wait for a label.", lambda r: r.totals.pending),
    Spec(COUNTER, "expired_predictions", "Predictions whose label did not come in time.", lambda r: r.totals.expired),
    Spec(COUNTER, "repeated_predictions", "Predictions that were seen before.", lambda r: r.totals.repeats),
    Spec(
        COUNTER, "default_labels", "Silences that were taken as the default label.", lambda r: r.totals.default_labels
    ),
    Spec(COUNTER, "unknown_labels", "Labels of a class the model never offered.", lambda r: r.totals.unknown_labels),
    Spec(HISTOGRAM, "label_delay_seconds", "Event time from a prediction to its label.", lambda r: r.totals.delays),
    Spec(GAUGE, "window_scores", "Scores in the calibration window.", lambda r: r.window),
    Spec(
        GAUGE, "window_fill_ratio", "Share of the calibration window that is filled.", lambda r: r.window / r.capacity
    ),
    Spec(
        GAUGE,
        "alarm_active",
        "1 from when an alarm begins until its condition clears.",
        lambda r: {(kind,): alarm.active for kind, alarm in r.alarms.items()},
        ("kind",),
    ),
    Spec(COUNTER, "alarms", "Alarms begun.", lambda r: {(kind,): a.count for kind, a in r.alarms.items()}, ("kind",)),
    Spec(
        GAUGE,
        "alarm_evidence",
        "From 0 to 1, at which an alarm begins.",
        lambda r: {(kind,): a.evidence for kind, a in r.alarms.items()},
        ("kind",),
    ),
    Spec(
        GAUGE,
        "drift_statistic",
        "How far things have moved, as a difference of shares.",
        lambda r: {(kind,): d for kind, d in r.drift.items()},
        ("kind",),
    ),
    Spec(
        GAUGE,
        "alarm_since_timestamp_seconds",
        "When an alarm that is up began.",
        lambda r: {(each.kind,): each.since for each in reversed(r.episodes)},
        ("kind",),
    ),
    Spec(
        GAUGE,
        "segment_drop",
        "For a segment that has got much worse: its mean plain score, over what is usual for it.",
        lambda r: {
            where: e.recent / e.usual if e.usual > 0 else 1 for e in r.episodes for where in (e.where or {}).items()
        },
        ("field", "value"),
    ),
    Spec(GAUGE, "finding", "1 while a diagnosis holds.", lambda r: {(each.kind,): 1 for each in r.findings}, ("kind",)),
    Spec(GAUGE, "shadow", "1 for a model whose alerts only warn.", lambda r: r.shadow),
    Spec(GAUGE, "frozen", "1 while a command has stopped learning.", lambda r: r.frozen),
    *_shares("class", lambda r: r.totals.classes),
    *_shares("group", lambda r: r.totals.groups),
    *_shares("level", lambda r: r.totals.levels)[1:],
    Spec(GAUGE, "learned", "1 while answers come from the learned score.", lambda r: r.learned),
    Spec(GAUGE, "warming_up_strata", "Classes or groups with too few labels for a threshold.", _uncalibrated),
    Spec(
        GAUGE,
        "unreachable",
        "1 while too few outputs hold a correct answer to meet the target.",
        lambda r: r.unreachable,
    ),
    Spec(
        COUNTER,
        "crossed_quantiles",
        "Predictions with lower above upper.",
        lambda r: r.totals.crossed if r.score == "cqr" else None,
    ),
]

PER_CLASSIFIER: list[Spec[Report]] = [
    Spec(
        COUNTER, "single_label_sets", "Sets of one class, which need no review.", lambda r: r.totals.automated_answers
    ),
    *_automated("single_label", "automated answers", lambda r: r.totals.automated),
    *_automated("audited", "automated answers that were sent to audit", lambda r: r.totals.audited),
    Spec(GAUGE, "automation_cut_off", "With max_error, the least confidence that is automated.", lambda r: r.cut_off),
    Spec(
        GAUGE,
        "class_target_coverage",
        "One minus the alpha of a class that has its own.",
        lambda r: {(name,): 1 - alpha for name, alpha in r.alphas.items()},
        ("class",),
    ),
    Spec(
        GAUGE,
        "automated_share",
        "The share of single-label sets in about the last 1,000 answers.",
        lambda r: r.totals.automated_lately,
    ),
    Spec(
        GAUGE,
        "automated_error_rate",
        "The share of wrong ones in about the last 200 that were labelled.",
        lambda r: 1 - r.totals.automated.lately if r.totals.automated.labels else None,
    ),
    Spec(GAUGE, "temperature", "What the logits are divided by.", lambda r: r.settings["temperature"]),
]

PER_SHARD: list[Spec[ShardView]] = [
    Spec(
        COUNTER,
        "rejected",
        "Events sent to the dead-letter topic.",
        lambda s: {(reason.value,): s.totals.rejected.get(reason, 0) for reason in Reason},
        ("reason",),
    ),
    Spec(
        COUNTER, "lost_input", "Input offsets that Kafka deleted before they were read.", lambda s: s.totals.lost_input
    ),
    Spec(COUNTER, "filtered", "Messages that a filter or preset passed over.", lambda s: s.totals.filtered),
    Spec(COUNTER, "retired_models", "Models that were dropped for being idle.", lambda s: s.totals.retired),
    Spec(GAUGE, "pending_labels", "Labels that wait for a prediction.", lambda s: s.totals.early_labels),
    Spec(COUNTER, "unmatched_labels", "Labels whose prediction never came.", lambda s: s.totals.unmatched_labels),
    Spec(COUNTER, "duplicate_labels", "Labels that said nothing new.", lambda s: s.totals.duplicate_labels),
    Spec(
        GAUGE,
        "consumer_lag",
        "Offsets of an input partition that are not yet processed.",
        lambda s: {(each.topic, str(each.number)): lag for each, lag in s.lag.items()},
        ("topic", "partition"),
    ),
    Spec(
        GAUGE,
        "held_input",
        "Offsets of an input partition behind a transaction that has been open for over 10 seconds.",
        lambda s: {(each.topic, str(each.number)): count for each, count in s.held.items()},
        ("topic", "partition"),
    ),
    Spec(
        GAUGE,
        "state_lost_timestamp_seconds",
        "When the stored state was last found to be gone.",
        lambda s: s.state_lost,
    ),
    Spec(
        GAUGE,
        "missing_replicas",
        "How many replicas fewer than the inputs one of qhat's topics had at the start.",
        lambda s: {(topic,): count for topic, count in s.underreplicated.items()},
        ("topic",),
    ),
]


def _family(spec: Spec[T], labels: tuple[str, ...], sources: Iterable[tuple[tuple[str, ...], T]]) -> Metric:
    """Its samples are made as they are written, as to hold them all would set off the garbage collector."""
    family, one = (spec.kind(f"qhat_{spec.name}", spec.help, labels=(*labels, *spec.labels)) for _ in range(2))

    def samples() -> Iterator[Sample]:
        for values, source in _paced(sources):
            read, one.samples = spec.read(source), []
            for more, value in read.items() if isinstance(read, Mapping) else [((), read)]:
                if isinstance(value, Histogram):
                    bounds = [*map(floatToGoString, value.bounds), "+Inf"]
                    one.add_metric(
                        (*values, *more), list(zip(bounds, accumulate(value.counts), strict=True)), value.sum
                    )
                elif value is not None:
                    one.add_metric((*values, *more), value)
            yield from one.samples

    family.samples = samples()
    return family  # type: ignore[no-any-return]


def _paced(sources: Iterable[T]) -> Iterator[T]:
    """Rest for as long as the work took. A stream lets go of the interpreter often, and would never get it back."""
    began = time.thread_time()
    for source in sources:
        yield source
        if (worked := time.thread_time() - began) > _STINT:
            time.sleep(worked)
            began = time.thread_time()


class BoardCollector(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[Metric]:
        ready = self._board.readiness(time.monotonic())[0]
        yield GAUGE("qhat_ready", "1 while this process is serving or standing by.", ready)
        yield GAUGE("qhat_shards", "How many shards the deployment has.", self._board.shard_count)
        shards = [((str(number),), view) for number, view in self._board.shards().items()]
        models = [((name, *shard), each) for shard, view in shards for name, each in view.reports.items()]
        for of_model in PER_MODEL:
            yield _family(of_model, ("model", "shard"), models)
        for name in dict.fromkeys(name for _, each in models[:1] for name in each.readings):
            reading = Spec[Report](
                GAUGE, name, "A reading of an observer; see docs/metrics.md.", partial(_reading, name)
            )
            yield _family(reading, ("model", "shard"), models)
        for of_model in PER_CLASSIFIER:
            yield _family(of_model, ("model", "shard"), (each for each in models if each[1].classifier))
        for of_shard in PER_SHARD:
            yield _family(of_shard, ("shard",), shards)

"""`qhat check`: how the settings read a sample of the real topics. It writes nothing to Kafka."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from rich.console import Console

from qhat.cli import diagnosis
from qhat.cli.summary import describe, new_table, plain
from qhat.files.calibration import calibrate
from qhat.kafka.clients import connect
from qhat.kafka.clients.interface import BrokerError, Client, OutOfRange, read_range
from qhat.kafka.clients.messages import Partition, Record
from qhat.kafka.source.decoder import Decoder
from qhat.kafka.source.timestamps import usable
from qhat.pipeline import Pipeline
from qhat.settings.loading import Settings
from qhat.settings.options import CheckOptions, MappingOptions, TopicOptions
from qhat_core.catalogue import EVENT_FIELDS
from qhat_core.config import EngineConfig, require
from qhat_core.effects import Effects, Outcome, Reject
from qhat_core.errors import Rejected, SetupError, show
from qhat_core.events import Event, Labelling, Prediction
from qhat_core.values import identifier

_RESPONSE_ID = "response_id"


def _give_up(trouble: str) -> None:
    raise SetupError(trouble)


class _Sample:
    """The oldest and the newest messages of each partition: late labels overlap old predictions, if any."""

    def __init__(self, client: Client, topics: list[str], size: int) -> None:
        found = client.topics(topics)
        for topic in topics:
            require(topic in found, f"the input topic {topic} does not exist")
        partitions = [Partition(topic, number) for topic in topics for number in range(found[topic].partitions)]
        starts, ends = client.starts(partitions), client.ends(partitions)
        self._client, self._ranges, self.complete = client, [], True
        for each in partitions:
            half = max(1, size // found[each.topic].partitions // 2)
            middle = min(starts[each] + half, ends[each])
            self._ranges += [(each, starts[each], middle), (each, max(middle, ends[each] - half), ends[each])]
            self.complete &= ends[each] - half <= middle

    def records(self) -> Iterator[Record]:
        with closing(self._client.reader(foreign=True)) as reader:
            for partition, low, high in self._ranges:
                reader.assign({partition: low})
                with suppress(OutOfRange):  # retention overtook the sample
                    for records in read_range(self._client, reader, partition, high):
                        yield from (self._dated(record) for record in records if record.offset < high)

    def _dated(self, record: Record) -> Record:
        now = self._client.clock.time()
        record.time = usable(record.time, now)
        record.read_at = 0.0 if record.time else now
        return record


class _Reading:
    """All predictions go first, so that every label can find its own."""

    def __init__(self, settings: Settings, events: list[Event]) -> None:
        config = settings.engine()
        own = {name: replace(each, default_label=None) for name, each in config.own.items()}
        join = replace(config.join, max_wait=None)
        self.pipeline = Pipeline(EngineConfig(replace(config.general, default_label=None), own, join, finite=True))
        self.first: dict[str, dict[str, Any]] = {}
        self.rejected: dict[str, list[str]] = defaultdict(list)
        self.predicted: set[str] = set()
        self.response_ids: set[str] = set()  # in the bodies that a model server logged
        self.labelled: list[str] = []
        self.outcomes: dict[str, list[Outcome]] = defaultdict(list)
        for event in events:
            if isinstance(event, Prediction | Labelling):
                self.first.setdefault(
                    "label" if isinstance(event, Labelling) else "prediction", {**event.fields, "time": event.at}
                )
            if isinstance(event, Labelling):
                with suppress(Rejected):
                    self.labelled.append(identifier(event.fields.get("id")))
        for effects in self.pipeline.pump(sorted(events, key=lambda event: isinstance(event, Labelling))):
            self._take(effects)

    def _take(self, effects: Effects) -> None:
        for answer, event in zip(effects.answers, effects.answered, strict=True):
            self.predicted.add(answer.id)
            self.response_ids.add(str((event.cargo.kept or {}).get(_RESPONSE_ID)))
        for outcome in effects.outcomes:
            self.outcomes[outcome.issued.model].append(outcome)
        for notice in effects.notices:
            if isinstance(notice, Reject):
                topic, partition, offset = notice.event.origin
                self.rejected[f"{topic}, {notice.error.reason.value}"].append(
                    f"partition {partition}, offset {offset}: {notice.error}"
                )

    def advice(self, complete: bool) -> Iterator[str]:
        for kind, examples in sorted(self.rejected.items(), key=lambda item: -len(item[1])):
            yield f"{len(examples):,} rejected ({kind}), such as {examples[0]}"
        labelled = set(self.labelled)
        if not self.predicted or not labelled:
            side = "label" if self.predicted else "prediction"
            yield f"The sample has no usable {side}. Check the topic, and map its fields with {side}_fields."
        elif len(labelled & self.response_ids) > len(labelled & self.predicted):
            yield "Labels carry the id in the body of the response. In prediction_fields, map id to response_id."
        elif words := diagnosis.unmatched_ids(self.predicted, labelled, complete):
            yield words
        elif not (self.outcomes or self.rejected):
            yield "The ids match, but no label was joined. Check the model that the labels name."
        for name, outcomes in self.outcomes.items():
            classes = self.pipeline.engine.models.by_name[name].scoring.classes
            unknown = Counter(show(each.label) for each in outcomes if each.truth is None)
            if unknown.total() > len(outcomes) / 100:
                said = ", ".join(value for value, _ in unknown.most_common(5))
                offered = show(classes.names)
                yield f"Model {name!r} has the classes {offered}, but labels say {said}. Set classes or rename_labels."
        yield from (f"In the sample, {words}" for words in self.pipeline.unused_settings())


def _print(reading: _Reading, mapping: MappingOptions, console: Console) -> None:
    for side, paths in (("prediction", mapping.prediction_fields), ("label", mapping.label_fields)):
        if first := reading.first.get(side):
            table = new_table(f"first {side}", "from", "value", justify="left")
            for field in sorted({*EVENT_FIELDS, "time"}):
                if first.get(field) is not None or field in paths or field == "id":
                    usual = f"preset {mapping.preset}" if mapping.preset and side == "prediction" else field
                    table.add_row(field, plain(paths.get(field, usual)), plain(show(first.get(field))))
            console.print(table)
    table, engine = new_table("model", "score", "classes", "predictions", "labels"), reading.pipeline.engine
    for key, model in list(engine.models.by_name.items())[:50]:
        figures = (len(model.scoring.classes.names), model.totals.predictions, model.totals.coverage.labels)
        table.add_row(plain(key), model.scoring.score.name, *(f"{figure:,}" for figure in figures))
    console.print(table)
    if engine.totals.filtered:
        console.print(f"{engine.totals.filtered:,} messages were filtered out.")
    if labelled := reading.labelled:
        matched = sum(id in reading.predicted for id in labelled)
        console.print(f"{matched / len(labelled):.1%} of {len(labelled):,} labels find a prediction in the sample.")


def main(settings: Settings) -> int:
    settings.need("bootstrap", "predictions", "labels")
    mapping, topics = settings.get(MappingOptions), settings.get(TopicOptions)
    kept = mapping.keep_fields | ({_RESPONSE_ID: _RESPONSE_ID} if mapping.preset else {})
    decoder = Decoder(Settings({**settings.values, "keep_fields": kept}, settings.models), _give_up)
    try:
        with closing(connect(settings)) as client:
            sample = _Sample(client, sorted({*topics.predictions, *topics.labels}), settings.get(CheckOptions).sample)
            events = list(decoder.events(sample.records()))
    except BrokerError as error:
        raise SetupError(str(error)) from None
    reading = _Reading(settings, events)
    advice = list(reading.advice(sample.complete))
    config = settings.engine()  # for the findings, the sample is replayed as `run` would have met it
    calibrated = Pipeline(replace(config, finite=True, join=replace(config.join, max_wait=config.max_wait)))
    calibrate(calibrated, settings)
    for key in calibrated.reports().keys() - reading.pipeline.reports().keys():
        advice.append(
            f"The calibration file is for model {key!r}, which no prediction names. Give the file a model column."
        )
    first = min((event.time for event in events if event.time), default=0.0)
    calibrated.run([Event(first), *sorted(events, key=lambda event: event.time)])
    advice += [describe(each) for report in calibrated.reports().values() for each in report.findings]
    console = Console(highlight=False)
    _print(reading, mapping, console)
    console.print("What to change:" if advice else "Nothing to change.")
    for words in advice:
        console.print(plain(f"- {words}"), soft_wrap=True)
    return 1 if advice else 0

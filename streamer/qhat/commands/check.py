"""`qhat check`: how the settings read a sample of the real topics. It writes nothing to Kafka."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from rich.console import Console

from qhat import diagnosis
from qhat.engines import Calibration, new_engine, unused_settings
from qhat.kafka import connect
from qhat.kafka.client import BrokerError, Client, OutOfRange, read_range
from qhat.kafka.items import Decoder, Item, Origin
from qhat.kafka.messages import Partition, Record
from qhat.options import CheckOptions, MappingOptions, TopicOptions
from qhat.settings import Settings
from qhat.summary import new_table, plain
from qhat_core.config import require
from qhat_core.errors import Rejected, SetupError, show
from qhat_core.scores import EVENT_FIELDS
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
                        yield from (record for record in records if record.offset < high)


class _Findings:
    def __init__(self, settings: Settings) -> None:
        self.engine = new_engine(settings, lambda notice: None)
        self.first: dict[str, dict[str, Any]] = {}
        self.rejected: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self.answers: dict[str, list[tuple[str, str | None]]] = defaultdict(list)  # by id: model, likeliest class
        self.labels: list[tuple[Origin, dict[str, Any]]] = []
        self.response_ids: set[str] = set()  # in the bodies that a model server logged

    def refuse(self, origin: Origin, error: Rejected, value: bytes | None = None) -> None:
        kind = f"{origin[0]}, {error.reason.value}"
        self.rejected[kind] += 1
        self.examples.setdefault(kind, f"partition {origin[1]}, offset {origin[2]}: {error}")

    def take(self, item: Item) -> None:
        """No label is learned yet, so every set is full, and starts with the likeliest class."""
        try:
            if item.prediction is not None:
                self.first.setdefault("prediction", {**item.prediction, "time": item.predicted_at})
                self.response_ids.add(str((item.kept or {}).get(_RESPONSE_ID)))
                answer = self.engine.predict(item.prediction)
                self.answers[answer.id].append((self.engine.touched.pop(), (answer.set or [None])[0]))  # type: ignore[list-item]
            if item.label is not None:
                self.first.setdefault("label", {**item.label, "time": item.labelled_at})
                self.labels.append((item.origin, {**item.label, "id": identifier(item.label.get("id"))}))
        except Rejected as error:
            self.engine.touched.clear()
            self.refuse(item.origin, error)

    def advice(self, complete: bool) -> Iterator[str]:
        judged: dict[str, list[tuple[int, int]]] = defaultdict(list)
        unknown: dict[str, Counter[str]] = defaultdict(Counter)
        for origin, label in self.labels:
            try:
                self.engine.learn(label)
            except Rejected as error:
                self.refuse(origin, error)
                continue
            for key, top in self.answers.get(label["id"], ()):
                model = self.engine.models[key]
                if top is not None and model.score.classifier and label.get("model") in (None, model.identity.model):
                    with suppress(Rejected):
                        if (true := model.score.truth(b"", label["label"])) is None:
                            unknown[key][show(label["label"])] += 1
                        else:
                            judged[key].append((true, model.classes.index[top]))
        for kind, count in self.rejected.most_common():
            yield f"{count:,} rejected ({kind}), such as {self.examples[kind]}"
        labelled = {label["id"] for _, label in self.labels}
        if not self.answers or not self.labels:
            side = "label" if self.answers else "prediction"
            yield f"The sample has no usable {side}. Check the topic, and map its fields with {side}_fields."
        elif len(labelled & self.response_ids) > len(labelled & self.answers.keys()):
            yield "Labels carry the id in the body of the response. In prediction_fields, map id to response_id."
        elif words := diagnosis.unmatched_ids(self.answers, labelled, complete):
            yield words
        elif not any(
            m.totals.coverage.labels or m.config.default_label is not None for m in self.engine.models.values()
        ):
            yield "The ids match, but no label was joined. Check the model that the labels name."
        for key, model in self.engine.models.items():
            if unknown[key].total() > len(judged[key]) / 100:
                values = ", ".join(value for value, _ in unknown[key].most_common(5))
                classes = show(model.classes.names)
                yield f"Model {key!r} has the classes {classes}, but labels say {values}. Set classes or rename_labels."
            if words := diagnosis.permuted_classes(model.classes.names, judged[key]):
                yield f"For model {key!r}, {words}"


def _print(findings: _Findings, mapping: MappingOptions, filtered: int, console: Console) -> None:
    for side, paths in (("prediction", mapping.prediction_fields), ("label", mapping.label_fields)):
        if first := findings.first.get(side):
            table = new_table(f"first {side}", "from", "value", justify="left")
            for field in sorted({*EVENT_FIELDS, "time"}):
                if first.get(field) is not None or field in paths or field == "id":
                    usual = f"preset {mapping.preset}" if mapping.preset and side == "prediction" else field
                    table.add_row(field, plain(paths.get(field, usual)), plain(show(first.get(field))))
            console.print(table)
    table = new_table("model", "score", "classes", "predictions", "labels")
    for key, model in list(findings.engine.models.items())[:50]:
        figures = (len(model.classes.names), model.totals.predictions, model.totals.coverage.labels)
        table.add_row(plain(key), model.score.name, *(f"{figure:,}" for figure in figures))
    console.print(table)
    if filtered:
        console.print(f"{filtered:,} messages were filtered out.")
    if findings.labels:
        matched = sum(label["id"] in findings.answers for _, label in findings.labels)
        console.print(
            f"{matched / len(findings.labels):.1%} of {len(findings.labels):,} labels find a prediction in the sample."
        )


def main(settings: Settings) -> int:
    settings.need("bootstrap", "predictions", "labels")
    mapping = settings.get(MappingOptions)
    kept = mapping.keep_fields | ({_RESPONSE_ID: _RESPONSE_ID} if mapping.preset else {})
    decoder = Decoder(Settings({**settings.values, "keep_fields": kept}, settings.models), _give_up)
    topics, findings = settings.get(TopicOptions), _Findings(settings)
    try:
        with closing(connect(settings)) as client:
            sample = _Sample(client, sorted({*topics.predictions, *topics.labels}), settings.get(CheckOptions).sample)
            for item in decoder.items(sample.records(), findings.refuse):
                findings.take(item)
    except BrokerError as error:
        raise SetupError(str(error)) from None
    advice = list(findings.advice(sample.complete))
    advice += [f"In the sample, {words}" for words in unused_settings(findings.engine)]
    Calibration(settings).apply(calibrated := new_engine(settings, lambda notice: None))
    for key in calibrated.models.keys() - findings.engine.models.keys():
        advice.append(
            f"The calibration file is for model {key!r}, which no prediction names. Give the file a model column."
        )
    console = Console(highlight=False)
    _print(findings, mapping, decoder.filtered, console)
    console.print("What to change:" if advice else "Nothing to change.")
    for words in advice:
        console.print(plain(f"- {words}"), soft_wrap=True)
    return 1 if advice else 0

"""Dealing the state of some shards out to another number of them.

Each calibrates on a random share of the ids, so any one's calibration suits another. Totals are split evenly.
"""

from collections.abc import Callable, Iterator
from heapq import merge

from msgspec.structs import asdict

from qhat_core.config import require
from qhat_core.engine import Engine
from qhat_core.join.rows import IssuedAnswer, JoinRow
from qhat_core.model import Model
from qhat_core.observers.counts import Split
from qhat_core.report import StreamTotals
from qhat_core.scores.base import Score

_STEP = 20_000  # rows


def deal(old: list[Engine], new: list[Engine], shard_of: Callable[[str], int]) -> Iterator[bool]:
    """Fill new engines, which leaves the old ones of no use. It pauses after some rows, and says when all is done."""
    for number, engine in enumerate(new):
        _take_models(engine, old[number % len(old) :] + old[: number % len(old)], Split(number, len(new)))
    turns: dict[tuple[Model, Score], range] = {}
    rows = merge(
        *(_rows(engine, waiting) for engine in old for waiting in (False, True)), key=lambda each: each[2].time
    )
    for count, (source, id, row) in enumerate(rows, 1):
        engine = new[shard_of(id)]
        for issued in row.answers:
            if (before := source.models.of(issued)) is None:
                issued.life = -1
                continue
            model, score = engine.models.by_name[before.name], before.scoring.at(issued.turn)
            if (model, score) not in turns:
                turns[model, score] = model.scoring.admit(score)
            _move(issued, before, model, turns[model, score])
        engine.totals.early_labels += sum(not label.used for label in row.labels)
        engine.join.put(id, row, None, row.time, renew=True)
        require(
            engine.join.waiting.length <= engine.join.max_pending,
            f"with {len(new)} shards, more ids would wait in one than max_pending allows; raise it",
        )
        if not count % _STEP:
            yield False
    yield True


def _rows(engine: Engine, waiting: bool) -> Iterator[tuple[Engine, str, JoinRow]]:
    for id, row in (engine.join.waiting if waiting else engine.join.settled).rows():
        engine.rename(row)
        yield engine, id, row


def _take_models(engine: Engine, old: list[Engine], split: Split) -> None:
    """Each model is a copy from the first of the old engines that has it."""
    engine.now, engine.join.output_bytes = min(each.now for each in old), old[0].join.output_bytes
    totals = [asdict(each.totals) for each in old]
    rejected = [each.pop("rejected") for each in totals]
    engine.totals = StreamTotals(**split.counts(totals), rejected=split.counts(rejected))
    engine.totals.early_labels, engine.models.retired = 0, engine.totals.retired
    for name in sorted({name for each in old for name in each.models.by_name}):
        twins = [each.models.by_name[name] for each in old if name in each.models.by_name]
        model = engine.models.by_name[name] = engine.models.copies(twins[:1]).by_name[name]
        model.totals.take_share([each.totals for each in twins], split)
        for place, observer in enumerate(model.observers):
            observer.begun = split.of(sum(each.observers[place].begun for each in twins))
        model.life, model.last = 0, max(each.last for each in twins)
        model.checkpoints.hasten()


def _move(issued: IssuedAnswer, before: Model, model: Model, turns: range) -> None:
    """It keeps its age among the model's predictions and labels, as far as the turns of its score allow."""
    turn = model.turn - (before.turn - issued.turn)
    issued.turn = min(max(turn, turns.start), turns.stop - 1)
    issued.number = max(0, model.totals.coverage.labels - (before.totals.coverage.labels - issued.number))
    issued.life = 0
    model.totals.pending += issued.pending

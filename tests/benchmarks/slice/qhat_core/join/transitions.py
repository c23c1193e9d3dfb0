"""What each event calls for. Events are taken in order of arrival, so no result depends on how they are batched.

| event      | the id has, for that model    | what happens                                                    |
|------------|-------------------------------|-----------------------------------------------------------------|
| prediction | nothing                       | issue                                                           |
| prediction | a label                       | issue, and judge by the one that names the model most exactly   |
| prediction | an answer                     | repeat it, or refuse another output as a conflict               |
| label      | no answer                     | hold it. Of several, the latest two are kept.                   |
| label      | a pending answer              | judge                                                           |
| label      | a judged answer               | correct, unless it repeats the label or is vaguer than that     |
| time       | anything, for over `max_wait` | expire                                                          |
"""

import math

import numpy as np

from qhat_core import model as models
from qhat_core.join import heap as heaps
from qhat_core.join import ids as index
from qhat_core.join.ids import ENTRY
from qhat_core.learning import sets
from qhat_core.learning.learner import ANSWER, NUMBER
from qhat_core.tables import Row, address_of, at, entry, kernel, part, record, rows, rows_at, table_of
from qhat_core.tables.access import bits_of
from qhat_core.tables.index import mix

ANY_MODEL = -1
CONFLICT = 1
_BYTE = np.dtype("u1")
_FLOAT = np.dtype("f8")
_ANSWER = ANSWER.itemsize
_NUMBER = NUMBER.itemsize
_OFFERED = sets.OFFERED.itemsize
_NOTE = sets.NOTE.itemsize

LABEL = record(next="i8", model="i8", value="f8", is_used="?")  # kept after use, for a challenger that predicts later
_LABEL = LABEL.itemsize
EVENT = record(
    time="f8",
    value="f8",  # a label, or the middle of a regressor's output
    band="f8",
    probs="i8",  # the address of a classifier's output
    id="i8",  # and that of the id
    group="i8",
    id_length="i4",
    classes="i4",
    model="i4",
    is_label="?",
    refusal="u1",  # the rest is filled in
    low="f8",
    high="f8",
    members="i8",  # the address at which a flag for each class is put
)
TOTALS = record(pending="i8", expired="i8", repeats="i8", labels="i8", misses="i8", corrected="i8")
JOIN = record(
    ids=index.IDS,
    max_wait="f8",
    max_pending="i8",
    max_settled="i8",
    now="f8",
    early_labels="i8",
    unmatched_labels="i8",
    duplicate_labels="i8",
    totals=table_of(TOTALS),  # by model
    derived={"models": table_of("i8")},  # their addresses
)


@kernel
def _model(join: Row, answer: Row) -> Row:
    return at(rows(join.models)[answer.model], models.MODEL)


@kernel
def _put(join: Row, entry: Row, renew: bool) -> None:
    """Queue an id that has changed."""
    is_waiting = False
    address = entry.answers
    while address:
        is_waiting |= at(address, ANSWER).is_pending
        address = at(address, ANSWER).next
    address = entry.labels
    while address:
        is_waiting |= not at(address, LABEL).is_used
        address = at(address, LABEL).next
    if renew or not entry.is_queued or is_waiting != entry.is_waiting:
        index.requeue(join.ids, entry, is_waiting, join.now)
    while join.ids.settled.length > join.max_settled:
        _expire(join, at(join.ids.settled.oldest, ENTRY))


@kernel
def _drop(join: Row, entry: Row, label: Row) -> None:
    """Take a label out of an id's list."""
    if entry.labels == address_of(label):
        entry.labels = label.next
    else:
        before = at(entry.labels, LABEL)
        while before.next != address_of(label):
            before = at(before.next, LABEL)
        before.next = label.next
    heaps.release(join.ids.heap, address_of(label), _LABEL)


@kernel
def _expire(join: Row, entry: Row) -> None:
    while entry.answers:
        answer = at(entry.answers, ANSWER)
        entry.answers = answer.next
        rows(join.totals)[answer.model].pending -= answer.is_pending
        rows(join.totals)[answer.model].expired += answer.is_pending
        heaps.release(join.ids.heap, address_of(answer), answer.size)
    while entry.labels:
        label = at(entry.labels, LABEL)
        join.early_labels -= not label.is_used
        join.unmatched_labels += not label.is_used
        _drop(join, entry, label)
    index.forget(join.ids, entry)


@kernel
def _expire_due(join: Row) -> None:
    for queue in (join.ids.settled, join.ids.waiting):
        while queue.length and at(queue.oldest, ENTRY).time + join.max_wait < join.now:
            _expire(join, at(queue.oldest, ENTRY))
    while join.ids.waiting.length > join.max_pending:
        _expire(join, at(join.ids.waiting.oldest, ENTRY))


@kernel
def _take(join: Row, answer: Row, value: float) -> bool:
    """Judge or correct. Return False if the label repeats the current one."""
    totals = rows(join.totals)[answer.model]
    if not answer.is_pending and answer.label == value:
        return False
    if not answer.is_pending:
        totals.corrected += 1
        totals.misses -= not models.covers(answer)
    answer.label = value
    totals.misses += not models.covers(answer)
    if answer.is_pending:
        answer.is_pending = False
        totals.pending -= 1
        totals.labels += 1
        models.judge(_model(join, answer), answer, join.now)
    else:
        models.correct(_model(join, answer), answer)
    return True


@kernel
def _latest(address: int, model: int) -> int:
    """From one label of a list on, the first that names just this model, or none for `ANY_MODEL`. Otherwise 0."""
    while address and at(address, LABEL).model != model:
        address = at(address, LABEL).next
    return address


@kernel
def _use_early_labels(join: Row, entry: Row, answer: Row) -> None:
    standing = math.inf  # the model that the label which stands names
    for model in (np.int64(answer.model), np.int64(ANY_MODEL)):
        address = _latest(entry.labels, model)
        while address:
            label = at(address, LABEL)
            address = _latest(label.next, model)
            is_early = not label.is_used
            label.is_used = True
            join.early_labels -= is_early
            if standing == math.inf:
                standing = model
                _take(join, answer, label.value)
            elif standing == model:
                rows(join.totals)[answer.model].corrected += is_early
                _drop(join, entry, label)
            else:
                join.duplicate_labels += is_early


@kernel
def _new_answer(join: Row, event: Row) -> Row:
    """A block that holds the event's output."""
    notes = event.classes * (event.classes <= sets.FEW)
    size = _ANSWER + (_OFFERED * event.classes + _NOTE * notes if event.classes else _NUMBER)
    answer = at(heaps.allocate(join.ids.heap, size), ANSWER)
    answer.size = size
    answer.model = event.model
    answer.is_pending = True
    answer.setting.time = join.now
    answer.setting.group = event.group
    answer.offered.length = event.classes
    answer.notes.start = _OFFERED * event.classes
    answer.notes.length = notes
    answer.number.length = not event.classes
    for number in part(answer, answer.number):
        number.fit.middle = event.value
        number.fit.band = event.band
        answer.setting.signal = event.value
    probs = rows_at(event.probs, event.classes, _FLOAT)
    for place in range(event.classes):
        part(answer, answer.offered)[place].probability = probs[place]
        answer.setting.signal = max(answer.setting.signal, probs[place])
    return answer


@kernel
def _show(answer: Row, event: Row) -> None:
    """Copy out an answer, as its block may be used again before the batch ends."""
    for number in part(answer, answer.number):
        event.low = number.learned.low if answer.is_learned else number.plain.low
        event.high = number.learned.high if answer.is_learned else number.plain.high
    offered = part(answer, answer.offered)
    members = rows_at(event.members, len(offered), _BYTE)
    for place in range(len(offered)):
        members[place] = offered[place].is_learned if answer.is_learned else offered[place].is_plain


@kernel
def _predict(join: Row, entry: Row, event: Row) -> None:
    digest = mix(mix(bits_of(event.value), event.classes), bits_of(event.band))
    for probability in rows_at(event.probs, event.classes, _FLOAT):
        digest = mix(digest, bits_of(probability))
    last = 0
    address = entry.answers
    while address and at(address, ANSWER).model != event.model:
        last = address
        address = at(address, ANSWER).next
    totals = rows(join.totals)[event.model]
    if address and at(address, ANSWER).digest != digest:
        event.refusal = CONFLICT
    elif address:
        totals.repeats += 1
        _show(at(address, ANSWER), event)
    else:
        answer = _new_answer(join, event)
        answer.digest = digest
        if last:
            at(last, ANSWER).next = address_of(answer)
        else:
            entry.answers = address_of(answer)
        totals.pending += 1
        models.issue(_model(join, answer), answer)
        _show(answer, event)
        _use_early_labels(join, entry, answer)
        _put(join, entry, answer.size > 0)


@kernel
def _label(join: Row, entry: Row, event: Row) -> None:
    model = np.int64(event.model)
    rival = _latest(entry.labels, model)
    is_used = is_news = False
    address = entry.answers
    while address:
        answer = at(address, ANSWER)
        address = answer.next
        if model in (np.int64(ANY_MODEL), np.int64(answer.model)):
            is_used = True
            if model != ANY_MODEL or answer.is_pending or not _latest(entry.labels, np.int64(answer.model)):
                is_news |= _take(join, answer, event.value)
    if rival and not is_news and (is_used or at(rival, LABEL).value == event.value):
        join.duplicate_labels += 1
        return
    if is_used:
        join.duplicate_labels += not is_news
        while rival:
            label = at(rival, LABEL)
            rival = _latest(label.next, model)
            _drop(join, entry, label)
    elif rival and _latest(at(rival, LABEL).next, model):
        _drop(join, entry, at(_latest(at(rival, LABEL).next, model), LABEL))
        join.duplicate_labels += 1
    else:
        join.early_labels += 1
    label = at(heaps.allocate(join.ids.heap, _LABEL), LABEL)
    label.next = entry.labels
    label.model = model
    label.value = event.value
    label.is_used = is_used
    entry.labels = address_of(label)
    _put(join, entry, not is_used)


@entry
def process(state: int, events: int, count: int) -> None:
    """Take so many rows of `EVENT`, and fill in the answers."""
    join = at(state, JOIN)
    for event in rows_at(events, count, EVENT):
        join.now = max(join.now, event.time)
        _expire_due(join)
        found = index.entry_of(join.ids, rows_at(event.id, event.id_length, _BYTE))
        if event.is_label:
            _label(join, found, event)
        else:
            _predict(join, found, event)
        _expire_due(join)

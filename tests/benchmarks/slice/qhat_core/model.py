"""One model's state, and what a prediction and a label do to it."""

import math
from statistics import NormalDist

from qhat_core import classification, regression
from qhat_core.calibration import delay as delays
from qhat_core.calibration import feedback
from qhat_core.calibration import pool as pools
from qhat_core.calibration import window as windows
from qhat_core.config import ModelConfig
from qhat_core.learning import bounds, cells, intervals, sets
from qhat_core.learning import learner as learning
from qhat_core.tables import Row, State, kernel, part, record
from qhat_core.tables.sorting import SORTER

MODEL = record(
    level=windows.LEVEL,
    pools="?",  # whether the plain threshold adapts. The learner's rival is a plain window.
    learns="?",
    predictions="i8",
    labels="i8",
    window=windows.WINDOW,
    pool=pools.POOL,
    feedback=feedback.FEEDBACK,
    delay=delays.DELAY,
    learner=learning.LEARNER,
    intervals=intervals.FORECASTER,
    bounds=bounds.BOUNDS,
    sets=sets.FORECASTER,
    derived={"sorter": SORTER, "fresh": intervals.FIT},
)


def new_model(config: ModelConfig) -> State:
    """One that has seen nothing."""
    state = State(MODEL)
    model = state.row
    windows.set_level(model.level, config.alpha)
    model.learns = config.learns
    model.pools = config.method == "adaptive" and not config.learns
    model.window.capacity = max(config.plain_capacity, round(30 / config.alpha)) if config.learns else config.capacity
    pools.start(model.pool, config.shortest, config.capacity)
    learning.start(model.learner, config)
    model.intervals.tail = min(config.alpha / 2, 0.4)
    model.intervals.reach = NormalDist().inv_cdf(1 - model.intervals.tail) * math.sqrt(math.pi / 2)
    return state


@kernel
def _plain_threshold(model: Row) -> float:
    """Feedback fades when labels stop."""
    if not model.pools or model.pool.blocks < 2:
        return windows.threshold(model.window, model.level)
    stale = max(0, model.predictions - model.delay.newest)
    pools.mix(model.pool, stale, model.sorter)
    fresh = 2 * model.delay.mean + 4 * model.pool.block
    return feedback.read(model.pool.mixed, model.feedback, fresh / max(stale, fresh))


@kernel
def _plain_score(answer: Row) -> float:
    return regression.score(answer) if answer.number.length else classification.score(answer)


@kernel
def _train(model: Row, answer: Row, is_noticed: bool) -> None:
    """The plain window too takes a batch well mixed, as the end of a sorted one would be all that it held."""
    windows.add(model.window, _plain_score(answer), answer.setting.time, answer.sequence)
    score = regression.train(model, answer) if answer.number.length else classification.train(model, answer, is_noticed)
    if not math.isnan(score):
        learning.calibrate(model.learner, answer, score, model.level.alpha, model.delay.mean, model.sorter)


@kernel
def _release(model: Row) -> None:
    """Learn a batch of labels that has ended."""
    learner = model.learner
    count = learning.due(learner, model.predictions - model.labels)
    for step in range(count):
        answer = learning.held_answer(learner, step)
        learning.locate(learner, answer)
        _train(model, answer, count < 0)
    if count:
        learner.held.length = 0
        learner.starts.length = 0
        learner.dropped = 0.0


@kernel
def issue(model: Row, answer: Row) -> None:
    """Complete an `answer` that has its setting and the model's output."""
    if model.learns:
        _release(model)
        cells.sample(model.learner.binning, answer.setting.signal)
    answer.sequence = model.predictions
    answer.plain_threshold = _plain_threshold(model)
    answer.threshold = math.inf
    if answer.number.length:
        regression.form_plain(model, answer)
    else:
        classification.form_plain(model, answer)
    if model.learner.strata.is_drawn and answer.plain_threshold < math.inf:
        learning.open_answer(model.learner, answer)
        form_learned = (
            regression.form_learned(model, answer)
            if answer.number.length
            else classification.form_learned(model, answer)
        )
        answer.is_learned = form_learned and not delays.is_censored(model.delay, model.predictions - model.labels)
    model.predictions += 1


@kernel
def judge(model: Row, answer: Row, now: float) -> None:
    """Learn from the first label of an answer, which holds it."""
    alpha = model.level.alpha
    score = _plain_score(answer)
    if not model.learns:
        windows.add(model.window, score, now, answer.sequence)
    delays.note(model.delay, answer.sequence, model.predictions)
    model.labels += 1
    if model.pools:
        if answer.plain_threshold < math.inf:
            covered = score <= answer.plain_threshold
            feedback.steer(model.feedback, alpha, covered, model.delay.mean, pools.strength(model.pool))
        pools.follow(model.pool, model.window, alpha, model.sorter)
    if model.learns:
        learning.locate(model.learner, answer)
        if answer.number.length:
            regression.notice(model, answer)
        else:
            classification.notice(model, answer)
        if learning.passes(model.learner, answer):
            _train(model, answer, model.learns)


@kernel
def covers(answer: Row) -> bool:
    """Whether the answer that was sent holds its label."""
    if not answer.number.length:
        truth = part(answer, answer.offered)[int(answer.label)]
        return bool(truth.is_learned if answer.is_learned else truth.is_plain)
    number = part(answer, answer.number)[0]
    sent = number.learned if answer.is_learned else number.plain
    return bool(sent.low <= answer.label <= sent.high)


@kernel
def correct(model: Row, answer: Row) -> None:
    """Put the score of an answer's new label in place of its old one. The learner does not yet follow."""
    windows.revise(model.window, answer.sequence, _plain_score(answer))

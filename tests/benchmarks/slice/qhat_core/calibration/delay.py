"""How late a model's labels come, counted in its predictions."""

from qhat_core.tables import Row, kernel, record

_SETTLED = 8.0  # times the mean of `overtaken`, by when nearly all labels have come

DELAY = record(
    mean="f8",  # predictions between one and its label
    overtaken="f8",  # the mean of how many later predictions got their labels first
    labels="f8",  # behind that
    newest="i8",  # the sequence number after the newest prediction that has a label
)


@kernel
def note(delay: Row, sequence: int, clock: int) -> None:
    """Count the label of a prediction, which came when `clock` predictions had been made."""
    delay.newest = max(delay.newest, sequence + 1)
    delay.mean += (max(0, clock - sequence - 1) - delay.mean) / (100 + 2 * delay.mean)  # so it holds through a burst
    delay.labels = min(delay.labels + 1, 2000.0)
    delay.overtaken += (delay.newest - 1 - sequence - delay.overtaken) / delay.labels


@kernel
def is_censored(delay: Row, pending: int) -> bool:
    """Whether the stream is too young for its slow labels to have come. The quick ones may all be of one kind."""
    return bool(5 * pending > delay.newest and _SETTLED * delay.overtaken > delay.newest)

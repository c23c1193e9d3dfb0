"""One row of a message or a file."""

from typing import Any

from mypy_extensions import mypyc_attr

from qhat_core.events import Fields


@mypyc_attr(acyclic=True)
class Pair:
    """A prediction, a label or both. Times are as they were written."""

    def __init__(
        self,
        prediction: Fields | None,
        label: Fields | None,
        predicted_at: Any = None,
        labelled_at: Any = None,
        kept: Fields | None = None,
    ) -> None:
        self.prediction, self.label = prediction, label
        self.predicted_at, self.labelled_at = predicted_at, labelled_at
        self.kept = kept  # to pass through to the answer

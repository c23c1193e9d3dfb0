"""Automating as many of a classifier's answers as keeps their error rate to a bound."""

import math
from hashlib import blake2b
from typing import Final

import numpy as np

from qhat_core.calibrators.rolling import GOLDEN
from qhat_core.calibrators.window import Window
from qhat_core.config import ModelConfig
from qhat_core.effects import Outcome
from qhat_core.join.rows import AUDITED, AUTOMATED, REVIEWED
from qhat_core.state.parts import Saver, Stored

_ERRORS: Final = 100  # that the window is long enough to hold at the bound, at least
_DEBT: Final = 25.0  # errors beyond the bound, at which the window is held to 1/e of it


class Triage:
    """Conformal risk control (Angelopoulos et al. 2024) of the loss `wrong - max_error` of an automated answer.

    The cut-off is the least confidence above which the window's losses, and one more error, sum to no more than 0.
    Where automated answers get no labels, each audited one also stands for those that were not audited.
    Under drift the window misleads, so errors beyond the bound are a debt, which tightens it (Feldman et al. 2023).
    In the window, a score is a confidence, negative if the class was wrong, and its time is its route.
    """

    def __init__(self, config: ModelConfig) -> None:
        assert config.max_error is not None
        self._bound, self._audit, self._seed = config.max_error, config.audit, f"audit {config.seed}:"
        self._window = Window(config.window or max(8192, min(math.ceil(_ERRORS / self._bound), 2**18)))
        self.cut_off, self._unseen = math.inf, 0  # labels since that was set
        self._debt, self._complete = 0.0, False  # and whether all automated answers get labels

    def route(self, id: str, confidence: float) -> int:
        if confidence < self.cut_off:
            return REVIEWED
        drawn = int.from_bytes(blake2b((self._seed + id).encode(), digest_size=4).digest()) / 2**32
        return AUDITED if drawn < self._audit else AUTOMATED

    def learn(self, outcome: Outcome) -> None:
        signed, issued = _signed(outcome.signal, outcome.truth == outcome.top), outcome.issued
        if issued.route == AUDITED or (issued.route == AUTOMATED and self._complete):
            before = self._bound if outcome.replaces is None else float(outcome.replaces.truth != outcome.top)
            self._debt = min(max(self._debt + float(outcome.truth != outcome.top) - before, -_DEBT), 4 * _DEBT)
        elif self.cut_off == math.inf:  # or it could never be paid
            self._debt *= 1 - 1 / self._window.capacity
        if outcome.replaces is None:
            self._window.add(signed, float(issued.route), issued.turn)
        elif not self._window.revise(issued.turn, signed):
            return
        self._unseen += 1
        if self._unseen > min(self._window.length // 16, 64):
            self._refresh()

    def seed(self, examples: list[tuple[float, bool]]) -> None:
        """Each is a confidence, and whether the class was right. They may be sorted, so they enter well mixed."""
        for index in np.argsort(np.arange(1, len(examples) + 1) * GOLDEN % 1).tolist():
            self._window.add(_signed(examples[index][0], examples[index][1]), float(REVIEWED))
        self._refresh()

    def take_over(self, old: "Triage", first: int) -> None:
        self._window.extend(old._window.rows_since(first))
        self._refresh()

    def _refresh(self) -> None:
        rows, self._unseen = self._window.rows(), 0
        rows = rows[np.argsort(-np.abs(rows["score"]))]
        confidences, audited = np.abs(rows["score"]), rows["time"] == AUDITED
        count, others = int(audited.sum()), (1 - self._audit) / self._audit
        due = max(count - 2 * math.sqrt(count), count / 4) * others  # unaudited labels, if all came, less chance
        weight = 1 + others * max(0.0, 1 - int((rows["time"] == AUTOMATED).sum()) / due) if due else 1.0
        bound, self._complete = self._bound * math.exp(-max(self._debt, 0.0) / _DEBT), weight < 2
        losses = np.cumsum(np.where(audited, weight, 1.0) * ((rows["score"] < 0) - bound))
        safe = (losses + weight * (1 - bound) <= 0) & (np.diff(confidences, append=-1.0) < 0)  # ties go together
        self.cut_off = float(confidences[safe][-1]) if safe.any() else math.inf

    def save(self, saver: Saver, brief: bool = False) -> None:
        """If `brief`, only what it takes to answer."""
        window = Window(1) if brief else self._window
        window.save(saver, "triage")
        about = {
            "bound": self._bound,
            "cut_off": self.cut_off,
            "unseen": self._unseen,
            "debt": [self._debt, self._complete],
        }
        saver.put("triage", "", window.dump() | about)

    def load(self, stored: Stored) -> None:
        if (part := stored.get("triage")) is not None:
            self._window.load(stored, "triage", part)
            self.cut_off, self._unseen = part["cut_off"], part["unseen"]
            self._debt, self._complete = part["debt"]
            if part["bound"] != self._bound:
                self._refresh()


def _signed(confidence: float, right: bool) -> float:
    return confidence if right else -confidence

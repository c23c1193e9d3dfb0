"""Scores for a language model: how many sampled answers to return, and which claims to keep."""

import math
from typing import Any, ClassVar

import msgspec
import numpy as np

from qhat_core import limits
from qhat_core.classes import Classes
from qhat_core.config import ModelConfig
from qhat_core.errors import Reason, Rejected, show
from qhat_core.events import Fields
from qhat_core.scores.base import Score
from qhat_core.values import name, number

_NONE_CORRECT, _ALL_TRUE = 1e9, -1.0  # scores
_encode = msgspec.msgpack.Encoder().encode
_texts = msgspec.msgpack.Decoder(list[str]).decode
_claims = msgspec.msgpack.Decoder(list[tuple[str, float]]).decode


def _text(value: Any, what: str, reason: Reason) -> str:
    return str(value) if isinstance(value, str) else name(value, what, reason)


def _listed(given: Any, what: str) -> list[Any]:
    if not isinstance(given, list | tuple | np.ndarray):
        raise Rejected(Reason.BAD_OUTPUT, f"{what} must be a list, not {show(given)}")
    if len(given) > limits.PARTS:
        raise Rejected(Reason.BAD_OUTPUT, f"{what} has more than the limit of {limits.PARTS:,} entries")
    return list(given)


def _flags(label: Any, count: int, what: str) -> list[bool]:
    label = [label] if count == 1 and not isinstance(label, list) else label
    if not isinstance(label, list) or len(label) != count or not all(flag in (True, False) for flag in label):
        raise Rejected(
            Reason.BAD_LABEL, f"label must say true or false of each of the {count} {what}, not {show(label)}"
        )
    return [bool(flag) for flag in label]


def _fold(text: str) -> str:
    return " ".join(text.casefold().split())


class Answers(Score):
    """The rank of the first correct answer among those sampled, best first."""

    name: ClassVar[str] = "answers"
    rank: ClassVar[int] = 40
    needs: ClassVar[tuple[str, ...]] = ("answers",)
    region_name: ClassVar[str] = "answers"
    signal_name: ClassVar[str] = "variety"
    discrete: ClassVar[bool] = True

    def __init__(self, config: ModelConfig, classes: Classes) -> None:
        super().__init__(config, classes)
        self.ceiling = float(limits.PARTS)

    def read(self, id: str, fields: Fields) -> bytes:
        answers = _listed(self.take(fields, "answers"), "answers")
        return _encode([_text(each, "each of answers", Reason.BAD_OUTPUT) for each in answers])

    def truth(self, output: bytes, label: Any) -> list[bool]:
        """A label is the correct text, a list of acceptable texts, or a verdict on each answer."""
        answers, given = _texts(output), label if isinstance(label, list) else [label]
        if isinstance(label, bool) and len(answers) == 1 and _fold(answers[0]) not in ("true", "false"):
            return [label]
        verdicts = isinstance(label, list) and label and all(each in (True, False) for each in label)
        if verdicts and (
            isinstance(label[0], bool) or (len(label) == len(answers) and not any(map(str.isdigit, answers)))
        ):
            return _flags(label, len(answers), "answers")
        correct = {_fold(_text(each, "label", Reason.BAD_LABEL)) for each in given}
        return [_fold(answer) in correct for answer in answers]

    def score(self, output: bytes, truth: Any) -> float:
        return float(truth.index(True) + 1) if any(truth) else _NONE_CORRECT

    def region(self, output: bytes, qhat: float) -> list[str]:
        return _texts(output)[: math.floor(min(qhat, self.ceiling))]

    def describe(self, output: bytes) -> Fields:
        return {"answers": _texts(output)}

    def signals(self, output: bytes) -> tuple[float, int]:
        """How much the samples disagree."""
        return float(len(set(map(_fold, _texts(output))))), -1


class Claims(Score):
    """The confidence of the most confident false claim (Mohri and Hashimoto 2024). Claims above qhat are kept."""

    name: ClassVar[str] = "claims"
    rank: ClassVar[int] = 41
    needs: ClassVar[tuple[str, ...]] = ("claims",)
    region_name: ClassVar[str] = "claims"
    signal_name: ClassVar[str] = "confidence"
    discrete: ClassVar[bool] = True

    def read(self, id: str, fields: Fields) -> bytes:
        given = self.take(fields, "claims")
        if isinstance(given, dict):
            given = [{"text": text, "confidence": confidence} for text, confidence in given.items()]
        claims = []
        for claim in _listed(given, "claims"):
            if not isinstance(claim, dict):
                raise Rejected(
                    Reason.BAD_OUTPUT, f"each of claims must have a text and a confidence, not {show(claim)}"
                )
            confidence = number(claim.get("confidence"), "the confidence of each of claims")
            if not 0 <= confidence <= 1:
                raise Rejected(
                    Reason.BAD_OUTPUT, f"the confidence of claims must lie between 0 and 1, not {confidence}"
                )
            claims.append((_text(claim.get("text"), "the text of each of claims", Reason.BAD_OUTPUT), confidence))
        return _encode(claims)

    def truth(self, output: bytes, label: Any) -> list[bool]:
        """A label is a verdict on each claim, as a list in their order or a map from their texts."""
        claims = _claims(output)
        return _flags(
            [label.get(text) for text, _ in claims] if isinstance(label, dict) else label, len(claims), "claims"
        )

    def score(self, output: bytes, truth: Any) -> float:
        false = [confidence for (_, confidence), true in zip(_claims(output), truth, strict=True) if not true]
        return max(false, default=_ALL_TRUE)

    def region(self, output: bytes, qhat: float) -> list[str]:
        return [text for text, confidence in _claims(output) if confidence > qhat]

    def size(self, output: bytes, region: list[str]) -> float:
        """The claims that were dropped, since those are what caution costs."""
        return len(_claims(output)) - len(region)

    def describe(self, output: bytes) -> Fields:
        return {"claims": dict(_claims(output))}

    def signals(self, output: bytes) -> tuple[float, int]:
        confidences = [confidence for _, confidence in _claims(output)]
        return sum(confidences) / max(1, len(confidences)), -1

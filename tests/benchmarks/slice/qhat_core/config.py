"""The settings of the engine. Each field is also a flag, a variable and a key of the settings file."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from qhat_core import limits
from qhat_core.errors import SetupError, show

T = TypeVar("T")
Seconds = Annotated[float, "seconds"]


def setting(default: T, help: str, **more: Any) -> T:
    """A dataclass field that carries its own line of `--help`."""
    return field(default=default, metadata={"help": help}, **more)


def require(condition: bool, message: str) -> None:
    if not condition:
        raise SetupError(message)


@dataclass(frozen=True)
class ModelConfig:
    """How one model is calibrated."""

    alpha: float = setting(0.1, "the share of answers that may miss the truth")
    method: str = setting("adaptive", "how the threshold follows the labels: adaptive, rolling or fixed")
    window: int | None = setting(
        None, "labelled scores to calibrate on (default: 8192, or 1000 unless adaptive; more for a small alpha)"
    )
    window_age: Seconds | None = setting(None, "also drop scores older than this, such as 12h")
    score: str | None = setting(
        None,
        "learned, lac, aps, raps, multilabel, residual, scaled, cqr, box, answers or claims "
        "(default: by first event, and learned where that applies)",
    )
    context: tuple[str, ...] = setting((), "further fields of a prediction to fit answers to, such as dest,device")
    levels: tuple[str, ...] = setting((), "further coverages to give in each answer, such as 0.5,0.99")
    floor: float | None = setting(
        None, "the least that a numeric label can be (default: 0 while none has been negative)"
    )
    cap: float | None = setting(None, "the most that a numeric label can be")
    classes: tuple[str, ...] = setting((), "class names, in the order of a list of probabilities")
    by: Literal["class", "group", "both"] | None = setting(
        None, "keep a threshold, and so the coverage, for each class, each group, or each class of each group"
    )
    side: Literal["both", "upper", "lower"] = setting("both", "which ends of an interval to bound")
    never_empty: bool = setting(False, "answer with the likeliest class where the set would be empty")
    p_values: bool = setting(False, "add each class's conformal p-value to the answer")
    randomise: bool = setting(True, "for aps and raps, count a random share of the last class")
    seed: int = setting(0, "for aps and raps, mixed with the id to draw that share")
    raps_penalty: float = setting(0.01, "for raps, what each class past the free ones costs")
    raps_free: int = setting(2, "for raps, how many classes cost nothing")
    temperature: float = setting(1.0, "divide a classifier's logits by this")
    fit_temperature: bool = setting(False, "fit the temperature on the first labels, and calibrate on later ones")
    default_label: str | None = setting(None, "the label that silence means; all labels are then learned at max_wait")
    max_series: int = setting(
        50, "how many classes, and groups, get coverage metrics of their own; the rest share one series"
    )
    class_alpha: tuple[str, ...] = setting((), "by class, another alpha for some classes, such as fraud=0.01")
    max_error: float | None = setting(None, "automate as many answers as keeps their error rate to this")
    audit: float = setting(0.02, "with max_error, the share of automated answers that are also sent to review")
    shadow: bool = setting(False, "let this model's alerts warn, and never page")

    def __post_init__(self) -> None:
        require(0 < self.alpha < 1, f"alpha must lie between 0 and 1, not {self.alpha}; 0.1 asks for 90% coverage")
        require(self.alpha >= 1e-6, f"alpha must be at least 0.000001, not {self.alpha}")
        strictest = min([self.alpha, *self.alphas.values()])
        least = max(1, math.ceil(1 / strictest - 1 - 1e-9))
        require(not self.class_alpha or self.by in ("class", "both"), "class_alpha needs --by class")
        require(self.max_error is None or 0 < self.max_error < 1, "max_error must lie between 0 and 1, such as 0.02")
        require(0.001 <= self.audit <= 1, "audit must lie between 0.001 and 1")
        require(
            self.window is None or self.window >= least,
            f"a window of {self.window} can never give a threshold at alpha {strictest}; it needs at least {least}",
        )
        require(self.window_age is None or self.window_age > 0, "window_age must be more than 0")
        require(1e-3 <= self.temperature <= 1e3, "temperature must lie between 0.001 and 1000")
        require(0 <= self.raps_penalty <= 1e3, "raps_penalty must lie between 0 and 1000")
        require(0 <= self.raps_free <= limits.CLASSES, f"raps_free must lie between 0 and {limits.CLASSES:,}")
        require(self.default_label != "", "default_label is empty")
        require(abs(self.seed) < 2**63, "seed must fit in 64 bits")
        require(0 <= self.max_series <= limits.CLASSES, f"max_series must lie between 0 and {limits.CLASSES:,}")
        require(len(self.classes) <= limits.CLASSES, f"classes has more than the limit of {limits.CLASSES:,} names")
        require(len(set(self.classes)) == len(self.classes), "classes names a class twice")
        require(self.floor is None or self.cap is None or self.floor < self.cap, "floor must be less than cap")
        for key, names in (("context", self.context), ("levels", self.levels)):
            require(
                len(set(names)) == len(names) <= limits.LISTED, f"{key} takes up to {limits.LISTED} different values"
            )
        for level in self.levels:
            require(
                bool(re.fullmatch(r"0?\.\d{0,5}[1-9]0*", level)),
                f"each of levels must be a coverage such as 0.99, with up to 6 decimals, not {show(level)}",
            )
        require(not self.levels or self.by in (None, "group"), "levels cannot be combined with calibrating by class")
        require(self.adapts or self.score != "learned", f"the learned score needs method adaptive, not {self.method}")
        require(
            self.learns or self.by is not None or self.score != "learned",
            "the learned score takes no p_values or temperature; name a plain score",
        )

    @property
    def alphas(self) -> dict[str, float]:
        """Those of the classes that have their own."""
        found = {}
        for each in self.class_alpha:
            name, _, alpha = each.rpartition("=")
            valid = name.strip() and re.fullmatch(r" *(0?\.\d+|\d(\.\d+)?e-\d+)", alpha) and 1e-6 <= float(alpha) < 1
            require(
                bool(valid), f"each of class_alpha must be a class and an alpha, such as fraud=0.01, not {show(each)}"
            )
            found[name.strip()] = float(alpha)
        return found

    @property
    def laxest(self) -> float:
        """The share of all answers that may miss, whatever the mix of classes."""
        return max([self.alpha, *self.alphas.values()])

    @property
    def plain_score(self) -> str | None:
        return None if self.score == "learned" else self.score

    @property
    def adapts(self) -> bool:
        """Whether qhat is free to do better than the plain recipe."""
        return self.method == "adaptive" and self.plain_score is None

    @property
    def learns(self) -> bool:
        """These settings ask for something that is defined on plain scores."""
        return self.adapts and not (self.by or self.p_values or self.fit_temperature or self.temperature != 1)

    @property
    def shortest(self) -> int:
        """The shortest window of the adaptive method, which has about three scores beyond its threshold."""
        return round(3.2 / min(self.alpha, 1 - self.alpha, 0.1))

    @property
    def plain_capacity(self) -> int:
        """The window of `rolling` and `fixed`. By default at least ten scores lie beyond the threshold."""
        return min(self.window or max(1000, math.ceil(10 / self.alpha)), limits.ENDLESS)

    @property
    def capacity(self) -> int:
        """The window of this method."""
        longer = min(256 * self.shortest, 2**18) if self.method == "adaptive" and not self.window else 0
        return max(self.plain_capacity, longer)


@dataclass(frozen=True)
class JoinConfig:
    """How predictions meet their labels. Models share labels, so these hold for all models."""

    model: str = setting("default", "the model of predictions that name none, and the one that a command is for")
    max_wait: Seconds | None = setting(
        None,
        "how long a prediction waits for its label, or a label for its prediction "
        "(default: 90d, or in replay for ever; 7d with default_label)",
    )
    max_pending: int = setting(10_000_000, "how many ids may wait; beyond it the oldest expire")
    retire_after: Seconds = setting(30 * 86400.0, "drop a model that has had no prediction for this long")
    max_settled: int = setting(100_000, "how many labelled ids are remembered, for repeats and corrections")

    def __post_init__(self) -> None:
        require(self.max_wait is None or self.max_wait > 0, "max_wait must be more than 0")
        require(self.retire_after > 0, "retire_after must be more than 0")
        require(self.max_pending > 0, "max_pending must be at least 1")
        require(self.max_settled > 0, "max_settled must be at least 1")


@dataclass(frozen=True)
class EngineConfig:
    general: ModelConfig = ModelConfig()
    own: Mapping[str, ModelConfig] = field(default_factory=dict)  # of the models that have their own
    join: JoinConfig = JoinConfig()
    mapped: tuple[str, ...] = ()  # the outputs that a field mapping names
    finite: bool = False  # whether the input has an end, so that nothing need be dropped for its age
    outcomes: bool = False  # whether effects are to hold a flat record of each

    def of(self, model: object) -> ModelConfig:
        return self.own.get(self.join.model if model is None else str(model), self.general)

    def every(self) -> list[ModelConfig]:
        return [self.general, *self.own.values()]

    @property
    def context(self) -> frozenset[str]:
        """The fields that any model's context names."""
        return frozenset(name for each in self.every() for name in each.context)

    @property
    def has_default_label(self) -> bool:
        return any(each.default_label is not None for each in self.every())

    @property
    def max_wait(self) -> float:
        """With a default label it is a deadline, before which nothing is learned."""
        return self.join.max_wait or (
            7 * 86400.0 if self.has_default_label else math.inf if self.finite else 90 * 86400.0
        )

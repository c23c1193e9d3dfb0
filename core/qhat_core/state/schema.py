"""The stored form of each part, as MessagePack. `docs/state.md` describes it.

The structs here, and the records that they and `entries.Entry` hold, are a public format. A change to any of them
needs a new VERSION, and a migration that the stored sample in the tests passes through.
"""

from typing import Any

from msgspec import Struct

from qhat_core.alarms.watch import Alarm, Sizes
from qhat_core.calibrators.adaptive import Feedback
from qhat_core.identity import Identity
from qhat_core.scores import Recipe
from qhat_core.temperature import Tuning
from qhat_core.totals import StreamTotals

VERSION = 2
Key = tuple[str, str, str, int]  # the kind of part, its model, its stratum or detector, and its chunk

CHUNK = 64  # scores in one part, each a `window.ROW`


class EnginePart(Struct):
    now: float
    order: int
    totals: StreamTotals
    mapped: list[str] = []
    renamed: dict[str, str] = {}


class ModelPart(Struct):
    identity: Identity
    natural: str  # the score that the model's first event called for
    recipes: list[Recipe]
    alpha: float
    configured_alpha: float
    frozen: int | None
    by: str | None
    since: int
    tuning: Tuning | None
    last: float | None
    seeded: bool
    commanded: bool = False
    undecided: bool = False
    clocks: dict[str, int] | None = None  # None in format 1


class MissesPart(Struct):
    sums: list[float]
    hits: int


class WatchPart(Struct):
    alarms: dict[str, Alarm]
    misses: MissesPart
    sizes: Sizes
    threshold: float
    width: int  # of ADWIN's window
    blocks: dict[str, list[float]]  # each detector's block in progress


class ShiftPart(Struct):
    growing: bool
    seen: int
    evidence: float
    arrays: dict[str, Any]


class CalibratorPart(Struct):
    method: str
    configured: int  # the length of the window in the settings
    capacity: int  # and in fact: a fixed window is as long as its calibration set
    added: int
    length: int
    feedback: Feedback | None


class PoolPart(Struct):
    blocks: int
    swing: float
    variance: float
    unrest: float
    arrays: dict[str, Any]


SHIFTS = ("scores", "values", "classes")
SHIFT_ARRAYS = ("cuts", "counts", "shares", "costs", "sums", "recent")
POOL_ARRAYS = ("curves", "losses", "past")

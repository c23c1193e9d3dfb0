"""Hard limits on input. Each keeps memory, or the number of metric series, bounded."""

from typing import Final

EVENT_BYTES: Final = 4 * 1024 * 1024
CLASSES: Final = 50_000
MODELS: Final = 1_000
GROUPS: Final = 1_000  # calibrated apart in one model; later ones share a calibration
SEGMENTS: Final = 8_192  # watched in one model; the least frequent make room
EARLY_LABELS: Final = 1_000  # that wait under one id, as no more models could use them
OTHER: Final = "(other)"  # the name that classes or groups share, past a limit
LISTED: Final = 8  # context fields, or further levels
ROWS: Final = 10_000  # in one message
PARTS: Final = 1_000  # sampled answers, or claims, in one event
LABEL_BYTES: Final = 64 * 1024
NAME_BYTES: Final = 500  # an id, or the name of a model, group or class
MAGNITUDE: Final = 1e100  # of any number, so that no sum or difference overflows
ENDLESS: Final = 2**62  # a larger setting means the same

"""Hard limits on input. Each keeps memory, or the number of metric series, bounded."""

EVENT_BYTES = 4 * 1024 * 1024
CLASSES = 50_000
MODELS = 1_000
GROUPS = 1_000  # calibrated apart in one model; later ones share a calibration
EARLY_LABELS = 1_000  # that wait under one id, as no more models could use them
ROWS = 10_000  # in one message
PARTS = 1_000  # sampled answers, or claims, in one event
LABEL_BYTES = 64 * 1024
NAME_BYTES = 500  # an id, or the name of a model, group or class
MAGNITUDE = 1e100  # of any number, so that no sum or difference overflows
ENDLESS = 2**62  # a larger setting means the same, and would not fit a compiled counter

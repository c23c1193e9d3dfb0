"""Hard limits on input. Each keeps memory, or the number of metric series, bounded."""

EVENT_BYTES = 4 * 1024 * 1024
CLASSES = 50_000
MODELS = 1_000
NAME_BYTES = 500  # an id, or the name of a model, group or class
MAGNITUDE = 1e100  # of any number, so that no sum or difference overflows

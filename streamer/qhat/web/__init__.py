"""The read-only HTTP side: metrics and probes."""

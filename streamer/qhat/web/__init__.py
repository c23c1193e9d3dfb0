"""The read-only HTTP side: metrics, probes and the page."""

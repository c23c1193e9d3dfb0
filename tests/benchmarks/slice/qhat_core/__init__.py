"""The statistics of qhat. Nothing in this package does I/O or reads a clock."""

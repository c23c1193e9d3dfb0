"""Alarms on a model's stream."""

from qhat_core.alarms.watch import KINDS, Alarm, Watch

__all__ = ["KINDS", "Alarm", "Watch"]

"""Alarms on a model's stream."""

from qhat_core.alarms.watch import Alarm, Watch

__all__ = ["Alarm", "Watch"]

"""Calibrators turn labelled scores into a threshold. They see scores only, never outputs."""

from qhat_core.calibrators.adaptive import Adaptive
from qhat_core.calibrators.split import Calibrator, Fixed

METHODS: dict[str, type[Calibrator]] = {"adaptive": Adaptive, "rolling": Calibrator, "fixed": Fixed}

__all__ = ["METHODS", "Calibrator"]

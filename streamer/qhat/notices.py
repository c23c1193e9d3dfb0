"""The log lines for what the engine reports."""

import logging

from qhat_core.engine import AlarmChange, Notice

log = logging.getLogger("qhat")


def log_notice(notice: Notice) -> None:
    if not isinstance(notice, AlarmChange):
        log.warning("the early label for id %r was rejected: %s", notice.id, notice.error)
    elif notice.active:
        log.warning("alarm %s began for model %r at prediction %d", notice.kind, notice.model, notice.at)
    else:
        log.info("alarm %s cleared for model %r at prediction %d", notice.kind, notice.model, notice.at)

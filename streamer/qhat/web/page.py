"""The page and the report: one HTML file, with its scripts inside it."""

import base64
import hashlib
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from qhat.pipeline import Pipeline
from qhat.reading.decode import encode
from qhat.web.history import AlarmLog, History
from qhat.web.status import merged, of_report, segments
from qhat_core.effects import Effects
from qhat_core.report import Report


@cache
def _parts() -> dict[str, str]:
    own = files("qhat.web")
    # An HTML parser would end a script at these, wherever they stand.
    plotly = re.sub(
        r"<(?=/script|!--)", r"\\x3c", files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    )
    script = "".join(own.joinpath(f"{name}.js").read_text("utf-8") for name in ("words", "charts", "page"))
    hashes = " ".join(
        f"'sha256-{base64.b64encode(hashlib.sha256(each.encode()).digest()).decode()}'" for each in (plotly, script)
    )
    texts = {kind: own.joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css")}
    return {**texts, "plotly": plotly, "script": script, "hashes": hashes}


def render(data: Mapping[str, Any] | None) -> bytes:
    parts = _parts() | {"data": encode(data).decode().replace("<", "\\u003c")}
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], parts["html"]).encode()


@cache
def live() -> bytes:
    """With no data, the page asks its server for them, again and again."""
    return render(None)


class Recorder:
    """Follows a pipeline through a file, for a report."""

    BATCH = 20  # events, so that a short file has points enough

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._history, self._log = pipeline, History(live=False), AlarmLog()
        self._shown: Mapping[str, Report] = {}
        self._last, self._start = 0, 0.0

    def take(self, effects: Effects) -> None:
        self._log.take(effects)
        self._start = self._start or next((event.time for event in effects.answered), 0.0)
        if self._pipeline.engine.totals.predictions >= self._last + 10 * self._history.stride:
            self._sample()

    def _sample(self) -> None:
        engine, before = self._pipeline.engine, self._shown
        self._shown, self._last = self._pipeline.reports(), engine.totals.predictions
        changed = (each for name, each in self._shown.items() if each is not before.get(name))
        self._history.add(engine.now if self._start else self._last, merged(map(of_report, changed)))

    def write(self, path: str, title: str) -> None:
        with open(path, "wb") as file:
            file.write(self.page(title))

    def page(self, title: str) -> bytes:
        self._sample()
        engine, statuses = self._pipeline.engine, merged(map(of_report, self._shown.values()))
        data = {
            "title": title,
            "live": False,
            "period": [self._start, engine.now] if self._start else None,
            "rejected": sum(engine.totals.rejected.values()),
            "unmatched": engine.totals.unmatched_labels + engine.totals.early_labels,
            "models": list(statuses.values()),
            "alarms": self._log.alarms(statuses),
            "history": list(self._history.points.items()),
            "segments": [(name, segments([each])) for name, each in self._shown.items()],
        }
        return render(data)

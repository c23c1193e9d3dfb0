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
from qhat.web.status import History, Status, merged, of_report
from qhat_core.report import Report


@cache
def _parts() -> dict[str, str]:
    own = files("qhat.web")
    # An HTML parser would end a script at these, wherever they stand.
    plotly = re.sub(
        r"<(?=/script|!--)", r"\\x3c", files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    )
    script = own.joinpath("page.js").read_text("utf-8")
    hashes = " ".join(
        f"'sha256-{base64.b64encode(hashlib.sha256(each.encode()).digest()).decode()}'" for each in (plotly, script)
    )
    return {"html": own.joinpath("page.html").read_text("utf-8"), "plotly": plotly, "script": script, "hashes": hashes}


def render(data: Mapping[str, Any] | None) -> bytes:
    parts = _parts() | {"data": encode(data).decode().replace("<", "\\u003c")}
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], parts["html"]).encode()


@cache
def live() -> bytes:
    """With no data, the page asks its server for them, again and again."""
    return render(None)


def view(title: str, statuses: Mapping[str, Status], history: Mapping[str, Any], live: bool) -> dict[str, Any]:
    return {"title": title, "live": live, "models": list(statuses.values()), "history": list(history.items())}


class Recorder:
    """Follows a pipeline through a file, for a report."""

    BATCH = 20  # events, so that a short file has points enough

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._history = pipeline, History(sliding=False)
        self._shown: Mapping[str, Report] = {}
        self._last = 0

    def step(self) -> None:
        """Call after each batch."""
        if self._pipeline.engine.totals.predictions >= self._last + 10 * self._history.stride:
            self._sample()

    def _sample(self) -> None:
        before, self._shown, self._last = (
            self._shown,
            self._pipeline.reports(),
            self._pipeline.engine.totals.predictions,
        )
        self._history.add(
            self._last, merged(of_report(each) for name, each in self._shown.items() if each is not before.get(name))
        )

    def write(self, path: str, title: str) -> None:
        self._sample()
        with open(path, "wb") as file:
            file.write(
                render(view(title, merged(map(of_report, self._shown.values())), self._history.points, live=False))
            )

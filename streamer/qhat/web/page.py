"""The page and the report: one HTML file, with its scripts inside it."""

import base64
import hashlib
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from qhat.decode import encode
from qhat.web.status import History, Status, merged, of_report
from qhat_core.engine import Engine
from qhat_core.report import report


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
    """Follows an engine through a file, for a report."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._history = engine, History(sliding=False)

    def step(self) -> None:
        """Call after each answer."""
        if self._engine.totals.predictions % (10 * self._history.stride) == 0 and self._engine.touched:
            self._sample()

    def _sample(self) -> None:
        engine = self._engine
        self._history.add(
            engine.totals.predictions, merged(of_report(report(engine.models[name])) for name in engine.touched)
        )
        engine.touched.clear()

    def write(self, path: str, title: str) -> None:
        self._sample()
        statuses = merged(of_report(report(model)) for model in self._engine.models.values())
        with open(path, "wb") as file:
            file.write(render(view(title, statuses, self._history.points, live=False)))

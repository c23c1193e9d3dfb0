"""A model's report for a person: in words when it is printed, and as plots in a notebook."""

import html
from typing import Any

import numpy as np
from msgspec.structs import astuple

from qhat_core import report

_SEGMENTS = 12  # the least covered
_MEAN = 200  # labels behind each point


class Report(report.Report, frozen=True):
    def __repr__(self) -> str:
        totals, coverage, size = self.totals, self.totals.coverage, self.totals.sizes.mean
        threshold = (
            "out of reach" if self.unreachable else "warming up" if self.threshold is None else f"{self.threshold:.4g}"
        )
        lines = [
            f"Model {self.model!r}: {self.method}, {'learned on ' * self.learned}{self.score}, qhat {threshold}",
            f"{totals.predictions:,} predictions, {coverage.labels:,} labels, {totals.pending:,} pending",
        ]
        if coverage.labels:
            lines.append(
                f"Coverage {coverage.overall:.1%}, lately {coverage.lately:.1%}, for a target of {self.target:.1%}"
            )
        lines += [] if size is None else [f"Mean size {size:.4g}"]
        lines += [f"Alarm {each.kind}: {each.message}" for each in self.episodes] or ["No alarm is up"]
        return "\n".join(lines + [f"Finding {each.kind}: {each.message}" for each in self.findings])

    def figure(self) -> Any:
        """A Plotly figure of the latest coverage, and of the least covered segments."""
        from plotly.subplots import make_subplots

        hits, labels = 1 - np.frombuffer(self.totals.coverage.latest(1000), np.uint8), self.totals.coverage.labels
        span = max(1, min(_MEAN, len(hits) // 4))
        means = np.convolve(hits, np.ones(span) / span, "valid") if len(hits) else hits
        segments = [each for each in self.segments.rows() if each.labels >= min(30, labels / 10)]
        worst = sorted(segments, key=lambda each: each.coverage)[:_SEGMENTS][::-1]
        titles = f"Coverage of the last {span} labels", "Least covered segments, lately"
        figure = make_subplots(1, 2, subplot_titles=titles, horizontal_spacing=0.25)
        figure.add_scatter(x=np.arange(labels - len(means), labels) + 1, y=means, line_color="#2463a6", row=1, col=1)
        names = [html.escape(f"{each.field} {each.value}", quote=False) for each in worst]
        figure.add_scatter(
            x=[each.coverage for each in worst], y=names, mode="markers", marker_color="#2463a6", row=1, col=2
        )
        figure.add_hline(self.target, line_dash="dot", row=1, col=1).add_vline(
            self.target, line_dash="dot", row=1, col=2
        )
        figure.update_layout(
            xaxis_title="labels", yaxis_tickformat=".0%", xaxis2_tickformat=".0%", yaxis2_type="category"
        )
        title = html.escape(f"{self.model}, for a target of {self.target:.1%}", quote=False)
        return figure.update_layout(title=title, showlegend=False, template="plotly_white", height=380)

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        """Plotly's script comes with it, as a notebook may have no network."""
        plots = self.figure().to_html(full_html=True, include_plotlyjs=True)
        return {"text/plain": repr(self), "text/html": f"<pre>{html.escape(repr(self))}</pre>{framed(plots, 420)}"}


def framed(page: str, height: int) -> str:
    style = f"width: 100%; height: {height}px; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def shown(plain: report.Report) -> Report:
    return Report(*astuple(plain))

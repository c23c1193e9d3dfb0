import re
from pathlib import Path

import pytest

from qhat import Monitor
from qhat.settings import loading as settings
from qhat.web import metrics
from tests.helpers import residuals, teach

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path.read_text() for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
RECIPES = [
    pytest.param(code, id=f"{page}-{i}")
    for page, text in PAGES.items()
    for i, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.S))
]


@pytest.mark.parametrize("code", RECIPES)
def test_recipe(code):
    assert "assert" in code
    exec(code, {})


def test_every_setting_is_documented():
    assert [key for key in settings.known(*settings.GROUPS) if f"`{key}`" not in PAGES["settings.md"]] == []


def test_every_metric_is_documented():
    specs = (*metrics.PER_MODEL, *metrics.PER_CLASSIFIER, *metrics.PER_SHARD)
    assert {f"qhat_{spec.name}" + "_total" * (spec.kind is metrics.COUNTER) for spec in specs} | {
        f"qhat_{name}" for name in teach(Monitor(), residuals([0])).report().readings
    } | {
        "qhat_ready",
        "qhat_shards",
    } == set(re.findall(r"`(qhat_\w+)[`{]", PAGES["metrics.md"]))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        assert (ROOT / ("" if page == "README.md" else "docs") / (target or page)).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[Path(target or page).name], re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

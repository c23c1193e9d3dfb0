"""The runbook as a page, for the links in alerts to lead to."""

import re
from functools import cache
from importlib.resources import files

from markdown_it import MarkdownIt

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>qhat runbook</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
<style>body { font: 16px/1.5 system-ui, sans-serif; max-width: 46rem; margin: 2rem auto 80vh; padding: 0 1rem }
pre { overflow-x: auto } h2:target { border-left: 4px solid #d33; padding-left: .5rem }</style>
"""


@cache
def render() -> bytes:
    text = files("qhat.web").joinpath("runbook.md").read_text("utf-8")
    text = re.sub(r"\[([^]]+)\]\((\w+\.md)[^)]*\)", r"\1 (`docs/\2`)", text)  # the other pages are not served
    html = re.sub(r"<h2>(\w+)", lambda found: f'<h2 id="{found[1].lower()}">{found[1]}', MarkdownIt().render(text))
    return (_HEAD + html).encode()

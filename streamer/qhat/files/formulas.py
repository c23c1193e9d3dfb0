"""The apostrophe that keeps a spreadsheet from taking a cell's text for a formula."""

import re

# Text that already begins with apostrophes gets one more, so that taking one off always gives it back.
_FORMULA = re.compile(r"'*(?![-+]?[\d.]+$)\s*[-+=@\t\r]")


def guarded(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

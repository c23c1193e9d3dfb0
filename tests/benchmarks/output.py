def table(headings, rows):
    """Print a Markdown table, ready for the docs."""
    print("| " + " | ".join(headings) + " |\n|" + "---|" * len(headings))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def verdict(failures):
    print("Short of target: " + "; ".join(failures) if failures else "Every target is met.")
    raise SystemExit(bool(failures))

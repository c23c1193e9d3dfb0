"""What the fault tests ask of the outcomes."""


def check_outcomes(records, labels):
    """`labels` has all that were sent for each id. One corrected before its prediction came is never judged."""
    found = {}
    for record in records:
        found.setdefault(record["id"], []).append((record["replaces"], record["label"]))
        low, high = record["interval_low"], record["interval_high"]
        assert record["covered"] == (low is None or low <= record["label"] <= high)
    assert found.keys() == labels.keys()
    for id, sent in labels.items():
        assert found[id] in ([*zip([None, *sent], sent, strict=False)], [(None, sent[-1])]), (id, sent, found[id])

"""The parts of a model in format 1, rewritten as format 2 has them. The chunks of scores did not change."""

from typing import Any

import numpy as np

from qhat_core.state.parts import Stored


def is_format_1(stored: Stored) -> bool:
    return ("watch", "") in stored.chunks


def upgrade(stored: Stored) -> None:
    head, totals, watch = stored.get("model"), stored.get("totals"), stored.get("watch")
    head["recipes"] = [[each["name"], each["settings"], each["first"]] for each in head["recipes"]]
    stored.put("model", "", head | {"predictions": totals["predictions"], "commanded": False, "undecided": False})
    stored.put("scoring", "", head)
    for kind in ("class", "group"):
        keys = [
            stratum.removeprefix(f"{kind}:")
            for part, stratum in stored.chunks
            if part == "calibrator" and stratum.startswith(f"{kind}:")
        ]
        stored.put(f"strata by {kind}", "", keys)

    for stratum in [stratum for part, stratum in stored.chunks if part == "pool"]:
        pool = stored.get("pool", stratum)
        arrays = {name: np.ravel(values).tolist() for name, values in pool.pop("arrays").items()}
        stored.put("calibrator", stratum, stored.get("calibrator", stratum) | {"pool": pool | arrays})

    reported, sizes = totals["coverage"]["labels"] - totals["default_labels"], watch["sizes"]
    shares = {key: {"shares": totals[key], "heat": [0, {}]} for key in ("classes", "groups")}
    scores, values, classes = (stored.get("shift", name) for name in ("scores", "values", "classes"))
    observers = {
        "totals": totals | shares | {"empty": totals["sizes"]["counts"][0], "reported_labels": reported},
        "sizes": sizes | {"memory": [float(sizes["in_reference"]), 0.0, 0.0, 0.0, 0.0]},
        "baseline": stored.get("reference") | {"threshold": watch["threshold"], "width": watch["width"], "first": b""},
        "coverage_drop": watch["misses"],
        "score_drift": {"former": _drift(scores, watch["blocks"]["scores"])},
        "output_drift": {"former": _drift(values, watch["blocks"]["values"]) | {"classes": _classes(classes)}},
    }
    for name, part in observers.items():
        if alarm := watch["alarms"].get(name):
            episode = name, head["last"] or 0.0, "up", 0.0, 0.0, "It was up when qhat was upgraded.", None
            alarm["episodes"] = {"": episode} if alarm["active"] else {}
        stored.put("observer", name, part | {"alarm": alarm})


def _drift(part: dict[str, Any], block: list[float]) -> dict[str, Any]:
    """The cuts, the shares above them in the reference period and lately, and the values that were not yet counted."""
    cuts, usual, recent = (np.ravel(part["arrays"].get(name, [])).tolist() for name in ("cuts", "shares", "recent"))
    return {
        "cuts": cuts,
        "usual": usual[len(cuts) :],
        "recent": recent[len(cuts) :],
        "seen": part["seen"],
        "block": block,
    }


def _classes(part: dict[str, Any]) -> list[tuple[int, float, float]]:
    cuts, usual, recent = (np.ravel(part["arrays"].get(name, [])).tolist() for name in ("cuts", "shares", "recent"))
    return list(zip(map(int, cuts), usual, recent, strict=False))

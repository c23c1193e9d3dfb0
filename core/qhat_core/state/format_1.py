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

    def shift(detector: str) -> dict[str, Any]:
        part = stored.get("shift", detector)
        arrays = {name: np.ravel(values).tolist() for name, values in part["arrays"].items()}
        return {**part, **arrays, "block": watch["blocks"][detector]}

    reported = totals["coverage"]["labels"] - totals["default_labels"]
    reference = {"threshold": watch["threshold"], "width": watch["width"], "covered": stored.get("reference")}
    observers = {
        "totals": totals | {"empty": totals["sizes"]["counts"][0], "reported_labels": reported},
        "sizes": watch["sizes"],
        "coverage_drop": watch["misses"],
        "score_drift": {"scores": shift("scores"), **reference},
        "output_drift": {"values": shift("values"), "classes": shift("classes")},
    }
    for name, part in observers.items():
        stored.put("observer", name, part | {"alarm": watch["alarms"].get(name)})

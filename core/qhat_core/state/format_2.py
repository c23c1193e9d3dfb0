"""What a model's parts lack if they were written when format 2 was new."""

from typing import Any

from qhat_core.state.parts import Stored


def add_terms(stored: Stored, settings: dict[str, Any]) -> None:
    """Its answers are taken to have been issued under the engine's `settings` as they were stored."""
    if stored.get("terms") is None:
        name, _version, _horizon = stored.get("model")["identity"]
        config = settings["own"].get(name, settings["general"])
        stored.put("terms", "", [config] * len(stored.get("scoring")["recipes"]))

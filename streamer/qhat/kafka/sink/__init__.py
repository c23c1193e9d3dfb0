"""From the engine's effects to messages."""

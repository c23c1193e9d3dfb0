"""The engine's state as small named parts, so that a commit writes only what has changed."""

"""`qhat run`: `source` reads events, `serving` drives the engine, and `sink` writes its effects."""

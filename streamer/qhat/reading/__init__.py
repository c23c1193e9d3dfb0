"""From a team's own messages to qhat's events: formats, presets, field mapping and times."""

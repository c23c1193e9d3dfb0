"""What is remembered about each id, and what each event calls for."""

"""A sample of each stored format. Never change or remove one that has been released."""

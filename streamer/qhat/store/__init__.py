"""Keeping a shard's state: on local disk while it is large, and in the blocks of the state topic."""

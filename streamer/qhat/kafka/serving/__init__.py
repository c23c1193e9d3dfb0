"""Who serves which shard, and the transaction that each commits."""

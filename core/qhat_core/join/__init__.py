"""How predictions meet their labels: what is remembered of an id, where, and for how long."""

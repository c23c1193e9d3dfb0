"""Any record to bytes and back, by the names of its fields."""

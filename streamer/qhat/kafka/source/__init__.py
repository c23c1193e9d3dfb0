"""From the records of Kafka's partitions to the engine's events."""

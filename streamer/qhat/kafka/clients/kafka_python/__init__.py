"""The client interface on kafka-python."""

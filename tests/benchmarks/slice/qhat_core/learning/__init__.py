"""The `learned` score: answers that fit the event, and a guard that keeps them from doing harm."""

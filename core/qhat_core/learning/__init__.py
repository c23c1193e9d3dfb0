"""The `learned` score: answers that fit the event, calibrated on a fair sample of labels."""

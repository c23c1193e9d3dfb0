"""From the scores of labelled answers to a threshold: one window, one curve, one feedback loop and one delay."""

"""From labelled scores to a threshold. A new method is one new module here, with a subclass of `base.Calibrator`."""

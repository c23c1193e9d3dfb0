"""Nonconformity scores. A new kind of model output is one new module here, with a subclass of `base.Score`."""

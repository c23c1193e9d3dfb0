"""What watches a model, and changes no answer. A new one is one new module here, with a subclass of `base.Observer`."""

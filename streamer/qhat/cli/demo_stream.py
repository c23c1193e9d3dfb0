"""The demo's events: a real model on real images, seen through a sensor that degrades part-way.

The data is UCI's Image Segmentation set (Vision Group, University of Massachusetts, 1990), which river ships: 2,310
patches of outdoor photographs, each described by 18 measurements and labelled by its authors with one of 7 surfaces.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from river import datasets, linear_model, optim

MODEL = "surfaces"
LENGTH = 12_000
DEGRADES = (4_000, 6_000)  # the noise grows between these predictions, and then stays
DELAY = 200  # predictions between an image and its label
CAMERAS = ("good camera", "degraded camera")
_TRAINING = 700
_NOISE = (0.25, 0.9)  # before and after, in standard deviations of each measurement


def events(seed: int = 0, prefix: str = "", cameras: bool = False) -> Iterator[dict[str, Any]]:
    """Predictions and their late labels, in order of arrival. With `cameras`, a good and a degraded one take turns."""
    rows, labels = zip(*datasets.ImageSegments(), strict=True)
    images = np.array([list(row.values()) for row in rows])
    images = (images - images.mean(axis=0)) / images.std(axis=0)
    order = np.random.default_rng(0).permutation(len(images))
    model = linear_model.SoftmaxRegression(optim.SGD(0.05))
    for i in np.tile(order[:_TRAINING], 3):
        model.learn_one(dict(enumerate(images[i].tolist())), labels[i])

    random = np.random.default_rng(seed)
    drawn = random.choice(order[_TRAINING:], LENGTH)
    noise = np.resize(_NOISE, LENGTH) if cameras else np.interp(range(LENGTH), DEGRADES, _NOISE)
    seen = images[drawn] + random.normal(size=(LENGTH, images.shape[1])) * noise[:, None]
    for step in range(LENGTH + DELAY):
        if step < LENGTH:
            probs = model.predict_proba_one(dict(enumerate(seen[step].tolist())))
            event = {"id": f"{prefix}{step}", "model": MODEL, "probs": {name: round(p, 6) for name, p in probs.items()}}
            yield event | {"group": CAMERAS[step % 2]} if cameras else event
        if step >= DELAY:
            yield {"id": f"{prefix}{step - DELAY}", "label": labels[drawn[step - DELAY]]}

"""For each score: its settings, a source of exchangeable events, and an independent reading of its answers."""

import math
from typing import NamedTuple


class Task(NamedTuple):
    settings: dict
    draw: object  # random -> (output fields, label)
    holds: object  # (region, output fields, label) -> bool
    bad_outputs: list  # (fields, a word that the refusal must have)
    bad_labels: list


def classify(random):
    probs = random.dirichlet([0.7] * 5)
    return {"probs": dict(zip("abcde", probs.tolist(), strict=True))}, "abcde"[random.choice(5, p=probs)]


def overconfident_logits(random):
    fields, label = classify(random)
    return {"logits": {name: 3 * math.log(p) + 7 for name, p in fields["probs"].items()}}, label


def tag(random):
    probs = random.random(5).tolist()
    return {"probs": dict(zip("abcde", probs, strict=True))}, [
        c for c, p in zip("abcde", probs, strict=True) if random.random() < p
    ]


def regress(*fields):
    def draw(random):
        point, sigma = random.normal(10, 5), random.uniform(0.5, 2)
        every = {"prediction": point, "sigma": sigma, "lower": point - 2 * sigma, "upper": point + 2 * sigma}
        return {field: every[field] for field in fields}, random.normal(point, sigma)

    return draw


def detect(random):
    x, y, width, height = random.uniform(20, 200, 4).tolist()
    box = [x, y, x + width, y + height]
    return {"box": box}, [corner + random.uniform(-5, 5) for corner in box]


def answer(random):
    return {"answers": [f"Answer {i}" for i in range(60)]}, f"answer  {random.integers(62)}"


def claim(random):
    confidences = random.random(4).tolist()
    return {"claims": [{"text": f"c{i}", "confidence": p} for i, p in enumerate(confidences)]}, [
        random.random() < p for p in confidences
    ]


def in_set(region, _, label):
    return label in region


def in_interval(region, _, label):
    return (
        region is not None and (region[0] is None or region[0] <= label) and (region[1] is None or label <= region[1])
    )


def in_box(region, _, label):
    return None in region or (
        region[0] <= label[0] and region[1] <= label[1] and label[2] <= region[2] and label[3] <= region[3]
    )


NOT_PROBS = [
    ({"probs": {"a": math.nan}}, "probs"),
    ({"probs": {"a": 2, "b": -1}}, "logits"),
    ({"prediction": 1}, "probs"),
]
NOT_POINTS = [({"prediction": "1", "sigma": 1}, "prediction"), ({"probs": [1]}, "prediction")]
NOT_NUMBERS = ["cat", [1], True]
TASKS = {
    "lac": Task({}, classify, in_set, NOT_PROBS, [["a"]]),
    "lac from logits": Task(
        {"temperature": 3}, overconfident_logits, in_set, [({"logits": {"a": math.inf}}, "logits")], [["a"]]
    ),
    "aps": Task({"score": "aps"}, classify, in_set, NOT_PROBS, [["a"]]),
    "raps": Task({"score": "raps", "raps_penalty": 0.1}, classify, in_set, NOT_PROBS, [["a"]]),
    "multilabel": Task(
        {"score": "multilabel"},
        tag,
        lambda region, _, label: set(label) <= set(region),
        NOT_PROBS,
        [{"a": 1}, [1, 0, 0, 1, 0]],
    ),
    "residual": Task({}, regress("prediction"), in_interval, NOT_POINTS, NOT_NUMBERS),
    "residual, upper side": Task({"side": "upper"}, regress("prediction"), in_interval, NOT_POINTS, NOT_NUMBERS),
    "scaled": Task(
        {},
        regress("prediction", "sigma"),
        in_interval,
        [*NOT_POINTS, ({"prediction": 1, "sigma": 0}, "sigma")],
        NOT_NUMBERS,
    ),
    "cqr": Task(
        {},
        regress("prediction", "lower", "upper"),
        in_interval,
        [({"lower": 1}, "upper"), ({"lower": None, "upper": 1}, "lower")],
        NOT_NUMBERS,
    ),
    "cqr, lower side": Task(
        {"score": "cqr", "side": "lower"}, regress("lower"), in_interval, [({"upper": 1}, "lower")], NOT_NUMBERS
    ),
    "box": Task(
        {},
        detect,
        in_box,
        [({"box": [1, 2, 3]}, "box"), ({"box": [50, 50, 10, 10]}, "width and height")],
        [5, [1, 2, 0, 3]],
    ),
    "answers": Task(
        {},
        answer,
        lambda region, _, label: f"Answer {label.split()[1]}" in region,
        [({"answers": "a"}, "answers"), ({"answers": [None]}, "answers"), ({"answers": ["a"] * 1001}, "limit")],
        [[True], {"a": 1}],
    ),
    "claims": Task(
        {},
        claim,
        lambda region, _, label: all(label[int(text[1])] for text in region),
        [({"claims": ["a"]}, "claims"), ({"claims": {"a": 7}}, "confidence")],
        [[True], {"c0": True}, "yes"],
    ),
}


def events(task, random, n, delay=0):
    """An event log in which each label comes `delay` predictions late."""
    drawn = [TASKS[task].draw(random) for _ in range(n)]
    for i in range(n + delay):
        if i < n:
            yield {"id": str(i), "group": "uv"[i % 2], **drawn[i][0]}
        if i >= delay:
            yield {"id": str(i - delay), "label": drawn[i - delay][1]}

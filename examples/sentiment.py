"""qhat around a real pretrained model: DistilBERT, tuned for sentiment on SST-2.

    pip install . torch transformers
    python examples/sentiment.py

The reviews are made from templates, so each label follows from how its review was built. Half-way through, typing
errors set in. The model is downloaded from Hugging Face on the first run.
"""

import logging
import random

from transformers import pipeline

from qhat import Monitor

THINGS = ["film", "plot", "acting", "soundtrack", "ending", "script"]
WORDS = {
    "POSITIVE": ["gripping", "delightful", "moving", "superb", "clever", "better than expected", "not bad"],
    "NEGATIVE": ["tedious", "clumsy", "forgettable", "dreadful", "shallow", "worse than expected", "not good"],
}
STRETCH, DELAY = 300, 20


def review(draw: random.Random, typos: float) -> tuple[str, str]:
    label = draw.choice(list(WORDS))
    text = f"the {draw.choice(THINGS)} was {draw.choice(WORDS[label])}"
    return "".join(draw.choice("etaoin") if draw.random() < typos else letter for letter in text), label


def main() -> None:
    logging.basicConfig(format="%(message)s")
    classify = pipeline("text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", top_k=None)
    monitor, draw = Monitor(), random.Random(0)
    truths: list[str] = []
    for typos in (0.03, 0.03, 0.15, 0.15):
        texts, labels = zip(*(review(draw, typos) for _ in range(STRETCH)), strict=True)
        covered = automated = 0
        for output, label in zip(classify(list(texts), batch_size=50), labels, strict=True):
            answer = monitor.predict_one(len(truths), probs={each["label"]: each["score"] for each in output})
            covered += label in answer.region
            automated += bool(answer.automated)
            truths.append(label)
            if (late := len(truths) - 1 - DELAY) >= 0:
                monitor.learn_one(late, truths[late])
        print(f"typos {typos:4.0%}: coverage {covered / STRETCH:.1%}, automated {automated / STRETCH:.1%}")


if __name__ == "__main__":
    main()

"""False alarms over ten million healthy labels, and how long each alarm takes to notice a change."""

from functools import cache

import numpy as np
from river.drift import ADWIN

from tests.benchmarks.output import table, verdict
from tests.simulation import CHANGES, Run, classifier

TRIALS = 101


def false_alarms():
    """Twenty streams of half a million, each with a reference period of its own."""
    began = []
    for seed in range(20):
        run, random, delay = Run(), np.random.default_rng(seed), (0, 100, 1000, 4000)[seed // 2 % 4]
        n = 500_000 + delay
        if seed % 2:
            run.feed("probs", *classifier(random, n), delay=delay)
        else:
            points = random.normal(size=n)
            run.feed("prediction", points, points + random.standard_t(4, n), delay=delay)
        began += [change.kind for change in run.began]
    return began


@cache
def calm(start, quiet):
    """One stream after 5,000 quiet events, and the same stream after a million."""
    run, random = start(), np.random.default_rng(0)
    quiet(run, random, 5000)
    early = run.fork()
    quiet(run, random, 64 * 15_547)  # whole blocks, so that both start at the same point of one
    return early, run


def delay(state, changed, kind):
    """The trials go on from copies of one state."""
    return np.median(
        [changed(state.fork(), np.random.default_rng([seed, 1]), 3000, until=kind) for seed in range(TRIALS)]
    )


def adwin_delay(values):
    found = []
    for seed in range(TRIALS):
        detector, (quiet, changed) = ADWIN(), values(np.random.default_rng(seed))
        for value in quiet.tolist():
            detector.update(value)
        found.append(
            next(
                (i for i, v in enumerate(changed.tolist(), 1) if detector.update(v) or detector.drift_detected), np.inf
            )
        )
    return np.median(found)


ADWIN_SEES = {
    "coverage 90% to 80%": lambda random: (random.random(5000) < 0.1, random.random(5000) < 0.2),
    "coverage 90% to 60%": lambda random: (random.random(5000) < 0.1, random.random(5000) < 0.4),
    "scores grow by an eighth": lambda random: (random.random(5000), random.random(5000) * 1.125),
    "confidence 0.8 to 0.7": lambda random: (random.beta(8, 2, 5000), random.beta(7, 3, 5000)),
}


def main():
    rows, failures = [], []
    for change, (kind, start, quiet, changed, allowed) in CHANGES.items():
        early, late = (delay(state, changed, kind) for state in calm(start, quiet))
        rows.append((change, f"`{kind}`", f"{early:.0f}", f"{late:.0f}", f"{adwin_delay(ADWIN_SEES[change]):.0f}"))
        if max(early, late) > allowed or late > 1.2 * early:
            failures.append(change)
    table(("change", "alarm", "after 5,000 quiet events", "after a million", "river's ADWIN, after 5,000"), rows)
    began = false_alarms()
    print(f"{len(began)} false alarms in ten million labels: {began}")
    verdict(failures + ["false alarms"] * (len(began) > 8))


if __name__ == "__main__":
    main()

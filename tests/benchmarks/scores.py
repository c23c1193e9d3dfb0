"""Size and worst-class coverage by score, on real streams. Usage: python -m tests.benchmarks.scores STREAMS"""

import logging
import sys

from qhat import Monitor
from tests.benchmarks import streams
from tests.benchmarks.output import table

DELAY = 100
SETS = {"`lac`": {}, "`aps`": {"score": "aps"}, "`raps`": {"score": "raps"}, "`lac` by class": {"by": "class"}}
INTERVALS = {"`residual`": {"score": "residual"}, "`cqr`": {"score": "cqr"}}


def cell(stream, settings):
    monitor = Monitor(**settings)
    for i, event in enumerate(stream.events):
        monitor.predict_one(**event)
        if i >= DELAY:
            monitor.learn_one(stream.events[i - DELAY]["id"], stream.events[i - DELAY]["label"])
    totals = monitor.report().totals
    worst = (
        [f"{min(1 - share.misses / share.labels for share in totals.classes.values()):.0%}"] if totals.classes else []
    )
    return ", ".join([f"{totals.coverage.overall:.1%}", f"{totals.sizes.mean:.{2 if worst else 0}f}", *worst])


if __name__ == "__main__":
    logging.disable()  # the alarms
    every = streams.load(sys.argv[1])
    for columns in (SETS, INTERVALS):
        chosen = [stream for stream in every if (stream.probs is None) == (columns is INTERVALS)]
        table(("stream", *columns), ((each.name, *(cell(each, one) for one in columns.values())) for each in chosen))

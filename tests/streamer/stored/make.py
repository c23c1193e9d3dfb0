"""Write the sample of the present format: stored records, and what an engine that opens them must then do."""

import base64
import json

from qhat_core.state.parts import VERSION
from tests.streamer.test_store import SAMPLES, Stored, traffic


def main():
    path = SAMPLES / f"format-{VERSION}.json"
    if path.exists():
        raise SystemExit(f"{path.name} exists. A change to the format needs a new version.")
    stored, events = Stored(), traffic(600)
    for low in range(0, 900, 300):
        stored.feed(events[low : low + 300])
        stored.commit()
    # Only labels and repeats follow: their results are fixed by what was stored, whatever a later release would answer.
    seen = {event["id"] for event in events[:900] if "label" not in event}
    later = [event for event in events[900:] if event["id"] in seen]
    records = [base64.b64encode(value).decode() for value in stored.topic.values()]
    answers = stored.feed(later)
    models = {
        name: [
            now.totals.predictions,
            now.totals.coverage.labels,
            now.totals.coverage.misses,
            now.totals.pending,
            now.window,
        ]
        for name, now in stored.reports().items()
    }
    path.write_text(
        json.dumps({"settings": {}, "records": records, "events": later, "answers": answers, "models": models})
    )


if __name__ == "__main__":
    main()

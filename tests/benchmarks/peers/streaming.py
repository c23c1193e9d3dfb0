"""Print a peer's input messages per CPU-second, exactly-once. Usage: quix|pass-through BOOTSTRAP TOPIC COUNT"""

import sys
import tempfile
import time
import uuid

peer, bootstrap, topic, count = *sys.argv[1:4], int(sys.argv[4])
name, marks = uuid.uuid4().hex, []


def mark(done):
    """The first tenth is a warm-up, as it is for qhat."""
    if (not marks and done >= count // 10) or (len(marks) == 1 and done >= count):
        marks.append((done, time.process_time()))
    return len(marks) == 2


def pass_through():
    from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

    common = {"bootstrap_servers": bootstrap, "metrics_enabled": False}
    reading = {"isolation_level": "read_committed", "auto_offset_reset": "earliest", "max_poll_records": 10_000}
    consumer = KafkaConsumer(topic, **common, **reading)
    producer = KafkaProducer(
        transactional_id=name, compression_type="lz4", batch_size=1 << 18, linger_ms=1000, **common
    )
    producer.init_transactions()
    done = 0
    while not mark(done):
        if polled := consumer.poll(100):
            producer.begin_transaction()
            for record in (record for records in polled.values() for record in records):
                producer.send(name, record.value, record.key)
                done += 1
            producer.flush()
            producer.send_offsets_to_transaction(
                {at: OffsetAndMetadata(each[-1].offset + 1) for at, each in polled.items()}, name
            )
            producer.commit_transaction()


def quix():
    from quixstreams import Application

    def step(value, state):
        nonlocal done
        state.set("last", value)
        if mark(done := done + 1):
            app.stop()
        return value

    done = 0
    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            bootstrap,
            consumer_group=name,
            auto_offset_reset="earliest",
            processing_guarantee="exactly-once",
            state_dir=folder,
            loglevel="ERROR",
        )
        app.dataframe(app.topic(topic)).apply(step, stateful=True).to_topic(app.topic(name))
        app.run()


{"quix": quix, "pass-through": pass_through}[peer]()
print((marks[1][0] - marks[0][0]) / (marks[1][1] - marks[0][1]))

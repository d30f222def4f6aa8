"""With this folder on PYTHONPATH, a process publishes every broker message twice."""

import os
from pathlib import Path

from kombu.transport.virtual import Channel

publish = Channel.basic_publish


def publish_twice(self, message, exchange, routing_key, **options):
    for _ in range(2):
        publish(self, dict(message), exchange, routing_key, **options)
    with Path(os.environ["DOUBLED_MESSAGES"]).open("a") as record:
        record.write(f"{routing_key}\n")


Channel.basic_publish = publish_twice

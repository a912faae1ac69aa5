"""The service's peak memory with many distinct hosts, and then with a backfill of late records."""

import time
from pathlib import Path

from confluent_kafka import Producer
from cyclopts import run

from bench import models, services
from bench.footprint import counter
from bench.timing import print_table
from spamicity.records.packed import PackedEncoder
from spamicity.registry import Registry
from tests.kafka import clients
from tests.stream.service import wait_for

_DISTINCT_ROWS = 16  # Few, so that the broker can hold the records compressed.
_HOUR_MS = 3_600_000


def main(hosts: int = 10_000_000, late: int = 500_000, features: int = 96) -> None:
    registry, table = models.trained("default", features), models.table(features)
    encoder = PackedEncoder(table.names)
    Registry(registry).save_layout(encoder.layout)
    bodies = [encoder.encode("a.example", row)[1:] for row in table.features[:_DISTINCT_ROWS]]
    source, rows = clients.unique("many"), []
    with (
        services.broker() as bootstrap,
        services.topics(bootstrap, source),
        services.group(bootstrap) as group,
        services.service("spamicity", registry, bootstrap, source, group) as running,
    ):

        def wait_until(name: str, count: int, stage: str) -> None:
            wait_for(lambda: time.sleep(1) or counter(running, name) >= count, 1800, stage)
            rows.append((stage, f"{_peak_megabytes(running):.0f}", f"{running.cpu_seconds():.0f}"))

        _produce(bootstrap, source, bodies, range(hosts), age_ms=0)
        wait_until("spamicity_verdicts_total", hosts, f"{hosts:,} hosts scored")
        again = range(0, hosts, hosts // late)
        _produce(bootstrap, source, bodies, again, age_ms=_HOUR_MS)
        wait_until("spamicity_restored_verdicts_total", len(again), f"{len(again):,} restored")
    print_table(("stage", "peak MB", "CPU s so far"), rows)


def _produce(bootstrap: str, topic: str, bodies: list, numbers: range, age_ms: int) -> None:
    settings = {"compression.type": "lz4", "linger.ms": 50, "partitioner": "murmur2_random"}
    producer = Producer({"bootstrap.servers": bootstrap, **settings})
    for start in range(0, len(numbers), 50_000):
        timestamp = int(time.time() * 1000) - age_ms
        for number in numbers[start : start + 50_000]:
            value, headers = bodies[number % len(bodies)]
            key = b"n%d.some-company.co.uk" % number
            producer.produce(topic, value, key, headers=headers, timestamp=timestamp)
        producer.flush()


def _peak_megabytes(running: services.Running) -> float:
    with Path(f"/proc/{running.process.pid}/status").open() as status:
        [kibibytes] = (line.split()[1] for line in status if line.startswith("VmHWM"))
    return int(kibibytes) * 1024 / 1e6


if __name__ == "__main__":
    run(main)

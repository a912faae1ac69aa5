"""From a producer's call to a consumer's hands: under load, alone, and in a model swap."""

import shutil
import tempfile
import threading
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from cyclopts import run

from bench import models, services
from bench.timing import print_table, spread
from spamicity.registry import Registry
from tests.kafka import clients

_SERVICES = {
    "Spamicity": "spamicity",
    "peer, no linger": "confluent-0",
    "peer, 2 ms linger": "confluent-2",
}
_LOADS = {"10,000 records/s": (10_000, 30_000), "a lone record": (50, 200)}
_SWAP = "10,000 records/s, with a swap"


def main(recipe: str = "default", features: int = 96, rounds: int = 3) -> None:
    records = list(services.json_records(models.table(features), 30_000))
    runs = {}
    with services.broker() as bootstrap:
        # The first turn only warms the broker.
        for turn, name in enumerate(["Spamicity", *list(_SERVICES) * rounds]):
            with tempfile.TemporaryDirectory() as folder:
                shutil.copytree(models.trained(recipe, features), folder, dirs_exist_ok=True)
                for load, delays in _measure(bootstrap, _SERVICES[name], Path(folder), records):
                    if turn:
                        runs.setdefault((load, name), []).append(delays * 1000)
    rows = [
        (
            *key,
            *(
                spread(np.percentile(delays, rank) for delays in runs[key])
                for rank in (50, 99, 100)
            ),
        )
        for key in sorted(runs)
    ]
    print_table(("load", "service", "median ms", "p99 ms", "worst ms"), rows)


def _measure(bootstrap: str, kind: str, folder: Path, records: list):
    common = {"bootstrap.servers": bootstrap, "socket.nagle.disable": True}
    source = clients.unique("live")
    with (
        services.topics(bootstrap, source),
        services.group(bootstrap) as group,
        services.service(kind, folder, bootstrap, source, group) as running,
        closing(Consumer(common | {"group.id": "meter", "enable.auto.commit": False})) as reader,
    ):
        writer = Producer(common | {"linger.ms": 1})
        partitions = range(services.PARTITIONS)
        reader.assign([TopicPartition(running.verdicts, n, OFFSET_BEGINNING) for n in partitions])
        _delays(writer, source, reader, records[:20_000], 10_000)
        for load, (rate, count) in _LOADS.items():
            yield load, _delays(writer, source, reader, records[:count], rate)[0]
        if kind == "spamicity":
            registry = Registry(folder)
            model = registry.load()
            twin = replace(model, manifest=model.manifest.model_copy(update={"seed": 1}))
            threading.Timer(
                0.2, registry.promote, [registry.publish(twin).manifest.version]
            ).start()
            delays, versions = _delays(writer, source, reader, records, 10_000)
            assert len(versions) == 2, "the swap did not happen within the run"
            yield _SWAP, delays


def _delays(writer, source, reader, records, rate) -> tuple[np.ndarray, set[str]]:
    """Seconds for each record. Sending keeps to its schedule whatever comes back."""
    sent_at, arrivals = [], []
    start = time.perf_counter()
    while len(arrivals) < len(records):
        due = int((time.perf_counter() - start) * rate)
        for key, value in records[len(sent_at) : due]:
            sent_at.append(time.perf_counter())
            writer.produce(source, value, key)
        writer.poll(0)
        if first := reader.poll(0.001):
            messages, now = [first, *reader.consume(4096, 0)], time.perf_counter()
            arrivals += [(now, message.value()) for message in messages]
    verdicts = [(at, orjson.loads(value)) for at, value in arrivals]
    delays = [at - sent_at[int(verdict["id"])] for at, verdict in verdicts]
    return np.array(delays), {verdict["model"] for _, verdict in verdicts}


if __name__ == "__main__":
    run(main)

"""Start a service on fresh topics, and make the records that it is fed."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from spamicity.records.json_record import encode_record
from spamicity.records.packed import PackedEncoder
from tests.kafka import clients
from tests.kafka.brokers import FULL_SPEED, free_ports, running_broker
from trainer.data.labelled import LabelledHosts

PARTITIONS = 6


@dataclass(frozen=True)
class Running:
    process: psutil.Process
    verdicts: str
    dead: str
    port: int

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])


@contextmanager
def broker() -> Iterator[str]:
    if bootstrap := os.environ.get("SPAMICITY_TEST_BOOTSTRAP"):
        yield bootstrap
    else:
        with running_broker(java_options=FULL_SPEED) as running:
            yield running.bootstrap


@contextmanager
def topics(bootstrap: str, *names: str) -> Iterator[None]:
    for name in names:
        clients.create_topic(bootstrap, name, PARTITIONS, {"file.delete.delay.ms": "0"})
    try:
        yield
    finally:
        admin = clients.admin(bootstrap)
        for answer in admin.delete_topics(list(names)).values():
            answer.result()


@contextmanager
def group(bootstrap: str) -> Iterator[str]:
    """A consumer group's name, which its verdict and dead-letter topics begin with."""
    name = clients.unique("bench")
    with topics(bootstrap, f"{name}.verdicts", f"{name}.dead"):
        yield name


@contextmanager
def service(
    kind: str, registry: Path, bootstrap: str, source: str, name: str, *options: str
) -> Iterator[Running]:
    """`kind` is "spamicity", or a peer in `peer_services`."""
    verdicts, dead, [port] = f"{name}.verdicts", f"{name}.dead", free_ports(1)
    if kind == "spamicity":
        command = ["spamicity_cli", "serve", "--registry", registry, "--bootstrap", bootstrap]
        command += ["--input-topic", source, "--output-topic", verdicts, "--group", name]
        command += ["--dead-letter-topic", dead, "--port", port, "--log-level", "error", *options]
    else:
        command = ["bench.peer_services", kind, registry, bootstrap, source, name]
    with subprocess.Popen([sys.executable, "-m", *map(str, command)]) as process:
        try:
            yield Running(psutil.Process(process.pid), verdicts, dead, port)
        finally:
            process.kill()


def host_of(table: LabelledHosts, number: int) -> str:
    """Distinct for each record, and as long as a real one."""
    name = table.hosts[number % len(table.hosts)] if table.hosts else "www.some-company.co.uk"
    return f"n{number}.{name}"


def json_records(table: LabelledHosts, count: int, bad_one_in: int = 0):
    """The table's rows, over and over. Bad ones are cut short, or have a word for a number."""
    bodies = [encode_record("", table.names, row).partition(b",")[2] for row in table.features]
    for number in range(count):
        host, body = host_of(table, number).encode(), bodies[number % len(bodies)]
        if bad_one_in and number % bad_one_in == 0:
            body = body[:-40] if number // bad_one_in % 2 else body.replace(b'":0.0,', b'":"many",')
        yield host, b'{"host":"%s","id":"%d",%s' % (host, number, body)


def packed_records(encoder: PackedEncoder, table: LabelledHosts, count: int):
    for number in range(count):
        row = table.features[number % len(table.features)]
        yield encoder.encode(host_of(table, number), row, number)

"""Time and peak memory of the commands that read the verdict topic.

python -m bench.blocklist [HOSTS [ROUNDS]]

The verdicts and their records are synthetic. Every host is spam, which is the worst case for
`blocklist`, and one in a hundred is so by the model that is retracted. `why` is asked about the
oldest verdict, which is its worst case, without and with the store of a `lookup`.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.services import broker, topics
from bench.timing import print_table, spread
from spamicity import Registry
from spamicity_cli.kafka_options import run_with_kafka
from stream.kafka.connection import KafkaSettings
from stream.send import send_records
from tests.kafka import clients
from tests.kafka.verdict_topic import NOW
from tests.models import voting_model

BAD = "20270103-031500-5be01a66"
_VERDICT = b'{"host":"%s","id":"%d","label":"spam","spamicity":0.84,"model":"%s","observed_at":%d}'
_RECORD = b'{"host":"%s","features":{"a":1,"b":1,"c":1,"d":%d}}'
_FIRST_READ = """
import sys
from stream.verdicts.lookup import Lookup
with Lookup(sys.argv[1], topic=sys.argv[2], store=sys.argv[3]): pass
"""


def host_named(number: int) -> bytes:
    return b"www.company-%08x.co.uk" % (number * 2_654_435_761 % 2**32)


def fill_topics(bootstrap: str, source: str, verdicts: str, count: int, good: str) -> None:
    def record(number: int) -> tuple[bytes, bytes, list]:
        return host_named(number), _RECORD % (host_named(number), number % 100 != 1), []

    def verdict(number: int) -> tuple[bytes, bytes, list]:
        host, model = host_named(number), BAD if number % 100 == 1 else good
        return host, _VERDICT % (host, number, model.encode(), NOW), []

    kafka = KafkaSettings(bootstrap=bootstrap)
    clients.produce(bootstrap, source, [(*record(0), NOW)])
    run_with_kafka(send_records(kafka, source, map(record, range(1, count))))
    run_with_kafka(send_records(kafka, verdicts, map(verdict, range(count))))


def measured(arguments: list[str], output: Path) -> tuple[float, float, float]:
    """Run Python, and return wall seconds, CPU seconds and peak MB, which is never below ours."""
    start = time.perf_counter()
    with output.open("wb") as stdout:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=stdout)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def cells(runs: list[tuple[float, float, float]]) -> list[str]:
    wall, cpu, megabytes = zip(*runs, strict=True)
    return [spread(wall, ".1f"), spread(cpu, ".1f"), f"{max(megabytes):,.0f}"]


def rows(bootstrap: str, count: int, rounds: int, folder: Path) -> Iterator[list[str]]:
    source, verdicts = clients.unique("bench"), clients.unique("bench")
    good = Registry(folder / "models").publish(voting_model(), promote=True).manifest.version
    where = ["--bootstrap", bootstrap, "--input-topic", source, "--output-topic", verdicts]
    models, store = ["--registry", folder / "models"], folder / "store"
    why = ["why", host_named(0).decode(), *models, "--store", store]

    def row(name: str, command: list, expected: str, times: int, rounds: int) -> list[str]:
        arguments = ["-m", "spamicity_cli", *command, *where]
        runs = [measured(arguments, folder / "stdout") for _ in range(rounds)]
        assert (folder / "stdout").read_text().count(expected) == times
        return [name, f"{count:,}", *cells(runs)]

    with topics(bootstrap, source, verdicts):
        fill_topics(bootstrap, source, verdicts, count, good)
        yield row("blocklist", ["blocklist"], "\n", count, rounds)
        yield row("why", why, "towards spam", 4, rounds)
        first_read = measured(["-c", _FIRST_READ, bootstrap, verdicts, store], folder / "stdout")
        yield ["Lookup's first read, once", f"{count:,}", *cells([first_read])]
        yield row("why, with a store", why, "towards spam", 4, rounds)
        retracted = len(range(1, count, 100))
        yield row("retract, once", ["retract", BAD, *models], "www.", retracted, rounds=1)


def main(hosts: int = 1_000_000, rounds: int = 3) -> None:
    with broker() as bootstrap, tempfile.TemporaryDirectory() as folder:
        table = list(rows(bootstrap, hosts, rounds, Path(folder)))
    print_table(["command", "hosts", "wall s", "CPU s", "peak MB"], table)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

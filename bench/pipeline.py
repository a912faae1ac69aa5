"""Records a second from Kafka to Kafka, one process each, working through the same backlog."""

import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import orjson
from confluent_kafka import Consumer, TopicPartition
from cyclopts import run

from bench import crawl, models, services
from bench.timing import print_table, spread
from spamicity.records.packed import PackedEncoder
from spamicity.registry import Registry
from tests.kafka import clients

_FEATURES_WITH_BAD_RECORDS = 96
_VALUES_IN_A_CRAWL_RECORD = 400
_WARM_UP_SHARE = 0.1
_PEER = "confluent-kafka + orjson + ONNX Runtime"


class Result(NamedTuple):
    rate: float
    cpu_microseconds: float
    peak_megabytes: float


def main(
    cases: tuple[str, ...] = ("default-96", "crawl", "paper-96", "default-274"),
    rounds: int = 3,
    values: int = 30_000_000,
    extras: bool = False,
) -> None:
    """A case is RECIPE-FEATURES, with about `values` numbers in its backlog, or else `crawl`.

    The extras are `serve` with 10,000 overrides, and Quix Streams, which takes minutes.
    """
    with services.broker() as bootstrap:
        for case in cases:
            with ExitStack() as stack:
                backlog = partial(_backlog, stack, bootstrap)
                if case == "crawl":
                    count = values // _VALUES_IN_A_CRAWL_RECORD
                    registry, contenders = crawl.trained(), _crawl_contenders(backlog, count)
                else:
                    recipe, features = case.split("-")
                    count = values // int(features)
                    registry = models.trained(recipe, int(features))
                    table = models.table(int(features))
                    contenders = _contenders(stack, backlog, registry, table, count, extras)
                print(f"{case}, {count:,} records:\n")
                results = _race(bootstrap, registry, contenders, count, rounds)
            header = "service", "records/s", "CPU µs a record", "peak MB", "against the first peer"
            print_table(header, (_row(name, results) for name in results))


def _backlog(stack: ExitStack, bootstrap: str, records) -> str:
    name = clients.unique("backlog")
    stack.enter_context(services.topics(bootstrap, name))
    clients.produce(bootstrap, name, records, {"linger.ms": 50})
    return name


def _crawl_contenders(backlog, count: int) -> dict[str, tuple]:
    records = backlog(crawl.json_records(count))
    return {_PEER: ("confluent", records), "Spamicity": ("spamicity", records)}


def _contenders(stack, backlog, registry, table, count, extras) -> dict[str, tuple]:
    """Give each contender's kind of service, its input topic and its options."""
    encoder = PackedEncoder(table.names)
    Registry(registry).save_layout(encoder.layout)
    clean = backlog(services.json_records(table, count))
    packed = backlog(services.packed_records(encoder, table, count))
    contenders = {
        _PEER: ("confluent", clean),
        "Spamicity": ("spamicity", clean),
        "Spamicity, packed": ("spamicity", packed),
    }
    if len(table.names) == _FEATURES_WITH_BAD_RECORDS:
        dirty = backlog(services.json_records(table, count, bad_one_in=100))
        contenders["first peer, 1% bad"] = "confluent", dirty
        contenders["Spamicity, 1% bad"] = "spamicity", dirty
    if extras:
        rules = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "overrides.txt"
        rules.write_text("".join(f"*.site-{number}.co.uk allow\n" for number in range(10_000)))
        contenders |= {
            "Spamicity, 10,000 overrides": ("spamicity", clean, "--overrides", rules),
            "Quix Streams + ONNX Runtime": ("quix", clean),
        }
    return contenders


def _race(bootstrap, registry, contenders, count, rounds) -> dict[str, list[Result]]:
    results = {name: [] for name in contenders}
    outputs = {}
    for number in range(rounds):
        for name in results:
            kind, source, *options = contenders[name]
            with (
                services.group(bootstrap) as group,
                services.service(kind, registry, bootstrap, source, group, *options) as running,
            ):
                results[name].append(_drain(bootstrap, running, count))
                if number == 0:
                    verdicts = _verdicts(bootstrap, running)
                    _check_equal(outputs.setdefault("bad" in name, verdicts), verdicts)
    return results


def _drain(bootstrap: str, running: services.Running, count: int) -> Result:
    """Timed by the broker's end offsets, from after the warm-up to the last outcome."""
    with closing(Consumer({"bootstrap.servers": bootstrap, "group.id": "meter"})) as meter:
        topics = running.verdicts, running.dead
        ends = [TopicPartition(t, n, -1) for t in topics for n in range(services.PARTITIONS)]
        samples, peak = [], 0
        while not samples or samples[-1][0] < count:
            time.sleep(0.02)
            done = sum(end.offset for end in meter.offsets_for_times(ends, timeout=60))
            peak = max(peak, running.process.memory_info().rss)
            assert running.process.status() != "zombie", "the service has died"
            if done >= count * _WARM_UP_SHARE:
                samples.append((done, time.perf_counter(), running.cpu_seconds()))
    records, seconds, cpu = (
        last - first for first, last in zip(samples[0], samples[-1], strict=True)
    )
    return Result(records / seconds, cpu / records * 1e6, peak / 1e6)


def _verdicts(bootstrap: str, running: services.Running) -> dict:
    records = clients.read_topic(bootstrap, running.verdicts)
    verdicts = ((record, orjson.loads(record.value)) for record in records)
    return {v["id"]: (r.key, r.partition, v["label"], v["spamicity"]) for r, v in verdicts}


def _check_equal(expected: dict, verdicts: dict) -> None:
    """ONNX Runtime adds in float32, so its scores differ in the last places.

    The peers also score the few records that `serve` finds out of range.
    """
    assert len(expected.keys() - verdicts.keys()) < len(expected) / 1000
    for id, (*placed_and_labelled, score) in verdicts.items():
        assert tuple(placed_and_labelled) == expected[id][:-1], id
        assert abs(score - expected[id][-1]) < 1e-4, id


def _row(name: str, results: dict[str, list[Result]]):
    rates, cpu, memory = zip(*results[name], strict=True)
    peer = results.get("first peer, 1% bad", results[_PEER]) if "bad" in name else results[_PEER]
    ratio = statistics.median(rates) / statistics.median(result.rate for result in peer)
    return name, spread(rates, ",.0f"), spread(cpu, ".1f"), f"{max(memory):.0f}", f"{ratio:.2f}x"


if __name__ == "__main__":
    run(main)

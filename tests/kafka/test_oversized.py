"""Batches that expand hugely cost bounded memory, are accounted for, and hold nothing up."""

import gzip
import threading
from contextlib import contextmanager

import cramjam
import psutil
import pytest
from aiokafka import codec

from stream.kafka.positions import Jump
from stream.kafka.wire.compression import MAX_EXPANDED_BYTES, decompress
from stream.kafka.wire.records import MAX_BATCH_ITEMS
from tests.kafka.batches import HEADER_BYTES, batch_of, sealed
from tests.kafka.clients import Record
from tests.kafka.leader import Leader, sound

ENCODERS = {
    "gzip": (1, lambda data: gzip.compress(data, 1)),
    "snappy": (2, cramjam.snappy.compress_raw),
    "xerial snappy": (2, codec.snappy_encode),
    "lz4": (3, lambda data: codec.lz4_encode(data, 1)),
    "zstd": (4, codec.zstd_encode),
}


@contextmanager
def memory_growth():
    """Give a list that ends up with samples of how far this process has grown."""
    process, samples, done = psutil.Process(), [0], threading.Event()
    before = process.memory_info().rss

    def sample():
        while not done.wait(0.001):
            samples.append(process.memory_info().rss - before)

    threading.Thread(target=sample).start()
    try:
        yield samples
    finally:
        done.set()


@pytest.mark.parametrize("name", ENCODERS)
def test_a_batch_past_the_limit_is_passed_over_in_bounded_memory(name):
    number, encode = ENCODERS[name]
    header = batch_of([Record(b"k", b"v")] * 2, 1, flags=number)[:HEADER_BYTES]
    huge = sealed(header + bytes(encode(bytes(4 * MAX_EXPANDED_BYTES))))
    leader = Leader([[*sound(1), huge, b"", sound(4)[3]]])
    with memory_growth() as samples:
        assert leader.read(2) == [(0, 0), (0, 3)]
    assert (leader.jumps, leader.faults) == ([Jump("oversized", 0, 1, 3)], [])
    assert max(samples) < 3 * MAX_EXPANDED_BYTES


@pytest.mark.parametrize("name", ENCODERS)
def test_the_limit_is_exact(name):
    number, encode = ENCODERS[name]
    assert decompress(number, bytes(encode(bytes(MAX_EXPANDED_BYTES)))) == bytes(MAX_EXPANDED_BYTES)
    assert decompress(number, bytes(encode(bytes(MAX_EXPANDED_BYTES + 1)))) is None


@pytest.mark.parametrize(
    "records",
    [
        lambda: [Record(None, None)] * (MAX_BATCH_ITEMS + 1),
        lambda: [Record(None, None, [("", None)] * (MAX_BATCH_ITEMS + 1))],
    ],
    ids=["records", "headers"],
)
def test_a_batch_of_too_many_tiny_items_is_passed_over(records):
    count = len(records())
    crowded, next_one = batch_of(records(), codec=4), batch_of([Record(b"k", b"v")], count)
    leader = Leader([[crowded, *[b""] * (count - 1), next_one]])
    assert leader.read(1) == [(0, count)]
    assert leader.jumps == [Jump("oversized", 0, 0, count)]

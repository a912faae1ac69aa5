"""Our reading of Kafka's record format, against aiokafka's."""

from contextlib import suppress

from aiokafka.record.memory_records import MemoryRecords
from hypothesis import given, settings
from hypothesis import strategies as st

from stream.kafka.wire.record_batches import committed_batches
from stream.kafka.wire.records import Corrupt, TooManyItems
from tests.kafka.batches import (
    APPEND_TIME,
    CONTROL,
    HEADER_BYTES,
    TRANSACTIONAL,
    batch_of,
    messages_of,
    sealed,
    unpacked,
)
from tests.kafka.clients import Record

parts = st.none() | st.binary(max_size=12) | st.integers(60, 20_000).map(bytes)
headers = st.lists(st.tuples(st.sampled_from(["id", "idx", "", "é"]), parts), max_size=3)
records = st.lists(st.builds(Record, parts, parts, headers, st.integers(1, 2**45)), min_size=1)
ONE = [Record(b"k", b"v", [("name", b"x")])]


def by_aiokafka(data):
    batches = MemoryRecords(data)
    while batches.has_next():
        yield from batches.next_batch()


def fields(record):
    return record.offset, record.timestamp, record.key, record.value, list(record.headers)


@given(
    st.lists(st.tuples(records, st.integers(0, 4), st.sampled_from([0, APPEND_TIME])), max_size=3),
    st.integers(0, 102),
    st.integers(0, 80),
)
def test_any_batches_cut_anywhere_read_as_aiokafka_reads_them(batches, first_wanted, cut):
    data = b"".join(batch_of(rs, 100 * n, *form) for n, (rs, *form) in enumerate(batches))
    data = data[: max(len(data) - cut, 0)]
    expected = [fields(record) for record in by_aiokafka(data) if record.offset >= first_wanted]
    assert list(map(fields, unpacked(data, first_wanted))) == expected


@given(records)
def test_a_header_is_the_last_of_its_name_and_its_text_keeps_every_byte(records):
    messages = messages_of(records)
    texts = messages.texts(messages.header("id"))
    encoded = [None if text is None else text.encode(errors="surrogateescape") for text in texts]
    assert encoded == [dict(record.headers).get("id") for record in records]


def test_only_the_aborted_transactions_of_a_producer_are_passed_over():
    marker = TRANSACTIONAL | CONTROL
    log = [(TRANSACTIONAL, 1), (TRANSACTIONAL, 2), (marker, 1), (0, -1), (TRANSACTIONAL, 1)]
    log += [(TRANSACTIONAL, 2), (marker, 2), (marker, 1), (TRANSACTIONAL, 1), (marker, 1)]
    data = b"".join(batch_of(ONE, at, 0, *batch) for at, batch in enumerate(log))
    aborted = [(1, 4), (2, 1)]
    assert [record.offset for record in unpacked(data, 0, aborted)] == [0, 3, 8]
    assert [b.next_offset for b in committed_batches(data, 0, 0, aborted)] == [*range(1, 11)]


def test_a_header_name_that_is_not_utf8_harms_nothing():
    [record] = unpacked(sealed(batch_of(ONE).replace(b"name", b"na\xffe")))
    assert (record.value, record.headers) == (b"v", [("na\ufffde", b"x")])


@settings(max_examples=500)
@given(st.integers(HEADER_BYTES - 4, HEADER_BYTES + 30), st.binary(min_size=1, max_size=12))
def test_no_bytes_make_a_span_outside_the_data(at, junk):
    batch = batch_of(ONE * 2)
    with suppress(Corrupt, TooManyItems):
        messages = unpacked(sealed(batch[:at] + junk + batch[at + len(junk) :])).messages
        for spans in (messages.keys, messages.values, messages.headers):
            assert ((spans >= -1) & (spans < len(messages.data))).all()
            assert (spans[..., 0] <= spans[..., 1]).all()

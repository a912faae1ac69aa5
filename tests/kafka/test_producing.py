"""The batches that the kernel writes must be, byte for byte, those that aiokafka would write."""

import msgspec
import numpy as np
from aiokafka.producer.message_accumulator import BatchBuilder
from hypothesis import given
from hypothesis import strategies as st

from spamicity.records.messages import Messages
from spamicity.verdicts import Reason, Verdict
from stream.kafka.wire.producing import written_batches
from stream.verdicts.format import verdict_messages

TIME = 1_800_000_000_000
# Lengths on both sides of those at which a length takes another byte.
fields = st.binary(max_size=70) | st.integers(8180, 8200).map(bytes)


def messages_of(pairs):
    joined = Messages.of_values([part for pair in pairs for part in pair])
    return joined[1::2].with_keys(joined.values[::2])


def by_aiokafka(pairs):
    batch = BatchBuilder(1 << 30, 0)
    for key, value in pairs:
        batch.append(timestamp=TIME, key=key, value=value)
    return batch


@given(st.lists(st.tuples(fields, fields), max_size=8), st.integers(1, 20), st.integers(0, 99_999))
def test_batches_equal_those_of_aiokafka_and_keep_to_the_limit(pairs, repeats, limit):
    rows = np.tile(np.arange(len(pairs))[::-1], repeats)
    left = [pairs[row] for row in rows]
    for batch in written_batches(messages_of(pairs), rows, TIME, limit):
        count = batch.record_count()
        expected, left = by_aiokafka(left[:count]), left[count:]
        for each in (batch, expected):
            each._set_producer_state(2**40, 3, 77)
        assert batch._build() == bytes(expected._build())
        assert batch.size() == expected.size()
        assert count == 1 or 0 < batch.size() <= limit
    assert not left


@given(st.lists(st.tuples(st.sampled_from(["a.example", "[::1]:81", "b"]), st.text())))
def test_verdicts_in_one_buffer_equal_those_encoded_one_by_one(hosts_and_texts):
    verdicts = [
        Verdict(
            host=host, id=text, label="spam", spamicity=1.0, model="1", reasons=[Reason(text, 1, 1)]
        )
        for host, text in hosts_and_texts
    ]
    messages = verdict_messages(verdicts)
    assert list(map(messages.part, messages.keys)) == [each.host.encode() for each in verdicts]
    assert list(map(messages.part, messages.values)) == list(map(msgspec.json.encode, verdicts))

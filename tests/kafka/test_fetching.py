"""The fetcher against a leader that misbehaves in ways that a real one cannot be made to."""

import pytest
from aiokafka.errors import TopicAuthorizationFailedError

from spamicity.errors import SpamicityError
from stream.kafka.positions import Jump, Position
from tests.kafka.batches import sealed
from tests.kafka.leader import Leader, sound


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda batch: batch.replace(b"value", b"valve"), "has a wrong checksum"),
        (lambda batch: batch[:16] + b"\1" + batch[17:], "predates Kafka 0.11"),
        (lambda batch: sealed(batch[:-1]), "is malformed"),
        (lambda batch: sealed(batch + b"\0"), "is malformed"),
        *(
            (lambda batch, n=n: sealed(batch[:22] + bytes([n]) + batch[23:]), "cannot be decompr")
            for n in range(1, 6)
        ),
    ],
)
def test_a_corrupt_batch_holds_up_only_what_follows_it_in_its_partition(spoil, cause):
    leader = Leader([sound(4), sound(3)])
    leader.logs[0][2] = spoil(leader.logs[0][2])
    assert leader.read(5) == [(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)]
    [fault] = set(map(str, leader.faults))
    assert f"offset 2 of partition 0 {cause}" in fault


@pytest.mark.parametrize("code", [3, 6, 9, 74, None], ids=str)
def test_a_fault_that_may_pass_is_tried_again_after_a_pause(code):
    assert Leader([sound(1)], [code]).read(1) == [(0, 0)]
    stubborn = Leader([sound(1)], [code] * 1000)
    assert stubborn.read(0) == []
    assert stubborn.requests <= 3


def test_a_quota_that_lets_nothing_through_is_named(monkeypatch):
    monkeypatch.setattr("stream.kafka.wire.fetching._MAX_SECONDS_STARVED", 0.05)
    with pytest.raises(SpamicityError, match="consumer_byte_rate"):
        Leader([sound(1)], [None] * 1000).read(1)


def test_a_refusal_is_raised():
    with pytest.raises(TopicAuthorizationFailedError, match="partition 0"):
        Leader([sound(1)], [29]).read(1)


@pytest.mark.parametrize(
    ("epochs", "epoch_ends", "cause", "first"),
    [
        ([1, 1, 1, 1, 1, 1], {}, None, 4),
        ([1, 1, 1, 1, 2, 2], {1: (1, 4)}, None, 4),
        ([1, 1, 2, 2, 2, 2], {1: (1, 2)}, "truncated", 2),
        ([1, 1, 2], {1: (1, 2)}, "truncated", 2),
        ([0, 2, 2, 2, 2, 2], {1: (0, 1)}, "truncated", 1),
        ([0, 0, 0, 0, 0, 0], {}, "out_of_range", 0),
    ],
    ids=["same", "clean election", "refilled", "still short", "epoch unheard of", "another log"],
)
def test_reading_goes_back_to_where_the_log_differs_from_the_one_read(
    epochs, epoch_ends, cause, first
):
    leader = Leader([sound(len(epochs), epochs)], epoch_ends=epoch_ends)
    expected = [(0, offset) for offset in range(first, len(epochs))]
    assert leader.read(len(expected), Position(4, leader_epoch=1)) == expected
    assert leader.jumps == ([Jump(cause, 0, 4, first)] if cause else [])

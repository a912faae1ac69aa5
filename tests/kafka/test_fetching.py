"""The fetcher against a leader that misbehaves in ways that a real one cannot be made to."""

import asyncio
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from aiokafka.errors import TopicAuthorizationFailedError

from stream.kafka.positions import Position
from stream.kafka.wire.fetching import Fetcher
from tests.kafka.batches import batch_of, sealed
from tests.kafka.clients import Record

ONE = [Record(b"k", b"value")]


class Leader:
    """Holds a batch at each offset of each partition. `codes` spoil its first answers."""

    def __init__(self, logs, codes=()):
        self._client = self.cluster = self
        self.logs, self.codes, self.requests, self.faults = logs, list(codes), 0, []

    def leader_for_partition(self, _):
        return 0

    def force_metadata_update(self):
        pass

    async def send(self, _, request):
        self.requests += 1
        await asyncio.sleep(0.001)
        [(topic, wanted)], code = request.topics, self.codes.pop() if self.codes else 0
        parts = [(n, code, 0, 0, 0, [], -1, b"".join(self.logs[n][at:])) for n, at, _ in wanted]
        return SimpleNamespace(API_VERSION=11, topics=[] if code is None else [(topic, parts)])

    def read(self, expected):
        """The places of the records that are expected, and of any that soon follow."""

        async def run():
            places = []
            with suppress(TimeoutError), closing(Fetcher(self, "t", 1, self.faults.append)) as one:
                one.assign(dict.fromkeys(range(len(self.logs)), Position(0)))
                async with asyncio.timeout(60) as limit:
                    while True:
                        if len(places) >= expected:
                            limit.reschedule(
                                min(limit.when(), asyncio.get_running_loop().time() + 0.15)
                            )
                        await one.wait()
                        if fetched := one.take():
                            places += [(r.partition, r.offset) for r in fetched.records]
            return places

        return asyncio.run(run())


def sound(count):
    return [batch_of(ONE, offset) for offset in range(count)]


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


def test_a_refusal_is_raised():
    with pytest.raises(TopicAuthorizationFailedError, match="partition 0"):
        Leader([sound(1)], [29]).read(1)

"""A partition leader in memory, for faults that a real one cannot easily be made to show."""

import asyncio
from contextlib import closing, suppress
from types import SimpleNamespace

from stream.kafka.positions import Position
from stream.kafka.wire.fetching import Fetcher
from stream.kafka.wire.requests import OffsetForLeaderEpochRequest
from tests.kafka.batches import batch_of
from tests.kafka.clients import Record

OUT_OF_RANGE = 1


def sound(count, epochs=None):
    """Make a log of one record a batch."""
    epochs = epochs or [0] * count
    return [batch_of([Record(b"k", b"value")], at, epoch=epochs[at]) for at in range(count)]


class Leader:
    """Holds a batch at each offset of each partition. `codes` spoil its first answers."""

    def __init__(self, logs, codes=(), epoch_ends=None):
        self._client = self.cluster = self
        self.logs, self.codes, self.epoch_ends = logs, list(codes), epoch_ends or {}
        self.requests, self.faults, self.jumps = 0, [], []

    def leader_for_partition(self, _):
        return 0

    def force_metadata_update(self):
        pass

    async def beginning_offsets(self, places):
        return dict.fromkeys(places, 0)

    async def send(self, _, request):
        self.requests += 1
        await asyncio.sleep(0.001)
        [(topic, wanted)] = request.topics
        if isinstance(request, OffsetForLeaderEpochRequest):
            parts = [(0, n, *self.epoch_ends.get(epoch, (-1, -1))) for n, _, epoch in wanted]
            return SimpleNamespace(topics=[(topic, parts)])
        code = self.codes.pop() if self.codes else 0
        parts = [self._part(number, offset, code) for number, offset, _ in wanted]
        if code is None:  # This is how a quota answers.
            return SimpleNamespace(API_VERSION=11, throttle_time_ms=1, topics=[])
        return SimpleNamespace(API_VERSION=11, throttle_time_ms=0, topics=[(topic, parts)])

    def _part(self, number, offset, code):
        log = self.logs[number]
        code = OUT_OF_RANGE if offset > len(log) else code
        return number, code, 0, 0, 0, [], -1, b"".join(log[offset:])

    def read(self, expected, start=None):
        """Return the places of the records that are expected, and of any that soon follow."""
        places = []

        async def run():
            with suppress(TimeoutError), closing(Fetcher(self, "t", 1, self.faults.append)) as one:
                one.assign(dict.fromkeys(range(len(self.logs)), start or Position(0)))
                async with asyncio.timeout(60) as limit:
                    while True:
                        if len(places) >= expected:
                            soon = asyncio.get_running_loop().time() + 0.15
                            limit.reschedule(min(limit.when(), soon))
                        await one.wait()
                        fetched = one.take()
                        if fetched:
                            places.extend((r.partition, r.offset) for r in fetched.records)
                            self.jumps += fetched.jumps

        asyncio.run(run())
        return places

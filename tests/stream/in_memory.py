"""A broker in memory, whose every step can be made to fail or to wait."""

import asyncio
from collections import defaultdict

from stream.kafka.positions import Position
from stream.kafka.wire.fetching import Fetched
from tests.kafka.batches import batch_of, unpacked

PARTITION = 3  # As `unpacked` numbers it.


class MemoryBroker:
    """Is both the source and the sink of a session, with one partition of input."""

    def __init__(self, records, records_a_fetch=2):
        self.records, self._records_a_fetch = list(records), records_a_fetch
        self.published, self.stored, self.committed = [], [], 0
        self.calls = defaultdict(int)
        self.failures = {}
        """For a step's name, the number of the call that fails."""
        self.acknowledging = True
        self._position = None

    def step(self, name):
        self.calls[name] += 1
        if self.failures.get(name) == self.calls[name]:
            raise OSError(f"{name} failed")

    async def stay_in_group(self, session):
        self.step("join")
        session.partitions_assigned([PARTITION])
        await asyncio.Event().wait()

    def partition_count(self):
        return PARTITION + 1

    async def find_starts(self, partitions):
        self.step("find_starts")
        return dict.fromkeys(partitions, Position(self.committed))

    def assign(self, starts):
        self._position = starts[PARTITION].offset if starts else None

    async def wait(self):
        await asyncio.sleep(0)

    def take(self):
        start = self._position
        if start is None or start >= len(self.records):
            return None
        self.step("fetch")
        records = self.records[start : start + self._records_a_fetch]
        self._position += len(records)
        ends = {PARTITION: Position(self._position)}
        return Fetched(unpacked(batch_of(records, start)), ends, [])

    async def commit(self, positions):
        self.step("commit")
        self.committed = positions[PARTITION].offset
        assert set(range(self.committed)) <= set(self.stored), "a commit ran ahead of its outcomes"

    def close(self):
        self._position = None

    async def publish(self, records, outcomes):
        self.step("publish")
        offsets = [record.offset for record, _ in zip(records, outcomes, strict=True)]
        self.published += offsets
        return offsets

    async def confirm(self, offsets):
        while not self.acknowledging:
            await asyncio.sleep(0)
        self.step("acknowledge")
        self.stored += offsets

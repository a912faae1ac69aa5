"""The order check against a topic in memory, and the obvious way to read and compact one."""

import asyncio
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream.service import order_check
from stream.service.order_check import Follower, Share, TimeBounds
from stream.set_aside import Period
from stream.verdicts.fallbacks import fallback_header
from stream.verdicts.format import entries, redated
from stream.verdicts.ordering import IndexedRecords, key_hashes
from tests.kafka.batches import batch_of, unpacked
from tests.kafka.clients import Record
from tests.kafka.verdict_topic import compacted, latest, tombstone, verdict

PARTITION = 3  # The one that `unpacked` gives.


class Log:
    """One partition, as both the reader and the writer of a Follower."""

    topic = "verdicts"

    def __init__(self):
        self.records, self.searches = [], 0
        self.before_a_write = []

    async def topic_id(self):
        return None

    async def ends(self):
        return {PARTITION: len(self.records)}

    async def batches(self, starts, ends):
        self.searches += not starts and bool(ends)
        start, end = starts.get(PARTITION, 0), ends.get(PARTITION, 0)
        for first in range(start, end, 3):
            yield unpacked(batch_of(self.records[first : min(first + 3, end)], first))

    async def write_placed(self, placed):
        if placed and self.before_a_write:
            self.records.append(self.before_a_write.pop())
        self.records += [Record(*each.message) for each in placed]


def follower_of(log):
    return Follower(log, log, Share(frozenset([0]), 1))


def settle(follower):
    while asyncio.run(follower.check(is_last=True)):
        pass


def written(host, at, is_tombstone):
    record = tombstone(host, at) if is_tombstone else verdict(host, at=at)
    return record if is_tombstone else record._replace(value=record.value.replace(b" ", b""))


records = st.builds(written, st.sampled_from("abcdefghijklmn"), st.integers(1, 30), st.booleans())


@pytest.mark.parametrize("limits", [{}, {"_RECENT_BYTES": 40_000, "_MOST_DOUBTS": 4}], ids=str)
@given(
    rounds=st.lists(st.tuples(st.lists(records, max_size=25), st.booleans()), max_size=4),
    racing=st.lists(records, max_size=3),
)
def test_compaction_keeps_what_readers_choose_after_any_order_and_restarts(limits, rounds, racing):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(order_check, "TimeBounds", lambda: TimeBounds(buckets=1))
        for name, value in limits.items():
            patch.setattr(order_check, name, value)
        log = Log()
        log.before_a_write, follower = list(racing), follower_of(log)
        for new, restarts in rounds:
            log.records += new
            follower = follower_of(log) if restarts else follower
            asyncio.run(follower.check())
        settle(follower)
    chosen = {host: each for host, each in latest(log.records).items() if each}
    assert latest(compacted(log.records)) == chosen


def test_hosts_whose_times_interleave_cause_no_write_and_no_search():
    log, rng = Log(), np.random.default_rng(0)
    follower = follower_of(log)
    for start in (1000, 2000):
        log.records += [verdict(f"h{n}", at=start + int(rng.integers(900))) for n in range(300)]
        settle(follower)
    assert (len(log.records), log.searches) == (600, 1)  # The one is the first reading.


def test_a_recent_verdict_is_restored_without_a_search_of_the_topic():
    log = Log()
    follower = follower_of(log)
    for record in (verdict("a", "normal", at=9), verdict("a", "spam", at=8)):
        log.records.append(record)
        settle(follower)
    assert [json.loads(record.value)["label"] for record in log.records[1:]] == ["spam", "normal"]
    assert log.searches == 1


@given(
    rounds=st.lists(st.lists(st.integers(1, 85), max_size=3), max_size=3),
    racing=st.lists(st.integers(1, 85), max_size=2),
)
def test_a_fallback_gives_way_to_the_latest_late_record_that_is_not_void(rounds, racing):
    log = Log()
    header = fallback_header([Period(50, 60), Period(80, 90)], checked_to=1)
    log.records += [verdict("a", at=79), Record(*redated("a", None, 91, 10, header))]
    log.before_a_write, follower = [verdict("a", at=at, id=at) for at in racing], follower_of(log)
    for times in rounds:
        log.records += [verdict("a", at=at, id=at) for at in times]
        asyncio.run(follower.check())
    settle(follower)
    arrived = [json.loads(record.value).get("id", 0) for record in log.records if record.value]
    winner = max((at for at in arrived if 10 < at < 50 or 60 < at < 80), default=None)
    assert (latest(log.records)["a"] or {}).get("id") == winner
    assert latest(log.records[-1:]) == latest(log.records)


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 50))))
def test_a_bound_is_never_below_the_keys_newest_time(writes):
    keys, times = np.array(writes, np.int64).reshape(-1, 2).T.copy()
    newest = {}
    for (key, time), bound in zip(writes, TimeBounds(2).add(keys, times), strict=True):
        assert bound >= newest.get(key, 0)
        newest[key] = max(time, newest.get(key, 0))


@given(id=st.text() | st.just('"observed_at":7'), at=st.integers(0, 2**59), spaced=st.booleans())
def test_the_kernel_reads_the_time_that_readers_do(id, at, spaced):
    body = json.loads(verdict("a.example", at=at).value) | {"id": id}
    value = json.dumps(body, separators=None if spaced else (",", ":")).encode()
    batch = unpacked(batch_of([Record(b"a.example", value), tombstone("b", at), Record(b"c", b"")]))
    indexed = IndexedRecords.of(batch)
    assert indexed.times.tolist() == [*(entry.observed_at for entry in entries(batch)), 0]
    assert (indexed.keys == key_hashes(["a.example", "b", "c"], [PARTITION] * 3)).all()


def test_similar_names_and_other_partitions_get_other_hashes():
    hosts = [f"{'w' * (n % 20)}{n}.example" for n in range(50_000)]
    hashes = key_hashes(hosts * 2, [0] * len(hosts) + [1] * len(hosts))
    assert len(set(hashes.tolist())) == len(hashes)
    assert np.bincount(hashes & 1023).max() < 150  # The mean is 98.


def test_each_verdict_partition_falls_to_exactly_one_replica():
    ends = dict.fromkeys(range(7), 1)
    shares = [Share(frozenset(held), 3).of(ends) for held in ([0, 2], [1])]
    assert sorted([*shares[0], *shares[1]]) == list(ends)

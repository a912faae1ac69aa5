"""The merging step alone, with a store in memory."""

import json
from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from spamicity.pages import Page, records_from_pages, summarize
from stream.ingest.hosts import Hosts
from stream.ingest.metrics import IngestMetrics

DAY_MS = 86_400_000
NOW = 20_000 * DAY_MS


class Rig:
    """One host. Its store keeps only what was committed."""

    def __init__(self):
        self.committed, self.writes, self.records = None, 0, []
        self.metrics = IngestMetrics()
        self.restart()

    def restart(self):
        self._uncommitted = self.committed
        self.hosts = Hosts(self._note, timedelta(days=90), self.metrics)

    def add(self, page, at=NOW):
        self.hosts.add(summarize(page).to_bytes(), at, self)

    def commit(self):
        self.hosts.flush()
        self.committed = self._uncommitted

    def get_bytes(self, key):
        return self._uncommitted

    def set_bytes(self, key, value, ttl):
        self._uncommitted = value
        self.writes += 1

    def _note(self, host, record, timestamp):
        self.records.append((timestamp, record and json.loads(record)))

    def standing(self):
        """The record that `serve` obeys: the latest, and of those the last."""
        return sorted(self.records, key=lambda record: record[0])[-1][1]


def page(number, **fields):
    return Page(f"http://tea.example/{number}", "<p>" + "tea " * (number % 9 + 1), **fields)


def test_the_first_record_is_written_at_once_and_the_next_at_the_commit():
    rig = Rig()
    for number in range(5):
        rig.add(page(number))
    assert [record["features"]["page_count"] for _, record in rig.records] == [1]
    rig.commit()
    assert [record["features"]["page_count"] for _, record in rig.records] == [1, 5]


def test_a_host_of_one_page_gets_one_record():
    rig = Rig()
    rig.add(page(0))
    rig.commit()
    assert (len(rig.records), rig.writes) == (1, 1)


def test_few_pages_of_a_large_site_give_a_record_even_with_a_commit_after_each():
    rig = Rig()
    for number in range(3000):
        rig.add(page(number))
    rig.commit()
    size = len(rig.committed)
    for number in range(3000, 3500):
        rig.add(page(number))
        rig.commit()
    assert len(rig.records) < 75
    assert len(rig.committed) < 1.2 * size


def test_a_page_that_is_crawled_again_renews_the_record_and_the_state_once_a_day():
    rig = Rig()
    for at in (NOW, NOW + 1000, NOW + DAY_MS + 1, NOW + DAY_MS + 1000):
        rig.add(page(0), at)
        rig.commit()
    assert [timestamp for timestamp, _ in rig.records] == [NOW, NOW + DAY_MS + 1]
    assert rig.writes == 2


def test_a_host_whose_pages_are_all_gone_loses_its_record():
    rig = Rig()
    rig.add(page(0))
    rig.add(page(0, status=404, fetched_at=10**6))
    rig.commit()
    assert rig.standing() is None


def test_a_host_that_only_redirects_gets_nothing():
    rig = Rig()
    rig.add(page(0, status=301))
    rig.commit()
    assert rig.records == []


def test_a_summary_or_state_of_another_version_is_counted():
    rig = Rig()
    rig.committed = b"\x91\x01"
    rig.restart()
    rig.hosts.add(b"\x91\x01", NOW, rig)
    rig.add(page(0))
    assert rig.metrics.registry.get_sample_value("spamicity_ingest_bad_summaries_total") == 2
    assert len(rig.records) == 1


_steps = st.sampled_from(["read", "read", "read", "commit", "crash", "crash in the commit"])


@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 2)), min_size=1, max_size=30),
    st.lists(_steps, max_size=60),
)
def test_crashes_at_any_point_leave_the_record_that_extract_gives(arrivals, steps):
    topic, at = [], NOW
    for number, pause in arrivals:
        at += pause
        topic.append((page(number), at))
    rig, position, committed = Rig(), 0, 0
    for step in [*steps, *["read"] * len(topic), "commit"]:
        if step == "read" and position < len(topic):
            rig.add(*topic[position])
            position += 1
        elif step == "commit":
            rig.commit()
            committed = position
        elif step.startswith("crash"):
            if step == "crash in the commit":
                rig.hosts.flush()
            rig.restart()
            position = committed
    assert [rig.standing()] == records_from_pages(each for each, _ in topic)

import json

from hypothesis import given
from hypothesis import strategies as st

from spamicity.overrides import Overrides
from stream.kafka.partitioning import partitions_of
from stream.verdicts import blocklist
from stream.verdicts.format import Entry
from stream.verdicts.latest import Latest

writes = st.lists(st.tuples(st.sampled_from(["a", "b", "c.example"]), st.integers(0, 3)))


@given(before=writes, after=writes, order=st.permutations(range(5)))
def test_latest_write_of_the_latest_time_wins_in_any_order_of_partitions(before, after, order):
    """The topic grows from two partitions to five between `before` and `after`."""
    log = [
        Entry(host, at, int(partitions_of([host.encode()], count)[0]), None)
        for count, part in ((2, before), (5, after))
        for host, at in part
    ]
    latest, winners = Latest(5), {}
    for entry in sorted(log, key=lambda entry: order.index(entry.partition)):
        if latest.add(entry):
            winners[entry.host] = entry
    expected = {entry.host: entry for entry in sorted(log, key=lambda entry: entry.observed_at)}
    assert winners.keys() == expected.keys()
    assert all(winners[host] is expected[host] for host in expected)


def test_rules_stay_valid_json_from_chunk_to_chunk(monkeypatch):
    monkeypatch.setattr(blocklist, "_HOSTS_PER_CHUNK", 2)
    policy = blocklist.Policy(now_ms=0, max_age_ms=1, overrides=Overrides({}, {}))
    rules = json.loads("".join(blocklist.FORMATS["stormcrawler"].text("abcde", policy)))["rules"]
    assert [rule["scope"] for rule in rules] == [f"host:{name}" for name in "abcde"]

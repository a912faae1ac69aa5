import os

import pytest

from spamicity.errors import SpamicityError
from spamicity.overrides import Overrides
from stream.verdicts.blocklist import FORMATS, Policy, hosts_in_file
from stream.verdicts.guard import update_file
from stream.verdicts.latest import LatestLabel
from tests.kafka.verdict_topic import DAY, NOW


def labelled(numbers, label="spam", day=0):
    at = NOW + day * DAY
    latest = LatestLabel(observed_at=at, partition=0, label=label, recorded_at=at)
    return {f"{number}.shop.example": latest for number in numbers}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rules"


@pytest.fixture(params=FORMATS)
def update(request, path):
    """Run on some day, and return the number of hosts in the file and the refusals."""

    def run(latest, day=0, force=False, hosts=(), domains=()):
        policy = Policy(NOW + day * DAY, 30 * DAY, Overrides(dict(hosts), dict(domains)))
        result = update_file(path, FORMATS[request.param], latest, policy, 0.5, force)
        assert list(hosts_in_file(path)) == result.hosts
        return len(result.hosts), " ".join(result.refusals)

    return run


def test_vanished_hosts_stay_until_their_own_blocks_expire(update):
    update(labelled(range(100), day=-20) | labelled(range(100, 300)))
    assert update({}, day=1)[0] == 300
    count, refusal = update(labelled([0], "normal") | labelled([999], day=9), day=9)
    assert (count, "299 blocked hosts vanished" in refusal) == (300, True)
    assert update({}, day=11)[0] == 201
    assert update({}, day=40) == (0, "")


def test_force_drops_vanished_hosts_and_they_may_still_return(update):
    update(labelled(range(300)))
    assert update({}, force=True) == (0, "")
    assert update(labelled(range(300))) == (300, "")


def test_hosts_leave_without_a_refusal_for_each_cause(update):
    update(labelled([1, 2, 3]) | labelled([4], day=-29), hosts={"denied.test": "deny"})
    latest = labelled([1], "suspect") | labelled([2], None)
    assert update(latest, day=2, hosts={"3.shop.example": "allow"}) == (0, "")


def test_hosts_of_a_denied_domain_outlast_the_topic_but_not_the_rule(update):
    denied = {"shop.example": "deny"}
    assert update(labelled(range(5), "normal"), domains=denied) == (5, "")
    assert update({}, domains=denied) == (5, "")
    assert update({}) == (0, "")


def test_growth_in_small_steps_is_refused(update):
    outcomes = [update(labelled(range(1000 + 200 * day)), day) for day in range(6)]
    assert [count for count, _ in outcomes] == [1000, 1200, 1400, 1400, 1400, 1400]
    assert "from 1,000 to 2,000 hosts" in outcomes[-1][1]
    assert update(labelled(range(1450)), day=6) == (1450, "")
    assert update(labelled(range(2000)), day=6, force=True) == (2000, "")
    assert update(labelled(range(2900)), day=6) == (2900, "")


def test_steady_growth_and_turnover_need_no_force(update):
    for day in range(0, 60, 3):
        hosts = range(10 * day, 300 + 25 * day)
        latest = labelled(range(hosts.start), "normal") | labelled(hosts, day=day)
        assert update(latest, day) == (len(hosts), "")


@pytest.mark.parametrize("days_later", [0, 10])
def test_hosts_that_a_bad_model_freed_return_with_those_found_since(update, days_later):
    update(labelled(range(400)))
    assert update(labelled(range(400), "normal")) == (0, "")
    assert update(labelled(range(500)), days_later) == (500, "")


def test_freed_hosts_return_even_while_growth_is_refused(update):
    update(labelled(range(400)))
    update(labelled(range(400), "normal"))
    count, refusal = update(labelled(range(4000)))
    assert (count, "would grow" in refusal) == (400, True)


def test_list_that_never_held_a_host_takes_its_first(update):
    assert update({}) == (0, "")
    assert update(labelled(range(400))) == (400, "")


def test_file_without_a_history_is_guarded_from_the_day_it_was_written(update, path):
    path.write_text('[\n{"scope": "host:[::1]", "patterns": []},\n]\nHost a.test\nb.test\r\n')
    os.utime(path, (NOW / 1000, NOW / 1000))
    assert update({}, day=29)[0] == 3
    assert update({}, day=31) == (0, "")


def test_damaged_history_is_named_and_the_file_is_left(update, path):
    update(labelled([1]))
    path.with_name(".rules.history").write_bytes(b"\xc1")
    with pytest.raises(SpamicityError, match=r"\.rules\.history is damaged"):
        update(labelled([2]))
    assert list(hosts_in_file(path)) == ["1.shop.example"]

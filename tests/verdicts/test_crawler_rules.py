"""Our files, as read by this file's own account of the two crawlers' FastURLFilter.

In both, a URL is dropped if its host has a host rule, or any suffix of it has a domain rule.
"""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.overrides import Overrides
from stream.verdicts.blocklist import FORMATS, Policy
from stream.verdicts.latest import LatestLabel

SPAM = LatestLabel(observed_at=1, partition=0, label="spam", recorded_at=1)
NAMES = ["a.test", "b.test", "xa.test", "x.a.test", "y.a.test", "z.x.a.test", "x.b.test"]
rule_tables = st.dictionaries(st.sampled_from(NAMES), st.sampled_from(["allow", "deny"]))


def scopes(format, text):
    if format == "stormcrawler":
        return {rule["scope"] for rule in json.loads(text)["rules"]}
    lines = text.splitlines()
    assert {line.strip() for line in lines[1::2]} <= {"DenyPath .*"}
    return {line.lower().replace(" ", ":") for line in lines[::2]}


def crawler_drops(format, policy, latest, host):
    rules = scopes(format, "".join(FORMATS[format].text(policy.blocked_hosts(latest), policy)))
    labels = host.split(".")
    domains = {"domain:" + ".".join(labels[start:]) for start in range(len(labels))}
    return bool(rules & {f"host:{host}", *domains})


@pytest.mark.parametrize("format", ["nutch", "stormcrawler"])
@given(rule_tables, rule_tables, st.sets(st.sampled_from(NAMES)))
def test_crawler_drops_each_judged_host_that_is_blocked_and_no_other(format, hosts, domains, spam):
    policy = Policy(2, 10, Overrides(hosts, domains))
    latest = dict.fromkeys(spam, SPAM)
    for host, blocked in zip(NAMES, policy.are_blocked(NAMES, map(latest.get, NAMES)), strict=True):
        if host in spam or not blocked:
            assert crawler_drops(format, policy, latest.items(), host) == blocked


@pytest.mark.parametrize("format", ["nutch", "stormcrawler"])
def test_denied_domain_stops_hosts_never_seen_unless_one_under_it_is_allowed(format):
    overrides = Overrides({"x.b.test:81": "allow"}, {"a.test": "deny", "b.test": "deny"})
    policy = Policy(2, 10, overrides)
    assert crawler_drops(format, policy, [], "new.a.test")
    assert not crawler_drops(format, policy, [], "x.b.test")

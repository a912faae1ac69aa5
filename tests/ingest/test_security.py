"""`ingest` on a broker that asks for certificates, passwords, tokens and ACLs."""

import pytest
from confluent_kafka.admin import AclBinding

from tests.ingest.replica import Crawl, Replica
from tests.ingest.test_command import document, records_of, wait_for_records
from tests.kafka import clients
from tests.kafka.test_security import (  # noqa: F401 (some are fixtures)
    KEY_PASSWORD,
    PASSWORD,
    WAYS_IN,
    connection,
    secured,
    tokens,
)
from tests.stream.service import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def crawl(secured, monkeypatch):  # noqa: F811
    monkeypatch.chdir(secured.folder)
    monkeypatch.setenv("SPAMICITY_SASL_PASSWORD", PASSWORD)
    monkeypatch.setenv("SPAMICITY_TLS_KEY_PASSWORD", KEY_PASSWORD)
    return Crawl(secured.broker.bootstrap)


def ingest_a_page(crawl, folder, options):
    with Replica(crawl, folder, *options, "--log-level", "debug").joined() as replica:
        crawl.send([document("tea.example"), b"{"])
        wait_for_records(crawl, records_of([document("tea.example")]))
        wait_for(lambda: crawl.read(crawl.dead) and crawl.read(crawl.state))
        shown = replica.get("/metrics")[1]
        assert replica.stop() == 0
        shown += replica.log
    assert PASSWORD not in shown
    assert KEY_PASSWORD not in shown


@pytest.mark.parametrize("way", ["client certificate", "oauth"])
def test_it_gets_in_and_shows_no_secret(crawl, secured, tokens, tmp_path, way):  # noqa: F811
    ingest_a_page(crawl, tmp_path, connection(secured, WAYS_IN[way], tokens))


def test_the_documented_acls_are_enough(crawl, secured, tmp_path):  # noqa: F811
    options = connection(secured, "LOGIN --tls-ca ca.pem --sasl-username bob")
    for topic in crawl.pages, crawl.records, crawl.dead, crawl.summaries, crawl.state:
        clients.create_topic(crawl.bootstrap, topic)
    with Replica(crawl, tmp_path, *options) as refused:
        assert refused.process.wait(60) == 1
        assert "Authorization failed" in refused.log
    grants = [("group", f"{crawl.group}.ingest", "read")]
    grants += [("topic", name, "read") for name in (crawl.pages, crawl.summaries, crawl.state)]
    written = crawl.records, crawl.dead, crawl.summaries, crawl.state
    grants += [("topic", name, "write") for name in written]
    bindings = [
        AclBinding(kind, name, "literal", "User:bob", "*", operation, "allow")
        for kind, name, operation in grants
    ]
    admin = clients.admin(crawl.bootstrap)
    for granted in admin.create_acls(bindings).values():
        granted.result(60)
    ingest_a_page(crawl, tmp_path, options)

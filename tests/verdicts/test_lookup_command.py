import json
import os
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from stream.verdicts.blocklist import FORMATS
from stream.verdicts.lookup.web import MAX_BODY_BYTES, MAX_NAMES
from tests.kafka import clients
from tests.kafka.verdict_topic import DAY, NOW, VerdictTopic, tombstone, verdict
from tests.stream.service import wait_for

RULES = (
    "*.denied.test deny\nok.denied.test allow\n*.farm.test deny\nnamed.test deny\nfree.test allow"
)
RECORDS = [
    *map(verdict, ["spam.test", "spam.test:81", "free.test", "ok.denied.test", "gone.farm.test"]),
    *(verdict(host, "normal") for host in ["denied.test", "x.denied.test:81", "undenied.test"]),
    verdict("old.test", at=NOW - 31 * DAY),
    verdict("seconds.test", at=NOW // 1000),
    tombstone("gone.farm.test", NOW + 1),
]


@contextmanager
def running_lookup(cache, *options):
    command = [sys.executable, "-m", "spamicity_cli", "lookup", "--port", "0", *map(str, options)]
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
        try:
            port = next(line["port"] for line in map(json.loads, process.stderr) if "port" in line)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
                yield client
        finally:
            process.terminate()
            assert process.wait(30) == 0


@pytest.fixture(scope="module")
def options(broker, tmp_path_factory):
    rules = tmp_path_factory.mktemp("rules") / "overrides"
    rules.write_text(RULES)
    return [*VerdictTopic(broker.bootstrap, RECORDS).options, "--overrides", rules]


@pytest.fixture(scope="module")
def client(options, tmp_path_factory):
    with running_lookup(tmp_path_factory.mktemp("cache"), *options) as client:
        wait_for(lambda: client.get("/readyz").status_code == 200)
        yield client


def test_one_host_is_answered_by_name_or_url_whether_known_or_not(client):
    expected = {"host": "spam.test", "blocked": True, "verdict": json.loads(RECORDS[0].value)}
    assert client.get("/hosts/SPAM.test").json() == expected
    assert client.get("/hosts/https://spam.test/a/b?c").json() == expected
    unknown = client.get("/hosts/bücher.test")
    assert unknown.json() == {"host": "xn--bcher-kva.test", "blocked": False, "verdict": None}
    assert unknown.headers["Age"].isdigit()


def test_many_hosts_get_the_answers_of_blocklist(client, cli, options):
    hosts = sorted(
        {record.key.decode() for record in RECORDS} - {"gone.farm.test"} | {"named.test"}
    )
    answers = client.post("/hosts", json=[*hosts, "a b"]).json()
    assert [answer["host"] for answer in answers] == [*hosts, "a b"]
    blocked = [answer["host"] for answer in answers if answer["blocked"]]
    assert blocked == cli("blocklist", *options).out.split()
    assert blocked == ["denied.test", "named.test", "spam.test", "spam.test:81", "x.denied.test:81"]


@pytest.mark.parametrize("format", FORMATS)
def test_list_is_what_blocklist_writes_and_has_an_etag(client, cli, options, format):
    response = client.get("/blocklist", params={"format": format})
    assert response.text == cli("blocklist", *options, "--format", format).out
    for etag, status in (response.headers["ETag"], 304), ('"another"', 200):
        assert client.get(response.url, headers={"If-None-Match": etag}).status_code == status


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/hosts/a b", None, 400, "is not a host name"),
        ("GET", "/blocklist?format=../lock", None, 400, "must be one of"),
        ("DELETE", "/hosts/spam.test", None, 405, "Not Allowed"),
        ("POST", "/hosts", b'{"hosts": []}', 400, "a JSON list"),
        ("POST", "/hosts", b'["\xff"]', 400, "a JSON list"),
        ("POST", "/hosts", json.dumps(["a.test"] * (MAX_NAMES + 1)), 413, "10,000 names"),
        ("POST", "/hosts", b" " * (MAX_BODY_BYTES + 1), 413, "8,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_request_is_refused_with_its_cause(client, method, path, body, status, cause):
    response = client.request(method, path, content=body)
    assert (response.status_code, cause in response.json()["error"]) == (status, True)


def test_metrics_count_hosts_and_not_verdicts(client):
    expected = {"hosts 9.0", "blocked_hosts 5.0", "misdated_hosts 1.0", "ready 1.0"}
    lines = {f"spamicity_lookup_{sample}" for sample in expected}
    wait_for(lambda: lines <= set(client.get("/metrics").text.splitlines()))


def test_there_are_no_answers_until_the_topic_is_read_and_then_the_list_follows(broker, tmp_path):
    name = clients.unique("later")
    with running_lookup(
        tmp_path, "--bootstrap", broker.bootstrap, "--output-topic", name
    ) as client:
        paths = "/healthz", "/readyz", "/hosts/a.test", "/blocklist"
        assert [client.get(path).status_code for path in paths] == [200, 503, 503, 503]
        clients.create_topic(broker.bootstrap, name)
        wait_for(lambda: client.get("/readyz").status_code == 200)
        etag = client.get("/blocklist").headers["ETag"]
        clients.produce(broker.bootstrap, name, [verdict("a.test")])
        wait_for(lambda: client.get("/blocklist", headers={"If-None-Match": etag}).text)
    assert list(tmp_path.glob("spamicity/*/verdicts.sqlite"))

import json

import numpy as np
import pytest

from spamicity.records.packed import packed_texts
from spamicity.registry import Registry
from spamicity.tables import Request
from stream.send import json_encoding, table_records
from tests.kafka.clients import Record, create_topic, produce, read_topic, unique

TABLE = """\
host,id,a,b,note,label
HTTP://WWW.Example.com/page,7,1.5,2.1e-9,fine,spam
faß.de,8,,3,good,normal
"""


@pytest.fixture
def send(cli, broker, tmp_path):
    """Returns the outcome and what the topic then holds."""

    def run(text, *options, topic=None, name="hosts.csv"):
        topic = topic or unique("hosts")
        (tmp_path / name).write_text(text)
        where = ["--bootstrap", broker.bootstrap, "--topic", topic]
        outcome = cli("send", tmp_path / name, *where, *options)
        return outcome, sorted(read_topic(broker.bootstrap, topic), key=lambda r: r.key)

    return run


def test_rows_reach_a_new_topic_keyed_by_canonical_host_without_their_labels(send):
    (status, out, err), records = send(TABLE)
    assert (status, out.split()[-1]) == (0, "2")
    assert "'note'" in err
    assert [record.key for record in records] == [b"www.example.com", b"xn--fa-hia.de"]
    assert [json.loads(record.value) for record in records] == [
        {"host": "www.example.com", "id": "7", "features": {"a": 1.5, "b": 2.1e-9}},
        {"host": "xn--fa-hia.de", "id": "8", "features": {"a": None, "b": 3}},
    ]


def test_packed_rows_name_a_layout_that_the_registry_holds(send, tmp_path):
    _, records = send(TABLE, "--packed", "--registry", tmp_path / "models")
    headers = dict(records[0].headers)
    assert Registry(tmp_path / "models").load_layout(headers["layout"].decode()).names == ("a", "b")
    assert headers["id"] == b"7"
    values = np.frombuffer(b"".join(record.value for record in records), "<f4")
    np.testing.assert_array_equal(values, np.float32([1.5, 2.1e-9, np.nan, 3]))


def test_packed_without_a_registry_is_refused(cli, tmp_path):
    status, _, err = cli("send", tmp_path / "hosts.csv", "--packed")
    assert status == 1
    assert "--packed needs --registry" in err


def test_bad_rows_are_reported_by_line_and_the_rest_are_sent(send):
    (status, _, err), records = send("host,a\nok.test,1\nnot a host,2\nb.test,x\n,4\nz.test,5\n")
    assert status == 1
    assert [record.key for record in records] == [b"ok.test", b"z.test"]
    assert [line.split(": ")[1] for line in err.splitlines()[:3]] == ["line 3", "line 4", "line 5"]
    assert "3 of 5 rows were not sent" in err


def test_json_lines_keep_their_id_and_feature_set(send):
    record = {"host": "a.test", "id": 7, "feature_set": "crawl-1", "features": {'a"%b': 1}}
    _, (sent,) = send(json.dumps(record), name="hosts.jsonl")
    assert json.loads(sent.value) == record


def test_many_rows_keep_their_order_on_the_java_clients_partitions(send, broker, monkeypatch):
    monkeypatch.setattr("stream.send._MESSAGES_A_CHUNK", 700)
    hosts = [f"h{n % 50}.test" for n in range(3000)]
    small_batches = {"max.message.bytes": 4000}
    topic, peer = (create_topic(broker.bootstrap, None, 5, small_batches) for _ in range(2))
    produce(broker.bootstrap, peer, [Record(host.encode(), b"") for host in set(hosts)])
    homes = {record.key: record.partition for record in read_topic(broker.bootstrap, peer)}

    table = "host,a\n" + "".join(f"{host},{n}\n" for n, host in enumerate(hosts))
    _, records = send(table, topic=topic)
    assert all(record.partition == homes[record.key] for record in records)
    in_order = sorted(range(3000), key=hosts.__getitem__)
    assert [json.loads(record.value)["features"]["a"] for record in records] == in_order


def test_topic_that_refuses_a_record_fails_the_command(send, broker):
    topic = create_topic(broker.bootstrap, config={"max.message.bytes": 500})
    (status, out, err), records = send(f"host,{'a' * 600}\na.test,1\n", topic=topic)
    assert (status, out, records) == (1, "", [])
    assert "MessageSizeTooLarge" in err


def test_address_and_topic_can_come_from_the_environment(cli, broker, tmp_path, monkeypatch):
    monkeypatch.setenv("SPAMICITY_BOOTSTRAP", broker.bootstrap)
    monkeypatch.setenv("SPAMICITY_INPUT_TOPIC", topic := unique("hosts"))
    (tmp_path / "hosts.csv").write_text(TABLE)
    assert cli("send", tmp_path / "hosts.csv").status == 0
    assert len(read_topic(broker.bootstrap, topic)) == 2


def test_embedded_broker_takes_records_too(cli, embedded_broker, tmp_path):
    (tmp_path / "hosts.csv").write_text(TABLE)
    assert cli("send", tmp_path / "hosts.csv", "--bootstrap", embedded_broker).status == 0
    assert len(read_topic(embedded_broker, "host-features")) == 2


def test_text_fields_are_sent_in_both_encodings(send, tmp_path):
    table = 'host,a,terms,title\na.test,1,text: é b,"Hi, there"\nb.test,2,,\n'

    _, records = send(table)
    assert [json.loads(record.value) for record in records] == [
        {"host": "a.test", "features": {"a": 1}, "terms": "text: é b", "title": "Hi, there"},
        {"host": "b.test", "features": {"a": 2}},
    ]
    _, (first, _) = send(table, "--packed", "--registry", tmp_path / "models")
    layout = Registry(tmp_path / "models").load_layout(dict(first.headers)["layout"].decode())
    assert packed_texts(layout, first.value) == {
        "terms": "text: é b".encode(),
        "title": b"Hi, there",
    }


@pytest.mark.parametrize("header", ["where,a", "where,hostid"])
def test_a_table_that_names_no_hosts_is_refused_until_its_column_is_named(send, broker, header):
    topic = create_topic(broker.bootstrap)
    table = f"{header},b\na.test,1,2\n"

    (status, _, err), records = send(table, topic=topic)
    assert (status, records) == (1, [])
    assert "--host-column" in err
    _, records = send(table, "--host-column", "where", topic=topic)
    assert [record.key for record in records] == [b"a.test"]


@pytest.mark.parametrize(
    ("change", "is_sent"),
    [
        ({}, True),
        ({"host": "http://A.test/"}, True),
        ({"label": "spam"}, True),
        ({"features": {"a": "1.5", "class": 1}}, True),
        ({"host": "total"}, False),
        ({"id": "x" * 1001}, False),
        ({"features": {"a": 1e39}}, False),
        ({"features": {"a": 1, "A": 2}}, False),
        ({"features": {}}, False),
    ],
)
def test_a_json_record_is_sent_clean_or_reported(tmp_path, change, is_sent):
    record = {"host": "a.test", "features": {"a": 1.5}, "terms": "text: a"}
    (path := tmp_path / "hosts.jsonl").write_text(json.dumps(record | change))
    bad = []

    sent = list(
        table_records(path, Request(), json_encoding, lambda _, row: bad.append(row), print)
    )

    assert [(key, json.loads(value)) for key, value, _ in sent] == [(b"a.test", record)] * is_sent
    assert len(bad) == (not is_sent)


def test_pages_are_sent_as_they_are_even_if_they_are_large(cli, broker, tmp_path):
    pages = [b'{"url": "http://a.example/", "html": "%b"}' % (b"x" * size) for size in (1, 2 << 20)]
    (tmp_path / "pages.jsonl").write_bytes(b"\xef\xbb\xbf" + b"\r\n\r\n".join(pages))
    topic = unique("pages")
    options = ["--pages", "--topic", topic, "--bootstrap", broker.bootstrap]
    assert cli("send", tmp_path / "pages.jsonl", *options).out == f"Pages sent to {topic}: 2\n"
    assert {record.value for record in read_topic(broker.bootstrap, topic)} == set(pages)

"""Records as Kafka Connect, Debezium and the schema registry's serializers write them."""

import json

import pytest

from spamicity import PackedEncoder, Scorer
from spamicity.records.decoding import hosts_of
from spamicity.records.packed import packed_texts
from spamicity.verdicts import Tombstone
from tests.kafka.batches import messages_of
from tests.kafka.clients import Record
from tests.models import voting_model

ROW = {"host": "h.example", "a": 1, "b": 1, "c": 1, "d": 1}
PREFIX = b"\0\0\0\1\x2c"
SCORER = Scorer(voting_model())


def as_json(value):
    return json.dumps(value).encode()


def connect(payload):
    return {"schema": {"type": "struct", "fields": [{"field": "host"}]}, "payload": payload}


def change(op, before, after):
    return {"before": before, "after": after, "source": {"host": "db.example"}, "op": op}


def outcomes(*records):
    return SCORER.judge_messages(messages_of(records), {}).outcomes


@pytest.mark.parametrize("prefix", [b"", PREFIX])
@pytest.mark.parametrize(
    "value",
    [
        ROW,
        connect(ROW),
        change("c", None, ROW),
        connect(change("u", ROW | {"a": 0, "host": "old.example"}, ROW)),
        ROW | {"payload": {"host": "other.example"}, "after": 3},
    ],
)
def test_a_wrapped_record_gets_the_verdict_of_the_bare_one(prefix, value):
    wrapped = Record(None, prefix + as_json(value))
    assert outcomes(wrapped, wrapped) == SCORER.score([ROW, ROW])


def test_a_delete_event_is_a_tombstone_and_never_a_verdict():
    update, delete = (as_json(change(*event)) for event in [("u", ROW, ROW), ("d", ROW, None)])
    assert outcomes(Record(None, delete), Record(None, update))[0] == Tombstone("h.example")
    assert "deletes" in SCORER.score([delete])[0].detail


@pytest.mark.parametrize("prefix", [b"", PREFIX])
@pytest.mark.parametrize(
    "key", ["H.example", {"HOST": "h.example"}, connect("h.example"), connect(ROW)]
)
def test_a_tombstone_with_a_json_key_names_its_host(prefix, key):
    assert outcomes(Record(prefix + as_json(key), None)) == [Tombstone("h.example")]


@pytest.mark.parametrize("key", [{"id": 7}, [1], connect(None), {"host": 7}])
def test_a_json_key_without_a_host_is_rejected(key):
    assert outcomes(Record(as_json(key), None))[0].reason == "bad_host"


@pytest.mark.parametrize(
    ("value", "format"),
    [
        (PREFIX + b"\x12h.example\0\0\x80?", "Avro"),
        (b"Obj\x01\x04\x14avro.codec", "Avro"),
        (PREFIX + b"\0\x0a\x09h.example", "Protobuf"),
    ],
)
def test_a_binary_format_is_named(value, format):
    assert format in outcomes(Record(None, value))[0].detail


def test_a_packed_record_carries_its_texts():
    encoder = PackedEncoder("abcd", texts=["title", "terms"])
    texts = {"terms": "text: caf\u00e9", "title": "a\0b"}
    good = Record(*encoder.encode("h.example", [1] * 4, texts=texts))
    bad = good._replace(value=good.value + b"\0")
    judgement = SCORER.judge_messages(messages_of([bad, good]), {encoder.layout.id: encoder.layout})
    assert (judgement.outcomes[0].reason, judgement.outcomes[1].label) == ("bad_packing", "spam")
    assert judgement.terms[1] == texts["terms"].encode()
    assert packed_texts(encoder.layout, good.value)["title"] == b"a b"
    assert encoder.layout.id != PackedEncoder("abcd").layout.id


def test_a_host_is_found_without_a_model_and_in_a_faulty_record():
    records = [
        Record(b"key.example", as_json(connect(ROW | {"id": [], "features": 3}))),
        Record(b"key.example", b"{"),
        Record(b'"gone.example"', None),
        Record(None, b"{}"),
    ]
    assert hosts_of(messages_of(records)) == ["h.example", "key.example", "gone.example", ""]

"""The kernels must give what the general path gives, and must really be what reads good records."""

import json
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from spamicity.records import json_decoder
from spamicity.records.json_decoder import JsonDecoder
from spamicity.records.json_record import checked_host, feature_row, read_record
from spamicity.records.messages import Messages
from spamicity.verdicts import Unscorable

FORM = b'{"host":%b,"id":%b,"meta":[%b,{"a":2,"host":"x"}],"features":{"a":%b,"skip":%b,"B":1}}'
GOOD = (b'"h.example"', b'"1"', b"0", b"1", b"2")


def generally(text):
    try:
        record = read_record(text)
        row = np.float32(feature_row(record, ["a", "b", "absent"]))
        return checked_host(record.host), record.id, np.nan_to_num(row, nan=-7).tolist()
    except Unscorable as error:
        return error.reject


def by_template(text):
    decoder = JsonDecoder(["a", "b", "absent"], None)
    decoder.decode(Messages.of_values([FORM % GOOD]))
    batch = decoder.decode(Messages.of_values([text, FORM % GOOD]))
    assert batch.hosts[1] == "h.example"
    row = np.nan_to_num(batch.values[0], nan=-7).tolist()
    return batch.unscored.get(0) or (batch.hosts[0], batch.ids[0], row)


def with_slot(slot, token):
    return FORM % (*GOOD[:slot], token, *GOOD[slot + 1 :])


tokens = (
    st.from_regex(rb"-?[0-9]{1,22}(\.[0-9]{1,22})?([eE][+-]?[0-9]{1,3})?", fullmatch=True)
    | st.text('019-+.eE" nul', max_size=6).map(str.encode)
    | st.floats().map(lambda number: repr(number).encode())
    | st.binary(max_size=4).map(b'"%b"'.__mod__)
    | st.sampled_from([b"true", b"false", b"null", b"tru", b"falsey", b'"true"', b'"NaN"'])
)


@settings(max_examples=600)
@given(st.integers(0, 4), tokens)
@example(3, b"1.e5")
@example(3, b"1e-99999999999999999999999")
@example(3, b"16777217")
@example(3, b"1" * 400 + b"e-390")
@example(3, b"0." + b"0" * 70 + b"1e71")
@example(1, b"1e999")
@example(1, b"1" * 5000)
@example(2, b"01")
@example(0, b'"\xc3"')
def test_any_token_in_any_slot_reads_as_on_the_general_path(slot, token):
    text = with_slot(slot, token)
    assert by_template(text) == generally(text)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"aZ0_-.:/ ", "b" * 31, "c" * 62]), max_size=7).map("".join))
def test_any_host_gets_the_canonical_form_of_the_general_path(host):
    text = with_slot(0, json.dumps(host).encode())
    assert by_template(text) == generally(text)


@settings(max_examples=300)
@given(st.floats(0, 2.0**127, width=32), st.integers(6, 60), st.integers(-2, 2))
def test_a_number_near_the_middle_of_two_floats_rounds_as_on_the_general_path(low, digits, nudge):
    middle = (Decimal(low) + Decimal(float(np.nextafter(np.float32(low), np.float32("inf"))))) / 2
    near = middle + nudge * Decimal(10) ** (middle.adjusted() - digits)
    text = with_slot(3, f"{near:.{digits}e}".encode())
    assert by_template(text) == generally(text)


@given(st.integers(0, len(FORM % GOOD)), st.sampled_from([b"", b"\0", b" ", b"}", b"\0{}"]))
def test_a_text_cut_short_or_run_on_reads_as_on_the_general_path(length, tail):
    text = (FORM % GOOD)[:length] + tail
    assert by_template(text) == generally(text)


@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"separators": (",", ":")}])
@pytest.mark.parametrize("nested", [True, False])
def test_records_that_differ_only_in_values_skip_the_general_path(monkeypatch, options, nested):
    def record(number, value):
        features = {"a": value, "other": f"page {number}", "b": number}
        envelope = {"host": f"H{number}.example", "id": number, "feature_set": "set-1"}
        body = envelope | ({"features": features} if nested else features)
        return json.dumps(body, **options).encode()

    values = [0, -1.5, 2.1966412708976023e-09, "7", None, 1e30, 0.0011856770142912865, 33554470.0]
    decoder = JsonDecoder(["b", "a"], "set-1")
    decoder.decode(Messages.of_values([record(0, 0)]))
    monkeypatch.delattr(json_decoder, "read_record")
    batch = decoder.decode(Messages.of_values([record(*pair) for pair in enumerate(values)]))
    np.testing.assert_array_equal(batch.values[:, 1], np.array(values, np.float32))
    assert (batch.hosts[3], batch.ids[3], batch.values[3, 0]) == ("h3.example", 3, 3)


pieces = st.sampled_from(
    [
        *(b"word ", b"12345678", b'"', b"\\", b"\\n", b"\\x", b"\\u", b"00e9", b"\x01"),
        *(b"\xc3\xa9", b"\\ud83d", b"\\uDE00", b"\\u00zz"),
    ]
)


@settings(max_examples=500)
@given(st.lists(pieces, max_size=6).map(b"".join), st.sampled_from([b"terms", b"title"]))
def test_any_string_in_a_text_field_reads_as_on_the_general_path(content, field):
    form = b'{"host":"h.example","a":1,"%b":"%%b","id":1}' % field
    decoder = JsonDecoder(["a"], None, reads_terms=True)
    batch = decoder.decode(Messages.of_values([form % content, form % b"plain"]))
    try:
        expected = read_record(form % content).texts.get("terms", "").encode()
    except Unscorable as error:
        expected = error.reject
    assert batch.unscored.get(0, batch.terms[0]) == expected


@pytest.mark.parametrize("prefix", [b"", b"\0\0\0\0" + b"7", b'\0\0\0\0"'])
@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_escaped_texts_in_envelopes_skip_the_general_path(monkeypatch, prefix, ensure_ascii):
    def record(words):
        after = {"HOST": "h.example", "FEATURE_SET": "s", "A": 2, "TERMS": words, "title": words}
        event = {"before": None, "after": after, "op": "u"}
        wrapped = {"schema": {"optional": False}, "payload": event}
        return prefix + json.dumps(wrapped, ensure_ascii=ensure_ascii).encode()

    texts = ["", 'a "b"\n', "\u8d4c\u573a \N{SLOT MACHINE} " * 9]
    decoder = JsonDecoder(["a"], "s", reads_terms=True)
    decoder.decode(Messages.of_values([record("first")]))
    monkeypatch.delattr(json_decoder, "read_record")
    batch = decoder.decode(Messages.of_values(list(map(record, texts))))
    assert batch.terms == [text.encode() for text in texts]
    assert batch.values.tolist() == [[2]] * 3

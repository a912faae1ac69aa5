import base64
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import ValidationError

from spamicity.pages import Page, summarize
from stream.ingest import summarizer
from stream.ingest.documents import DEAD_LETTER_REASONS, pages_in
from stream.ingest.metrics import IngestMetrics
from tests.archives import warcs
from tests.test_schemas import validator

URL, HTML = "https://tea.example/green", "<title>Thé</title><p>Green tea, à la menthe"
NEW_YEAR = 1_767_225_600  # warcs.DATE
PLAIN = {"url": URL, "html": HTML}


def encoded(document):
    return document if isinstance(document, bytes | None) else json.dumps(document).encode()


def read(document):
    """The outcome, and the counts that are not zero."""
    metrics = IngestMetrics()
    outcome = summarizer.Summarizer(metrics).read(encoded(document), NEW_YEAR * 1000)
    counts = {
        sample.labels.get("reason", "pages"): sample.value
        for counter in (metrics.pages, metrics.left_out, metrics.dead_letters)
        for sample in counter.collect()[0].samples
        if sample.name.endswith("_total") and sample.value
    }
    return outcome, counts


def nutch(**fields):
    usual = {"id": [URL], "url": ["https://old.example/"], "content": ["Thé"], "boost": ["1.0"]}
    return usual | {"tstamp": ["Thu Jan 01 01:00:00 CET 2026"]} | fields


@pytest.mark.parametrize(
    "document",
    [
        PLAIN,
        PLAIN | {"status": None, "content_type": None, "fetched_at": None, "id": 7},
        PLAIN | {"status": "200", "content_type": "text/html; charset=latin-1"},
        PLAIN | {"fetched_at": NEW_YEAR},
        PLAIN | {"fetched_at": NEW_YEAR * 1000},
        PLAIN | {"fetched_at": "2026-01-01T02:00:00+02:00"},
        PLAIN | {"fetched_at": "2026-01-01 00:00:00"},
        {"schema": {}, "payload": PLAIN},
        {"before": None, "after": PLAIN, "op": "c"},
        b"\0\0\0\0\x07" + encoded(PLAIN),
        b"\xef\xbb\xbf" + encoded(PLAIN) + b"\r\n",
        nutch(binaryContent=[HTML]),
        nutch(binaryContent=[base64.b64encode(HTML.encode()).decode()]),
        nutch(binaryContent=[HTML], type=["html", "text/html", "text"]),
        warcs.response(URL, HTML),
        gzip.compress(warcs.response(URL, HTML), mtime=0),
    ],
)
def test_every_form_of_a_page_gives_the_same_summary(document):
    expected = summarize(Page(URL, HTML, fetched_at=NEW_YEAR))
    assert read(document) == (([expected], None), {"pages": 1})


@pytest.mark.parametrize(
    ("document", "reason", "cause"),
    [
        (b"<html>", "bad_json", "malformed"),
        (b"", "bad_json", "truncated"),
        (b'{"url": "http://a.example/", "html": "<p>\xe9"}', "bad_json", "UTF-8|utf-8"),
        (b'{"a":' * 100_000, "bad_json", "nested"),
        ({"html": HTML}, "bad_field", "url"),
        (PLAIN | {"html": 7}, "bad_field", "html"),
        (PLAIN | {"status": 0}, "bad_field", "status"),
        (PLAIN | {"fetched_at": "yesterday"}, "bad_field", "fetched_at"),
        (PLAIN | {"fetched_at": NEW_YEAR * 10**6}, "bad_field", "future"),
        (PLAIN | {"url": "tea"}, "bad_url", "'tea' is not a web address"),
        ({"url": URL, "body": HTML}, "no_html", "`html` is missing"),
        (PLAIN | {"html": "PHRpdGxlPg=="}, "no_html", "has no tag"),
        (nutch(), "no_html", "-addBinaryContent"),
        (warcs.response(URL, HTML)[:60], "damaged", "cut"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_unusable_message_is_a_dead_letter_that_names_the_cause(document, reason, cause):
    (summaries, fault), counts = read(document)
    assert (summaries, fault.reason, counts) == ([], reason, {reason: 1})
    assert any(words in fault.detail for words in cause.split("|"))


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ({"url": URL, "content_type": "image/png"}, "not_html"),
        (nutch(binaryContent=[base64.b64encode(b"%PDF-1.4").decode()]), "not_html"),
        ({"url": URL, "status": 503}, "other_status"),
        (PLAIN | {"url": "https://tea.example/robots.txt"}, "robots_txt"),
        (warcs.record("request", URL, b"GET / HTTP/1.1\r\n\r\n"), "not_a_response"),
        ({"before": PLAIN, "after": None, "op": "d"}, "deleted"),
        (None, "deleted"),
    ],
)
def test_what_a_crawl_meets_besides_pages_is_only_counted(document, reason):
    assert read(document) == (([], None), {reason: 1})


@pytest.mark.parametrize("start", ['<?xml version="1.0"?>', "Warning: no database", "\x00"])
def test_html_is_a_page_however_it_starts(start):
    assert read({"url": URL, "html": start + HTML})[0] == read(warcs.response(URL, start + HTML))[0]


def test_the_good_records_of_a_damaged_message_count():
    (summaries, fault), _ = read(warcs.page(URL, 5) + warcs.page(URL + "2", 5)[:60])
    assert (len(summaries), fault.reason) == (1, "damaged")


def test_a_bug_in_reading_one_page_does_not_stop_the_others(monkeypatch):
    monkeypatch.setattr(summarizer, "summarize", lambda page: 1 / 0)
    assert read(PLAIN)[1] == {"internal_error": 1}


_values = st.none() | st.integers() | st.floats() | st.text() | st.lists(st.text(), max_size=2)
_names = st.sampled_from([*PLAIN, "status", "fetched_at", "location", "id", "binaryContent"])


@given(st.binary() | st.dictionaries(_names, _values).map(lambda fields: PLAIN | fields))
def test_any_message_is_counted_once_under_a_known_reason(document):
    (_, fault), counts = read(document)
    assert sum(counts.values()) == 1
    assert fault is None or fault.reason in DEAD_LETTER_REASONS.keys() - {"internal_error"}


def test_the_schema_names_every_field_that_is_read():
    fields = {"status": 301, "content_type": "text/html", "fetched_at": 5, "location": "/black"}
    document, schema = PLAIN | fields, validator("page")
    schema.validate(document)
    assert document.keys() == schema.schema["properties"].keys()
    assert list(pages_in(encoded(document), 0)) == [Page(URL, HTML, "text/html", 301, 5, "/black")]
    with pytest.raises(ValidationError):
        schema.validate({"html": HTML})

"""Read what a WARC record captured: a page, a revisit of a page, or nothing that we can use."""

import io
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from spamicity.archives.bodies import decoded_body
from spamicity.archives.compression import Damage
from spamicity.archives.records import MAX_BLOCK_BYTES, MAX_HEADER_BYTES, Record, read_records
from spamicity.pages import Page

UNREADABLE = {
    "damaged": "the archive is cut or damaged there",
    "bad_url": "the address is not a valid web address",
    "bad_response": "the HTTP status line or headers cannot be read",
    "bad_body": "the body's compression is damaged",
}
"""These reasons mean that a page may be lost."""

LEFT_OUT = {
    "no_original": "a revisit whose original is in none of the archives",
    "stray_segment": "a segment that does not follow its record's start",
    "not_html": "an image or another file that is not HTML",
    "other_status": "an HTTP status such as 403 or 500",
    "robots_txt": "robots.txt",
    "not_a_response": "a request, metadata or a DNS lookup",
}
"""These reasons mean that a record holds no page."""

_HTTP_BLOCK = "application/http"
_INTERIM_STATUSES = (100, 102, 103)
_MAX_INTERIM_RESPONSES = 8

# Browsers forgive stray bytes before the line, any letter case, odd spaces and a missing status.
_match_status_line = re.compile(
    rb"[\s\0\xef\xbb\xbf]{0,64}HTTP(?:/\d(?:\.\d)?)?[ \t]*(\d{3}(?!\d)|(?=[a-z\r\n]))", re.I
).match
_find_blank_line = re.compile(rb"\n\r?\n").search
_find_headers = re.compile(
    rb"\n(content-type|content-encoding|transfer-encoding|location)[ \t]*:(.*(?:\n[ \t].*)*)", re.I
).findall
_has_other_scheme = re.compile(r"(?!https?:)[a-z][a-z0-9+-]*:", re.IGNORECASE).match


class Skipped(NamedTuple):
    """A record that gives no page."""

    reason: str
    """A key of UNREADABLE or LEFT_OUT."""

    @property
    def description(self) -> str:
        return (UNREADABLE | LEFT_OUT)[self.reason]


class Revisit(NamedTuple):
    """A capture that had the same content as an earlier one, so the crawler did not store it."""

    url: str
    fetched_at: float
    digest: str
    original_url: str
    original_fetched_at: float


class _Response(NamedTuple):
    status: int
    headers: dict[bytes, str]
    body: bytes


def pages_in(data: bytes) -> Iterator[Page | Skipped]:
    """Yield a page or a reason for each WARC record in the bytes, which may be compressed.

    `summarize` may still refuse a page, such as an image. A revisit gives `no_original`.
    """
    for record in read_records(io.BytesIO(data).read):
        capture = Skipped("damaged") if isinstance(record, Damage) else capture_of(record)
        yield Skipped("no_original") if isinstance(capture, Revisit) else capture


def capture_of(record: Record) -> Page | Revisit | Skipped:
    """Read the HTTP response or the resource in a record."""
    headers = record.headers
    kind = headers.get("warc-type", "").lower()
    url = _url(headers.get("warc-target-uri", ""))
    if kind == "continuation":
        return Skipped("stray_segment")
    if kind not in ("response", "resource", "revisit") or _has_other_scheme(url):
        return Skipped("not_a_response" if kind else "damaged")
    response = _response_in(record, kind)
    if response is None:
        return Skipped("bad_response")
    status, http_headers, stored = response
    fetched_at = _seconds(headers.get("warc-date", ""))
    content_type = http_headers.get(b"content-type", "")
    if kind == "revisit" and (200 <= status < 300 or status == 304):
        if content_type and "html" not in content_type.lower():
            return Skipped("not_html")
        original_url = _url(headers.get("warc-refers-to-target-uri", "")) or url
        original_date = _seconds(headers.get("warc-refers-to-date", ""))
        return Revisit(url, fetched_at, payload_digest(record), original_url, original_date)
    body: bytes | None = b""
    if 200 <= status < 300:
        codings = [http_headers.get(b"content-encoding"), http_headers.get(b"transfer-encoding")]
        body = decoded_body(stored, ",".join(filter(None, codings)))
    if body is None:
        return Skipped("bad_body")
    location = http_headers.get(b"location", "")
    return Page(url, body, content_type, status, fetched_at, location, _is_cut(record))


def payload_digest(record: Record) -> str:
    """Return the crawler's digest of the body, by which a revisit names its original."""
    return record.headers.get("warc-payload-digest", "")


def _is_cut(record: Record) -> bool:
    """Tell whether the crawler or our reader kept only the start of a record."""
    is_partial = "warc-truncated" in record.headers or record.flaw == "missing_segment"
    return is_partial or len(record.block) >= MAX_BLOCK_BYTES


def _response_in(record: Record, kind: str) -> _Response | None:
    block_type = record.headers.get("content-type", "")
    if kind == "revisit" and not record.block:
        return _Response(200, {}, b"")
    is_http = block_type.lower().startswith(_HTTP_BLOCK)
    if kind != "resource" and not is_http:  # Some writers leave the label out or get it wrong.
        is_http = not block_type or bool(_match_status_line(record.block))
    if not is_http:
        return _Response(200, {b"content-type": block_type}, record.block)
    response = _parse_response(record.block)
    for _ in range(_MAX_INTERIM_RESPONSES):  # Crawlers store 103 Early Hints with the real answer.
        if response and response.status in _INTERIM_STATUSES:
            response = _parse_response(response.body)
    return response


def _parse_response(block: bytes) -> _Response | None:
    status_line = _match_status_line(block)
    if not status_line:
        is_bare_html = block[:64].lstrip().startswith(b"<")  # HTTP/0.9 has only a body.
        return _Response(200, {}, block) if is_bare_html else None
    blank_line = _find_blank_line(block, status_line.end(), MAX_HEADER_BYTES)
    if not blank_line and (len(block) > MAX_HEADER_BYTES or not block.endswith(b"\n")):
        return None
    body_start = blank_line.end() if blank_line else len(block)
    headers: dict[bytes, str] = {}
    for spelling, stored in _find_headers(block, status_line.end(), body_start):
        name, value = spelling.lower(), stored.strip().decode(errors="replace")
        if name.endswith(b"-encoding") and name in headers:
            value = f"{headers[name]},{value}"
        headers[name] = value
    return _Response(int(status_line[1] or 200), headers, block[body_start:])


def _url(header: str) -> str:
    """Remove the angle brackets that Wget writes, following a slip in WARC 1.0."""
    return header.strip("<>")


def _seconds(date: str) -> float:
    """Convert a WARC date to seconds since 1970. A missing or invalid date counts as the oldest."""
    try:
        moment = datetime.fromisoformat(date)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return 0.0

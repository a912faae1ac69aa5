"""Read the pages in one Kafka message: a JSON document, one of Nutch's, or WARC records."""

import base64
import codecs
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

import msgspec

from spamicity.archives import captures
from spamicity.pages import Page
from spamicity.records.envelopes import UNREADABLE, Fields, unwrap
from spamicity.verdicts import Unscorable

DEAD_LETTER_REASONS = {
    "bad_json": "the message is neither a JSON object nor a WARC record",
    "bad_field": "a field is missing, or has a value of the wrong kind",
    "no_html": "the document holds no HTML",
    **captures.UNREADABLE,
    "internal_error": "reading the page failed, which is a bug",
}
LEFT_OUT_REASONS = {
    **captures.LEFT_OUT,
    "no_original": "a revisit record, which holds no body",
    "deleted": "a message without a value, or a change event that deletes a row",
}

_WARC_STARTS = (b"WARC/", b"\x1f\x8b", b"\x28\xb5\x2f\xfd")  # It may be in gzip or zstd.
_LARGEST_TIME_IN_SECONDS = 1e11  # A greater number counts milliseconds.
_MOST_SECONDS_AHEAD = 86_400


class Unusable(NamedTuple):
    """A message, or a record in it, gives no page."""

    reason: str
    """A key of DEAD_LETTER_REASONS or LEFT_OUT_REASONS."""
    detail: str = ""


class _Document(msgspec.Struct, gc=False):
    url: str
    html: str | None = None
    status: Annotated[int, msgspec.Meta(ge=100, le=999)] | None = None
    content_type: str | None = None
    fetched_at: float | str | None = None
    location: str | None = None


class _NutchDocument(msgspec.Struct, gc=False, rename="camel"):
    """Nutch's `indexer-kafka` writes each field as an array of strings, in no order."""

    id: tuple[str]
    """The address that was fetched. `url` may be one that redirects to it."""
    binary_content: tuple[str] | None = None
    type: tuple[str, ...] = ()


_decode_document = msgspec.json.Decoder(_Document, strict=False).decode
_decode_nutch_document = msgspec.json.Decoder(_NutchDocument).decode


def pages_in(value: bytes | None, sent_at: float) -> Iterator[Page | Unusable]:
    """Yield what a message holds. A document with no time of its own was fetched at `sent_at`."""
    if value is None:
        yield Unusable("deleted")
    elif value.startswith(_WARC_STARTS):
        for capture in captures.pages_in(value):
            if isinstance(capture, Page):
                yield capture
            else:
                yield Unusable(capture.reason, capture.description)
    else:
        yield _read_json(value.removeprefix(codecs.BOM_UTF8), sent_at)


def _read_json(value: bytes, sent_at: float) -> Page | Unusable:
    try:
        return _page_of(_decode_document(value), sent_at)
    except UNREADABLE:
        pass  # Most documents are plain, so only the others are read twice.
    try:
        fields, is_deleted = unwrap(value)
        return Unusable("deleted") if is_deleted else _read_fields(fields, sent_at)
    except Unscorable as error:
        return Unusable("bad_json", error.reject.detail)
    except msgspec.ValidationError as error:
        return Unusable("bad_field", str(error))
    except UNREADABLE as error:
        return Unusable("bad_json", str(error))


def _read_fields(fields: Fields, sent_at: float) -> Page | Unusable:
    document = msgspec.json.encode(fields)
    if bytes(fields.get("id", b"")).startswith(b"["):
        return _page_of_nutch(_decode_nutch_document(document), sent_at)
    return _page_of(_decode_document(document), sent_at)


def _page_of(document: _Document, sent_at: float) -> Page | Unusable:
    status = document.status or 200
    content_type = document.content_type or ""
    if document.html is None and status == 200 and (not content_type or "html" in content_type):
        return Unusable("no_html", "the field `html` is missing")
    if document.html and not content_type and 200 <= status < 300:
        if "<" not in document.html:  # This is a producer's mistake, such as base64.
            return Unusable("no_html", "the field `html` has no tag")
        content_type = "text/html"  # Real pages also start with text or with `<?xml`.
    fetched_at = sent_at
    if document.fetched_at is not None:
        try:
            fetched_at = _seconds(document.fetched_at)
        except (ValueError, OverflowError) as error:
            return Unusable("bad_field", f"`fetched_at` is not a valid time: {error!s:.200}")
    body, location = document.html or "", document.location or ""
    return Page(document.url, body, content_type, status, fetched_at, location)


def _seconds(moment: float | str) -> float:
    """Convert ISO 8601, seconds or milliseconds to seconds since 1970."""
    if isinstance(moment, str):
        date = datetime.fromisoformat(moment)
        seconds = (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
    else:
        seconds = moment / 1000 if moment > _LARGEST_TIME_IN_SECONDS else moment
    if seconds > time.time() + _MOST_SECONDS_AHEAD:  # No later capture could replace this one.
        raise ValueError(f"{moment} is in the future")
    return seconds


def _page_of_nutch(document: _NutchDocument, sent_at: float) -> Page | Unusable:
    if document.binary_content is None:
        return Unusable("no_html", "run `nutch index` with -addBinaryContent -base64")
    body: bytes | str = document.binary_content[0]
    with suppress(ValueError):  # Without -base64 it is the page's text.
        body = base64.b64decode(body, validate=True)
    # The plugin `index-more` gives the type and its two halves.
    content_type = max(document.type, key=len, default="")
    return Page(document.id[0], body, content_type, fetched_at=sent_at)

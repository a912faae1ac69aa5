"""What a crawler got from one address, and how that becomes HTML in UTF-8."""

import codecs
import re
from typing import NamedTuple

from w3lib.encoding import html_encoding, to_unicode

from spamicity.errors import SpamicityError

MAX_PAGE_BYTES = 8 << 20
"""A longer page is cut here, and the feature `truncated` says so."""

_UNKNOWN_TYPES = ("", "*/*", "unknown/unknown", "application/unknown")
_starts_with_tag = re.compile(rb"\s*+<(?:[a-zA-Z]|!)").match


class Page(NamedTuple):
    """One capture of an address. It may also be a redirect, or say that a page is gone."""

    url: str
    body: bytes | str = b""
    """The body without its HTTP codings, such as gzip. A str is taken as already decoded."""
    content_type: str = ""
    status: int = 200
    fetched_at: float = 0.0
    """Seconds since 1970."""
    location: str = ""
    """Where a redirect leads."""
    is_cut: bool = False
    """This is true if the crawler kept only the start of the body."""


class Html(NamedTuple):
    data: bytes
    is_xml: bool
    is_cut: bool


class NotAPage(SpamicityError):
    """A capture says nothing about its host's pages.

    `reason` is `bad_url`, `robots_txt`, `other_status` or `not_html`.
    """

    def __init__(self, reason: str, message: str = "") -> None:
        super().__init__(message or reason)
        self.reason = reason


def html_of(page: Page) -> Html:
    """Return the first MAX_PAGE_BYTES of a page in UTF-8, or raise NotAPage if it is not HTML."""
    media_type = page.content_type.partition(";")[0].strip().lower()
    if media_type not in _UNKNOWN_TYPES and "html" not in media_type:
        raise NotAPage("not_html", f"{media_type[:100]!r} is not HTML")
    body = page.body[:MAX_PAGE_BYTES]
    if isinstance(body, str):
        html = body.encode(errors="replace")
    else:
        encoding = html_encoding(page.content_type, body)
        html = body if encoding == "utf-8" else to_unicode(body, encoding).encode()
    html = html.removeprefix(codecs.BOM_UTF8)
    if media_type in _UNKNOWN_TYPES and not _starts_with_tag(html):
        raise NotAPage("not_html", "the body has no type, and does not start like HTML")
    is_cut = page.is_cut or len(page.body) > MAX_PAGE_BYTES
    return Html(html, media_type == "application/xhtml+xml", is_cut)

"""What a crawler got from one address, and how that becomes HTML in UTF-8."""

from typing import NamedTuple

from resiliparse.parse.encoding import detect_encoding

from spamicity.errors import SpamicityError

MAX_PAGE_BYTES = 8 << 20
"""A longer page is cut here, and the feature `truncated` says so."""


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


class NotAPage(SpamicityError):
    """A capture says nothing about its host's pages.

    `reason` is `bad_url`, `robots_txt`, `other_status` or `not_html`.
    """

    def __init__(self, reason: str, message: str = "") -> None:
        super().__init__(message or reason)
        self.reason = reason


def html_of(page: Page) -> bytes:
    """Return the page's HTML in UTF-8, or raise NotAPage."""
    if page.content_type and "html" not in page.content_type.lower():
        raise NotAPage("not_html")
    if isinstance(page.body, str):
        return page.body.encode(errors="replace")
    return page.body.decode(detect_encoding(page.body, from_html_meta=True), "replace").encode()

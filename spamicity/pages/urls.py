"""Which host and page an address means, and how near to its site's root that page is."""

import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urljoin

from spamicity.hosts import BadHost, canonical_host

_MAX_URL_LENGTH = 8192
_split_url = re.compile(r"((?:https?:)?//[^/?#\\]*)([^#]*)", re.IGNORECASE).match
_is_index_page = re.compile(r"/(?:index|default|home)(?:\.\w+)?", re.IGNORECASE).fullmatch


class Address(NamedTuple):
    """A URL without its scheme, so that the HTTP and HTTPS forms of a page are one page."""

    host: str
    path: str
    """The path with the query."""


def address_of(url: str) -> Address | None:
    """Return the host and path of a web address, or None for anything else."""
    parts = _split_url(url[:_MAX_URL_LENGTH])
    with suppress(BadHost):
        if parts:
            return Address(canonical_host(parts[1]), "/" + unquote(parts[2]).removeprefix("/"))
    return None


def redirect_target(url: str, location: str) -> Address | None:
    with suppress(ValueError):
        return address_of(urljoin(url, location))
    return None


def distance_from_root(path: str) -> int:
    """Rank the root first, then its index page, then by one step for each folder and query."""
    if path == "/":
        return 0
    if _is_index_page(path):
        return 1
    folders, _, query = path.partition("?")
    return 2 + folders.rstrip("/").count("/") + bool(query)

"""Which host and page an address means, and how near to its site's root that page is."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urljoin

from spamicity.hosts import BadHost, canonical_host

_MAX_URL_LENGTH = 8192
_split_url = re.compile(r"((?:https?:)?//[^/?#\\]*)([^#]*)", re.IGNORECASE).match
_has_scheme = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*+:").match
_is_index_page = re.compile(r"/(?:index|default|home)(?:\.\w+)?", re.IGNORECASE).fullmatch


class Address(NamedTuple):
    """Without the scheme, so that the HTTP and HTTPS forms of a page are one page."""

    host: str
    path: str
    """With the query."""


def address_of(url: str) -> Address | None:
    """None for anything but a web address."""
    if len(url) > _MAX_URL_LENGTH or not (parts := _split_url(url)):
        return None
    host = _host_of(parts[1])
    return Address(host, "/" + unquote(parts[2]).removeprefix("/")) if host else None


def redirect_target(url: str, location: str) -> Address | None:
    with suppress(ValueError):
        return address_of(urljoin(url, location))
    return None


def linked_host(href: str, base_host: str) -> str | None:
    """None for a link that leads to no other web page, such as `#top` or `mailto:`."""
    href = href.strip()
    if parts := _split_url(href):
        return _host_of(parts[1][:_MAX_URL_LENGTH])
    return None if not href or href[0] == "#" or _has_scheme(href) else base_host


def distance_from_root(path: str) -> int:
    """The root, then its index page, then one step for each folder and one for a query."""
    if path == "/":
        return 0
    if _is_index_page(path):
        return 1
    folders, _, query = path.partition("?")
    return 2 + folders.rstrip("/").count("/") + bool(query)


@lru_cache(maxsize=4096)
def _host_of(origin: str) -> str | None:
    with suppress(BadHost):
        # Twice, as http://name:443 gives name:443, which readers of a record take for name.
        return canonical_host(canonical_host(origin))
    return None

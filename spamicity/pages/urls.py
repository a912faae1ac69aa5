"""Which host and page an address means, and how near to its site's root that page is."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from ada_url import join_url, normalize_url

from spamicity.hosts import BadHost, canonical_host

_MAX_URL_LENGTH = 8192
_split_normal_url = re.compile(r"(https?)://(?:[^/@]*@)?([^/]+)([^#]*)").match
# Most addresses are written as a browser writes them, and these patterns spare them the parser.
# A last label that starts with a digit could be part of an IP address.
PLAIN_HOST = r"(?:[a-z0-9-]{1,50}+\.){1,4}+[a-z][a-z0-9-]{0,30}+"
_match_plain_url = re.compile(
    rf"https?://({PLAIN_HOST})((?:/(?!\.)[\w.,=&-]*+)++)", re.ASCII
).fullmatch
_has_other_scheme = re.compile(r"(?!https?:)[a-z]++:", re.IGNORECASE | re.ASCII).match
_is_index_page = re.compile(r"/(?:index|default|home)(?:\.\w+)?", re.IGNORECASE).fullmatch


class Address(NamedTuple):
    """A web address. The host and path tell pages apart, so HTTP and HTTPS give one page."""

    host: str
    path: str
    """The path with the query, and with percent signs decoded."""
    url: str
    """The address as a browser writes it, in ASCII, without a user and password."""


def address_of(url: str, base: str = "") -> Address | None:
    """Read an HTTP or HTTPS address as a browser does. Anything else gives None."""
    plain = _match_plain_url(url)
    if plain and len(url) <= _MAX_URL_LENGTH:
        return Address(plain[1], plain[2], url)
    try:
        parts = _split_normal_url(join_url(base, url) if base else normalize_url(url))
        if not parts:
            return None
        scheme, authority, path = parts[1], parts[2], parts[3][:_MAX_URL_LENGTH]
        return Address(canonical_host(authority), unquote(path), f"{scheme}://{authority}{path}")
    except (ValueError, BadHost):
        return None


def linked_host(href: str, scheme: str, base_host: str) -> str | None:
    """Return the host that a link leads to, or None if it is no web address, as `mailto:` is."""
    if not href:
        return base_host
    if _has_other_scheme(href):
        return None
    address = address_of(href, f"{scheme}://{base_host}/")
    return address.host if address else None


def distance_from_root(path: str) -> int:
    """Rank the root first, then its index page, then by one step for each folder and query."""
    if path == "/":
        return 0
    if _is_index_page(path):
        return 1
    folders, _, query = path.partition("?")
    return 2 + folders.rstrip("/").count("/") + bool(query)

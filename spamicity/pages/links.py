"""Where a page's links, frames, scripts and refresh lead."""

import html
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spamicity.hosts import is_public_suffix, registered_domain
from spamicity.kernels import Int32s, kernel
from spamicity.pages.counting import SALT, count_at_first_place
from spamicity.pages.hashes import mix
from spamicity.pages.html import output
from spamicity.pages.html.characters import NEWLINE
from spamicity.pages.html.parser import Document
from spamicity.pages.urls import PLAIN_HOST, Address, linked_host
from spamicity.pages.words import as_str

_LINK, _FRAME, _SCRIPT, _BASE = map(chr, (output.LINK, output.FRAME, output.SCRIPT, output.BASE))
_REFRESH = "r"
_MAX_PARENTS = 4
_match_refresh = re.compile(
    r"""\s*+[\d.]++[\s;,]++(?:url\s*+=\s*+)?["']?([^"']+)""", re.IGNORECASE
).match
# `html.unescape` fails on thousands of digits. Eight already stand for no character.
_shorten_numbers = re.compile(r"&#0*([0-9]{1,8})[0-9]*").sub
_find_origins = re.compile(rf"(.)(?:(?:https?:)?//({PLAIN_HOST})[/?]?|(.*))\n").findall

_Origin = tuple[str, str, str]
"""A kind, and then either a plain host or else the start of the address as it was written."""


class Links(NamedTuple):
    total: int
    external: int
    external_hosts: int
    external_frames: int
    external_scripts: int
    redirects_away: bool
    domains: list[str]
    """The other registered domains that the page leads to or loads from, the commonest first."""


def links_of(document: Document, address: Address) -> Links:
    """Resolve a page's addresses as a browser does. `www.` does not make another host."""
    origins, counts = _origins_in(document)
    scheme = address.url.partition(":")[0]
    base_host = _base_host(origins, scheme, address.host)
    site = address.host.removeprefix("www.")
    own_hosts = site, f"www.{site}"

    total, linked_hosts = 0, set()
    external = {_LINK: 0, _FRAME: 0, _SCRIPT: 0, _REFRESH: 0}
    domains: dict[str, int] = {}
    for (kind, plain_host, href), count in zip(origins, counts, strict=True):
        host = plain_host or linked_host(href, scheme, base_host)
        if not host or kind == _BASE:
            continue
        if kind == _LINK:
            total += count
            linked_hosts.add(host)
        if host not in own_hosts:
            external[kind] += count
            domain = domain_of(host)
            domains[domain] = domains.get(domain, 0) + count
    domains.pop(domain_of(address.host), None)
    return Links(
        total,
        external[_LINK],
        len(linked_hosts.difference(own_hosts)),
        external[_FRAME],
        external[_SCRIPT],
        external[_REFRESH] > 0,
        sorted(domains, key=domains.__getitem__, reverse=True),
    )


def _origins_in(document: Document) -> tuple[list[_Origin], list[int]]:
    """Return a page's distinct origins, and how often each occurs."""
    distinct, line_counts = _distinct_lines(document.origins, SALT)
    lines, counts = as_str(distinct), line_counts.tolist()
    refresh = _target_of(document.refresh) if document.refresh else ""
    if refresh:
        lines += f"{_REFRESH}{refresh}\n"
        counts.append(1)
    return _find_origins(lines), counts


def _base_host(origins: list[_Origin], scheme: str, own_host: str) -> str:
    """Return the host of relative links, which the first `<base>` may change."""
    for kind, plain_host, href in origins:
        if kind == _BASE:
            return plain_host or linked_host(href, scheme, own_host) or own_host
    return own_host


def _target_of(refresh: bytes) -> str:
    """Return the address in the content of a meta refresh, without line breaks."""
    content = _shorten_numbers(r"&#\1", refresh.decode(errors="replace"))
    parts = _match_refresh(html.unescape(content))
    return parts[1].replace("\n", "") if parts else ""


@kernel
def _distinct_lines(text: Int32s, salt: int) -> tuple[Int32s, Int32s]:
    """Keep the first of each line, and count them. Most of a page's links share a few origins."""
    hashes, starts = np.empty(len(text), np.int64), np.empty(len(text) + 1, np.int64)
    lines, value, starts[0] = 0, salt, 0
    for at, character in enumerate(text):
        value = mix(value, character)
        if character == NEWLINE:
            hashes[lines], starts[lines + 1] = value, at + 1
            lines, value = lines + 1, salt
    counts = count_at_first_place(hashes[:lines], salt)
    distinct, length, kept = np.empty(len(text), np.int32), 0, 0
    for line in range(lines):
        if counts[line]:
            for character in text[starts[line] : starts[line + 1]]:
                distinct[length] = character
                length += 1
            counts[kept] = counts[line]
            kept += 1
    return distinct[:length], counts[:kept]


def domain_of(host: str) -> str:
    """Return a host's registered domain. Looking up its parent lets siblings share the work."""
    has_port_or_is_address = not host[-1].isalpha()
    if has_port_or_is_address or host.count(".") > _MAX_PARENTS:
        return registered_domain(host)
    return _domain_unless_suffix(host.partition(".")[2]) or host


@lru_cache(maxsize=1 << 15)
def _domain_unless_suffix(name: str) -> str | None:
    return domain_of(name) if name and not is_public_suffix(name) else None

"""Where a page's links, frames, scripts and refresh lead."""

import html
import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from spamicity.hosts import is_public_suffix, registered_domain
from spamicity.pages.html import output
from spamicity.pages.html.parser import Document
from spamicity.pages.urls import Address, linked_host
from spamicity.pages.words import as_str

_LINK, _FRAME, _SCRIPT, _BASE = map(chr, (output.LINK, output.FRAME, output.SCRIPT, output.BASE))
_REFRESH = "r"
_MAX_PARENTS = 4
_match_refresh = re.compile(
    r"""\s*+[\d.]++[\s;,]++(?:url\s*+=\s*+)?["']?([^"']+)""", re.IGNORECASE
).match
_find_base = re.compile(f"\n{_BASE}(.*)").search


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
    lines = as_str(document.origins)
    origins = Counter(lines.split("\n")[:-1])
    refresh = _match_refresh(html.unescape(document.refresh.decode(errors="replace")))
    if refresh:
        origins[_REFRESH + refresh[1]] = 1
    scheme, base = address.url.partition(":")[0], _find_base("\n" + lines)
    base_host = linked_host(base[1] if base else "", scheme, address.host) or address.host
    site = address.host.removeprefix("www.")
    own_hosts = site, f"www.{site}"

    total, linked_hosts = 0, set()
    external = {_LINK: 0, _FRAME: 0, _SCRIPT: 0, _REFRESH: 0}
    domains: dict[str, int] = {}
    for origin, count in origins.items():
        kind, host = origin[0], linked_host(origin[1:], scheme, base_host)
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


def domain_of(host: str) -> str:
    """Return a host's registered domain. Looking up its parent lets siblings share the work."""
    has_port_or_is_address = not host[-1].isalpha()
    if has_port_or_is_address or host.count(".") > _MAX_PARENTS:
        return registered_domain(host)
    return _domain_unless_suffix(host.partition(".")[2]) or host


@lru_cache(maxsize=1 << 15)
def _domain_unless_suffix(name: str) -> str | None:
    return domain_of(name) if name and not is_public_suffix(name) else None

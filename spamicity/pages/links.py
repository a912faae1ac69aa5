"""Where a page's links, frames, scripts and refresh lead."""

import html
import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from spamicity.hosts import registered_domain
from spamicity.pages.html.output import BASE, FRAME, HIDDEN_LINK, LINK, SCRIPT
from spamicity.pages.html.parser import Document
from spamicity.pages.urls import Address, linked_host
from spamicity.pages.words import as_str

_match_refresh = re.compile(
    r"""\s*+[\d.]++[\s;,]++(?:url\s*+=\s*+)?["']?([^"']+)""", re.IGNORECASE
).match
_REFRESH = "r"
_LINKS = chr(LINK) + chr(HIDDEN_LINK)

domain_of = lru_cache(maxsize=1 << 14)(registered_domain)


class Links(NamedTuple):
    total: int
    external: int
    hidden_external: int
    external_hosts: int
    external_frames: int
    external_scripts: int
    redirects_away: bool
    domains: list[str]
    """The other registered domains that the page leads to or loads from, the commonest first."""


def links_of(document: Document, address: Address) -> Links:
    """Resolve a page's addresses as a browser does. `www.` does not make another host."""
    origins = Counter(as_str(document.origins).split("\n")[:-1])
    refresh = _match_refresh(html.unescape(document.refresh.decode(errors="replace")))
    if refresh:
        origins[_REFRESH + refresh[1]] = 1
    scheme, host = address.url.partition(":")[0], address.host
    base = next((origin[1:] for origin in origins if origin[0] == chr(BASE)), "")
    base_host = linked_host(base, scheme, host) or host
    site = host.removeprefix("www.")
    total, hosts = 0, set()
    external = dict.fromkeys((*_LINKS, chr(FRAME), chr(SCRIPT), _REFRESH), 0)
    domains: dict[str, int] = {}
    for origin, count in origins.items():
        kind, target = origin[0], linked_host(origin[1:], scheme, base_host)
        if not target or kind not in external:
            continue
        total += count * (kind in _LINKS)
        if target.removeprefix("www.") != site:
            external[kind] += count
            domain = domain_of(target)
            domains[domain] = domains.get(domain, 0) + count
            if kind in _LINKS:
                hosts.add(target)
    domains.pop(domain_of(host), None)
    return Links(
        total,
        external[chr(LINK)] + external[chr(HIDDEN_LINK)],
        external[chr(HIDDEN_LINK)],
        len(hosts),
        external[chr(FRAME)],
        external[chr(SCRIPT)],
        external[_REFRESH] > 0,
        sorted(domains, key=domains.__getitem__, reverse=True),
    )

"""Canonical host names. One host must have one key, or compaction keeps stale verdicts."""

import ipaddress
import re
import reprlib
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import ada_url
from publicsuffixlist import PSLFILE, PublicSuffixList

from spamicity.errors import SpamicityError

MAX_NAME_LENGTH, MAX_LABEL_LENGTH = 253, 63
_MAX_ORIGIN_LENGTH = 8192
_DEFAULT_PORTS = (None, 80, 443)  # Whatever the scheme, which the canonical form forgets.

# They give their users subdomains or pages, but the Public Suffix List does not always say so.
_PLATFORMS = (
    *("blog.fc2.com", "blog.jp", "blogfa.com", "canalblog.com", "dreamwidth.org", "exblog.jp"),
    *("fandom.com", "fc2.com", "feedburner.com", "feeds.feedburner.com", "ghost.io", "itch.io"),
    *("hashnode.dev", "jimdo.com", "jimdofree.com", "livejournal.com", "mataroa.blog"),
    *("medium.com", "micro.blog", "narod.ru", "neocities.org", "over-blog.com", "pixnet.net"),
    *("seesaa.net", "squarespace.com", "substack.com", "tistory.com", "tripod.com", "tumblr.com"),
    *("typepad.com", "ucoz.com", "ucoz.ru", "webnode.page", "weebly.com", "wordpress.com"),
)

# Wider than the standards allow, because real hosts have underscores and stray hyphens.
_LABEL = rf"[a-z0-9_-]{{1,{MAX_LABEL_LENGTH}}}+"
is_plain_name = re.compile(rf"{_LABEL}(?:\.{_LABEL})*+").fullmatch
_match_web_address = re.compile(r"https?://([^/?#]*)").match
_match_up_to_path = re.compile(r"[^/]*//[^/?#]*").match
_has_scheme = re.compile(r"(?:[a-zA-Z][a-zA-Z0-9+.-]*:)?//").match
# urlsplit drops tabs and newlines, and reads a backslash otherwise than browsers do.
_has_unsafe_character = re.compile(r"[\x00-\x20\\]").search


class BadHost(SpamicityError):
    """The text names no host."""


def canonical_host(text: str) -> str:
    """Give the one key of a host, from its name or a URL. Raises BadHost.

    The key is in lower case and punycode, without scheme, path, trailing dot or default port.
    """
    if len(text) <= MAX_NAME_LENGTH and is_plain_name(text):
        return text
    url = _match_web_address(text)
    if url and len(url[1]) <= MAX_NAME_LENGTH and is_plain_name(url[1]):
        return url[1]
    try:
        return _host_of_url(text.strip())
    except ValueError:
        raise BadHost(f"{reprlib.repr(text)} is not a host name") from None


def without_port(host: str) -> str:
    """Give the name or address in a canonical host."""
    return host if host.endswith("]") else host.rsplit(":", 1)[0]


def registered_domain(host: str) -> str:
    """Give example.co.uk for www.example.co.uk:81. An address or a suffix stands for itself."""
    name = without_port(host)
    return name if is_address(name) else _suffixes().privatesuffix(name) or name


def is_public_suffix(name: str) -> bool:
    """Tell whether unrelated owners hold the names under this one, as under co.uk or github.io."""
    return not is_address(name) and _suffixes().privatesuffix(name) is None


def is_shared_domain(name: str) -> bool:
    """Tell whether any hosts under this name belong to tenants, and not to its owner."""
    return name in _domains_with_tenants() or is_public_suffix(name)


def is_address(name: str) -> bool:
    """Tell whether a canonical name without a port is an IP address."""
    return name.endswith("]") or name.rpartition(".")[2].isdigit()


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList()


@cache
def _domains_with_tenants() -> frozenset[str]:
    """Collect the well-known platforms, and every domain above a public suffix."""
    lines = Path(PSLFILE).read_text(encoding="utf-8").splitlines()
    suffixes = [line.split(".") for line in lines if line and not line.startswith(("//", "!"))]
    above = {".".join(labels[start:]) for labels in suffixes for start in range(1, len(labels))}
    return frozenset(above | set(_PLATFORMS))


def _host_of_url(text: str) -> str:
    origin = _match_up_to_path(text if _has_scheme(text) else f"//{text}")
    if not origin or len(origin[0]) > _MAX_ORIGIN_LENGTH or _has_unsafe_character(origin[0]):
        raise ValueError(text)
    parts = urlsplit(origin[0])
    if parts.username is not None and not parts.scheme:  # An e-mail address, not a site.
        raise ValueError(text)
    authority = parts.netloc.rpartition("@")[2]
    if authority.startswith("["):
        name = f"[{ipaddress.IPv6Address((parts.hostname or '').partition('%')[0])}]"
    else:
        name = _ascii_name(authority.partition(":")[0])
    if parts.port in _DEFAULT_PORTS:
        return name
    return f"{name}:{parts.port}"


def _ascii_name(written: str) -> str:
    """Decode percent signs and encode other scripts, as a browser does."""
    is_plain = written.isascii() and "%" not in written
    name = written.lower() if is_plain else ada_url.URL(f"http://{written}").hostname
    name = name.removesuffix(".")
    if len(name) > MAX_NAME_LENGTH or not is_plain_name(name):
        raise ValueError(name)
    return name

"""Read lists of sites as they are published: plain, hosts files, uBlacklist, AdBlock, URLs, CSV.

Each line is read by itself, so no format needs to be named. A line that says less than "this whole
site" is left out and counted, since a wrong label or block costs more than a missing one.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar
from zipfile import BadZipFile

from spamicity.errors import SpamicityError, counted
from spamicity.hosts import BadHost, canonical_host, is_address, is_shared_domain, without_port

MAX_LIST_BYTES = 200_000_000

LeftOut = Literal[
    "for one path only",
    "with a pattern or a condition",
    "for the tenants of a shared domain",
    "without a host name",
]

_Value = TypeVar("_Value")

_is_comment = re.compile(r"[#!;]|//|\[.*\]$|---|[\w -]+: ").match  # The last is a header's field.
_split_at_comment = re.compile(r"\s#").split
_is_pattern = re.compile(r"(?:\w*/.*/[a-z]*(?:\$\S*)?$)|@\d|.*#[@?$]?#").match
_is_expression = re.compile(r"""[( ]*\$?\w+ *[$^*]?=~? *["'/]""").match  # As in host $= "a.test".
_is_path = re.compile(r"/[^/]").match
_match_adblock = re.compile(r"\|\|([^/^$|]+)(.*?)(?:\$(.*))?").fullmatch
_match_ublacklist = re.compile(r"(?:\*|https?(?=.*\*$))://(\*\.)?([^/]+)(.*)").fullmatch
_match_address = re.compile(r"(\w+://|\*?\.)?([^/?#]+)(.*)").fullmatch
_cells = re.compile(r"""[^\s,;"']+""").findall
_is_sink = re.compile(
    r"0(?:\.0\.0\.0)?|127(?:\.\d+){3}|255\.255\.255\.255|::1?|f[ef]\w\w::.*"
).fullmatch
_is_feed = re.compile(r"(?:/[\w.-]*){1,3}(?:\?.*)?").fullmatch
_names_a_feed = re.compile(r"feed|rss|atom|\.xml", re.IGNORECASE).search
_has_a_top_level_domain = re.compile(r".+\.(?:[^\W\d][\w-]+)(?::\d+)?|(?:\d+\.){3}\d+").fullmatch

_WHOLE_SITE_OPTIONS = {"", "all", "doc", "document", "important", "popup"}
_LOCAL_NAMES = {"localhost.localdomain", "0.0.0.0", "127.0.0.1"}
_LABEL_WORDS = {"allow", "deny", "spam", "nonspam", "normal", "ham"}


class Site(NamedTuple):
    """A canonical host, and whether the hosts under it are meant too."""

    name: str
    with_subdomains: bool


@dataclass(frozen=True)
class HostList:
    """The sites on a list. The value False marks an exception to a wider rule."""

    path: Path
    hosts: dict[str, bool] = field(default_factory=dict)
    domains: dict[str, bool] = field(default_factory=dict)
    left_out: Counter[LeftOut] = field(default_factory=Counter)

    def covers(self, host: str) -> bool:
        """Tell whether a canonical host is on the list."""
        return bool(most_specific(host, self.hosts, self.domains))

    @property
    def notices(self) -> tuple[str, ...]:
        """Give lines for the user that count what was left out, or say that the list is empty."""
        counts = [f"{counted(count, 'rule')} {why}" for why, count in self.left_out.items()]
        if counts:
            return (f"{self.path}: left out {', '.join(counts)}",)
        return () if self.hosts or self.domains else (f"{self.path} names no sites",)


def most_specific(
    host: str, hosts: Mapping[str, _Value], domains: Mapping[str, _Value]
) -> _Value | None:
    """Find the rule for this very host, or else the one for the nearest domain above it."""
    if host in hosts:
        return hosts[host]
    domain = without_port(host)
    while domain and domain not in domains:
        domain = domain.partition(".")[2]
    return domains.get(domain)


def read_list(path: str | Path, *, of_good_sites: bool = False) -> HostList:
    """Read a list, which may be compressed. Raises SpamicityError if the file is no list.

    On a list of good sites, the address of a site's feed stands for that site.
    """
    found = HostList(Path(path))
    for number, text in enumerate(read_lines(found.path), start=1):
        line = _split_at_comment(text)[0].strip()
        if not line or _is_comment(line):
            continue
        if len(_cells(line)) > 1 and _LABEL_WORDS.intersection(_cells(line.lower())):
            raise SpamicityError(
                f"{path}, line {number}: a list only names sites, but this says what each one is: "
                "give the file to --labels or --overrides"
            )
        is_exception = line.startswith("@") and not _is_pattern(line)
        for site in sites_in(line.lstrip("@") if is_exception else line, of_good_sites):
            if isinstance(site, Site):
                _add(found, site, is_listed=not is_exception)
            else:
                found.left_out[site] += 1
    if found.left_out["without a host name"] > len(found.hosts) + len(found.domains):
        raise SpamicityError(f"most lines of {path} name no site: give a list of hosts or URLs")
    return found


def read_lines(path: Path, limit: int = MAX_LIST_BYTES) -> list[str]:
    """Read the lines of a UTF-8 text file, with their line breaks. Raises SpamicityError."""
    import fsspec  # It is slow to load, and most commands read no list.

    try:
        # A stray byte does no harm in a comment, and in a rule it makes a name that is no host's.
        with path.open("rb") as file:
            compression = fsspec.utils.infer_compression(path.name)
            content = fsspec.compression.compr[compression](file, mode="rb").read(limit + 1)
    except (OSError, EOFError, zlib.error, BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise SpamicityError(f"cannot read {path} ({cause}): check the path") from None
    if len(content) > limit:
        raise SpamicityError(f"{path} is over {limit:,} bytes: shorten it")
    if b"\0" in content:
        raise SpamicityError(f"{path} is not UTF-8 text: save it as that")
    return [line.decode("utf-8-sig", "replace") for line in content.splitlines(keepends=True)]


def sites_in(line: str, accepts_feeds: bool = False) -> Iterator[Site | LeftOut]:
    """Give each site that a line names, or the reason why a rule is left out."""
    adblock, ublacklist = _match_adblock(line), _match_ublacklist(line)
    options = (adblock[3] or "").split(",") if adblock else []
    if _is_pattern(line) or _is_expression(line) or not _WHOLE_SITE_OPTIONS.issuperset(options):
        yield "with a pattern or a condition"
    elif adblock:
        yield _site(adblock[1], adblock[2].rstrip("^|*"), with_subdomains=True)
    elif ublacklist:
        yield _site(ublacklist[2], ublacklist[3].removesuffix("*"), bool(ublacklist[1]))
    else:
        first, *others = _cells(line) or [""]
        if _is_sink(first) and others:  # A line of a hosts file, which may have several names.
            names = (name for name in others if "." in name and name not in _LOCAL_NAMES)
            yield from (_site(name, "", with_subdomains=True) for name in names)
        elif any(map(_is_path, others)):  # The host and the path have a column each.
            yield "for one path only"
        else:
            sites = (_site_at(cell, accepts_feeds) for cell in (first, *others))
            named = (site for site in sites if site != "without a host name")
            yield next(named, "without a host name")


def _site_at(cell: str, accepts_feeds: bool) -> Site | LeftOut:
    """Read a bare name, which covers its subdomains, or a URL, which names one host."""
    address = _match_address(cell)
    if not address:
        return "without a host name"
    opening, name, path = address.groups("")
    is_own_feed = accepts_feeds and _is_feed(path) and _names_a_feed(path)
    site = _site(name, "" if is_own_feed else path, with_subdomains=not opening.endswith("/"))
    if is_own_feed and isinstance(site, Site) and is_shared_domain(site.name.removeprefix("www.")):
        return "for one path only"
    return site


def _site(name: str, path: str, with_subdomains: bool) -> Site | LeftOut:
    if "*" in name:
        return "with a pattern or a condition"
    try:
        host = canonical_host(name)
    except BadHost:
        return "without a host name"
    # A browser reads a bare number as an address, but on a list it is a rank or a score.
    if not _has_a_top_level_domain(host) or (is_address(host) and name.count(".") < 3):
        return "without a host name"
    if path not in ("", "/", "/*"):
        return "for one path only"
    return Site(host, with_subdomains and ":" not in host and not is_address(host))


def _add(found: HostList, site: Site, is_listed: bool) -> None:
    rules = found.domains if site.with_subdomains else found.hosts
    if site.with_subdomains and is_listed and is_shared_domain(site.name):
        found.left_out["for the tenants of a shared domain"] += 1
        rules = found.hosts
    rules[site.name] = is_listed and rules.get(site.name, True)

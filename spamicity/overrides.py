"""An operator's last word on hosts and whole domains.

    www.example.com        allow    # this host only
    *.example.net          deny     # example.net and every host under it, on any port
    list content-farms.txt deny     # every site on a published list

The most specific rule wins, and where the same rule says both, allow does. The file's own rules
win over those of its lists.
"""

import re
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast, get_args

import numpy as np

from spamicity.errors import SpamicityError
from spamicity.hosts import canonical_host, is_public_suffix
from spamicity.kernels import Bools, Bytes, kernel
from spamicity.lists import HostList, Site, most_specific, read_lines, read_list, sites_in
from spamicity.verdicts import Override

MAX_OVERRIDES_BYTES = 50_000_000

_SMALLEST_BATCH_TO_FILTER = 8
_FILTER_SLOTS_A_RULE = 32
_NEWLINE, _DOT, _COLON = b"\n.:"

_words = re.compile(r"""[^\s,;"']+""").findall
_split_at_comment = re.compile(r"""(?:^|(?<=[\s,;"'])|(?<=allow)|(?<=deny))#""", re.I).split
_names_a_page = re.compile(r"(?:(?:\w+:)?//)?+[^/?#]*+(?:/.|[?#])").match
_is_address_range = re.compile(r"[\d.]+/\d+|[\[\da-fA-F]*:[\da-fA-F:\]]+/\d+").fullmatch
_match_list_line = re.compile(r"""\s*list\s+["']?(.+?)["']?\s+(allow|deny)\s*""", re.I).fullmatch

_Rules = dict[str, Override]


class Overrides:
    """Rules by canonical host and by domain. The hosts asked about must be canonical too."""

    def __init__(
        self,
        hosts: Mapping[str, Override],
        domains: Mapping[str, Override],
        files: Sequence[Path] = (),
        notices: Sequence[str] = (),
    ) -> None:
        self.hosts, self.domains = dict(hosts), dict(domains)
        self.files = tuple(files)
        """The overrides file and its lists: a change in any of them changes the rules."""
        self.notices = tuple(notices)
        """What the user should be told about the files."""
        self._filter = np.zeros(1 << (len(self) * _FILTER_SLOTS_A_RULE).bit_length(), np.bool_)
        if len(self):
            _mark_names(_as_lines([*hosts, *domains]), self._filter)
            _may_match(_as_lines([""]), 1, self._filter)  # Compiled now, not in the first batch.

    def __len__(self) -> int:
        return len(self.hosts) + len(self.domains)

    def match(self, host: str) -> Override | None:
        """Find the override for one host."""
        return most_specific(host, self.hosts, self.domains)

    def matches(self, hosts: Sequence[str]) -> dict[int, Override]:
        """Find the overrides in a batch of hosts, by position."""
        if not len(self):
            return {}
        rows: Sequence[int] = range(len(hosts))
        if len(hosts) >= _SMALLEST_BATCH_TO_FILTER:
            rows = _may_match(_as_lines(hosts), len(hosts), self._filter).nonzero()[0].tolist()
        found = ((row, self.match(hosts[row])) for row in rows)
        return {row: override for row, override in found if override}


def read_overrides(path: str | Path) -> Overrides:
    """Read all of a file or nothing: a line that is not a rule raises SpamicityError."""
    path = Path(path)
    hosts: _Rules = {}
    domains: _Rules = {}
    lists: list[tuple[HostList, Override]] = []
    for number, line in enumerate(read_lines(path, MAX_OVERRIDES_BYTES), start=1):
        rule = _split_at_comment(line)[0]
        list_line, words = _match_list_line(rule), _words(rule)
        try:
            if list_line:
                action = cast(Override, list_line[2].lower())
                found = read_list(path.parent / list_line[1], of_good_sites=action == "allow")
                lists.append((found, action))
            elif words:
                pattern, action = _split_rule(words, may_be_cut=line.endswith(words[-1]))
                site = _site_of(pattern, action)
                _add(domains if site.with_subdomains else hosts, site.name, action)
        except SpamicityError as error:
            raise SpamicityError(f"{path}, line {number}: {error}") from None

    listed_hosts, listed_domains = _rules_of_lists(lists, domains)
    hosts, domains = listed_hosts | hosts, listed_domains | domains
    notices = [notice for found, _ in lists for notice in found.notices]
    if not hosts and not domains:
        notices.append(f"{path} holds no rules, so the model decides every host")
    return Overrides(hosts, domains, [path, *(found.path for found, _ in lists)], notices)


def _rules_of_lists(
    lists: Sequence[tuple[HostList, Override]], own_domains: _Rules
) -> tuple[_Rules, _Rules]:
    """Turn lists into rules by host and by domain, but for what the file's own rules cover."""
    hosts: _Rules = {}
    domains: _Rules = {}
    for found, action in lists:
        for rules, sites in ((hosts, found.hosts), (domains, found.domains)):
            for name, is_listed in sites.items():
                if not most_specific(name, {}, own_domains):
                    _add(rules, name, action if is_listed else "allow")
    return hosts, domains


def _add(rules: _Rules, name: str, action: Override) -> None:
    if rules.get(name) != "allow":
        rules[name] = action


def _split_rule(words: list[str], may_be_cut: bool) -> tuple[str, Override]:
    if "\N{REPLACEMENT CHARACTER}" in "".join(words):
        raise SpamicityError("this is not UTF-8 text, so save it as that")
    is_action = [word.lower() in get_args(Override) for word in words]
    if sorted(is_action) != [False, True]:
        raise SpamicityError(
            f"{reprlib.repr(' '.join(words))} is not a rule; write `www.example.com allow` or "
            "`*.example.com deny`, and name a published list in a line `list FILE deny`"
        )
    # Cut short, `deny *.corp.example` would read as `deny *.co`. With the action last it cannot.
    if is_action[0] and may_be_cut:
        raise SpamicityError("the file may be half written, as no line break follows this host")
    action, pattern = words if is_action[0] else reversed(words)
    return pattern, cast(Override, action.lower())


def _site_of(pattern: str, action: Override) -> Site:
    """Read a rule's host or domain. Refuse one that would cover other hosts than it seems to."""
    shown = reprlib.repr(pattern)
    if pattern.startswith(("*://", "||")):
        site = next(sites_in(pattern))
        if not isinstance(site, Site):
            raise SpamicityError(f"{shown} is a rule {site}, but an override covers whole hosts")
    elif _is_address_range(pattern):
        raise SpamicityError(f"{shown} is a range of addresses: give each address its own rule")
    elif action == "deny" and _names_a_page(pattern):
        raise SpamicityError(f"{shown} is a page, but its whole host would be denied")
    elif pattern.startswith(("*.", ".")):
        if ":" in pattern:
            raise SpamicityError("a domain's rule covers every port, so it cannot name one")
        site = Site(canonical_host(pattern.partition(".")[2]), with_subdomains=True)
    else:
        site = Site(canonical_host(pattern), with_subdomains=False)
    if action == "deny" and site.with_subdomains and is_public_suffix(site.name):
        raise SpamicityError(
            f"{site.name} is a public suffix, so this would deny the sites of unrelated owners: "
            "name each domain"
        )
    return site


# Looking up every suffix of every host in Python would cost a tenth of the service's time. So a
# kernel hashes the names from their ends, and only hosts with a suffix in the filter are looked up.


def _as_lines(names: Sequence[str]) -> Bytes:
    return np.frombuffer(("\n" + "\n".join(names)).encode(), np.uint8)


@kernel
def _extend_hash(suffix_hash: int, byte: int) -> int:
    """Take one step of FNV-1a. A line break starts it again, as does the colon of a port."""
    return 0 if byte in (_NEWLINE, _COLON) else (suffix_hash ^ byte) * 0x1000193 & 0xFFFFFFFF


@kernel
def _mark_names(lines: Bytes, slots: Bools) -> None:
    suffix_hash = 0
    for byte in lines[::-1]:
        if byte == _NEWLINE:
            slots[suffix_hash & (len(slots) - 1)] = True
        suffix_hash = _extend_hash(suffix_hash, byte)


@kernel
def _may_match(lines: Bytes, hosts: int, slots: Bools) -> Bools:
    found = np.zeros(hosts, np.bool_)
    suffix_hash, host = 0, hosts - 1
    for byte in lines[::-1]:
        if byte in (_NEWLINE, _DOT) and host >= 0:
            found[host] |= slots[suffix_hash & (len(slots) - 1)]
            host -= byte == _NEWLINE
        suffix_hash = _extend_hash(suffix_hash, byte)
    return found

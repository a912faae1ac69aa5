"""Decide which hosts are blocked, and write them as a crawler's filter rules."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Literal

from spamicity.errors import SpamicityError
from spamicity.files import replacing
from spamicity.hosts import without_port
from spamicity.overrides import Overrides
from spamicity.verdicts import Override
from stream.verdicts.latest import LatestLabel

FormatName = Literal["hosts", "nutch", "stormcrawler"]

DAY_MS = 86_400_000

_HOSTS_PER_CHUNK = 65_536
_YEAR_1973_MS = 10**11  # Any date in seconds is a smaller number.
_MILLISECONDS = {"s": 1_000, "m": 60_000, "h": 3_600_000, "d": DAY_MS, "w": 7 * DAY_MS}
_match_age = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdwSHDW])").fullmatch  # M may mean months.
_match_host_rule = re.compile(
    r'(?:Host |\{"scope": "host:)?((?:[\w.-]+|\[[\w:.]+\])(?::\d+)?)(?:"|$)'
).match


@dataclass(frozen=True)
class Policy:
    """What blocks a host at one moment. A verdict expires, but an override does not."""

    now_ms: int
    max_age_ms: int
    overrides: Overrides

    @property
    def oldest_block_ms(self) -> int:
        return self.now_ms - self.max_age_ms

    @property
    def plausible_times(self) -> range:
        """A verdict dated outside this range is not in milliseconds, and expires wrongly."""
        return range(_YEAR_1973_MS, self.now_ms + DAY_MS)

    def are_blocked(self, hosts: Sequence[str], latest: Iterable[LatestLabel | None]) -> list[bool]:
        """Say for each canonical host if it is blocked, given its latest verdict or None."""
        oldest = self.oldest_block_ms
        blocked = [label is not None and label.blocks(oldest) for label in latest]
        for row, override in self.overrides.matches(hosts).items():
            blocked[row] = override == "deny"
        return blocked

    def blocked_hosts(self, latest: Iterable[tuple[str, LatestLabel]]) -> list[str]:
        """List in order the hosts that are denied by name, or have a verdict and are blocked."""
        blocked = list(_with_override(self.overrides.hosts.items(), "deny"))
        judged = (pair for pair in latest if pair[1].label is not None)
        for chunk in iter(lambda: dict(islice(judged, _HOSTS_PER_CHUNK)), {}):
            hosts = list(chunk)
            answers = zip(hosts, self.are_blocked(hosts, chunk.values()), strict=True)
            blocked += [host for host, is_blocked in answers if is_blocked]
        blocked.sort()
        return [host for host, _ in groupby(blocked)]  # A set would double the memory.

    def denied_domains(self) -> list[str]:
        return sorted(_with_override(self.overrides.domains.items(), "deny"))

    def wholly_denied_domains(self) -> list[str]:
        """List the denied domains that have no allowed host or domain under them."""
        rules = chain(self.overrides.hosts.items(), self.overrides.domains.items())
        allowed = _with_override(rules, "allow")
        with_exceptions = {domain for name in allowed for domain in _domains_of(name)}
        return [domain for domain in self.denied_domains() if domain not in with_exceptions]

    def deciding_rule(self, host: str) -> str | None:
        """Name the most specific rule that covers a host, as `host` or `*.domain`."""
        if host in self.overrides.hosts:
            return host
        ruled = [domain for domain in _domains_of(host) if domain in self.overrides.domains]
        return f"*.{ruled[0]}" if ruled else None


@dataclass(frozen=True)
class Format:
    """How one crawler's rules are written. A canonical host has nothing that needs escaping."""

    host_rule: str
    domain_rule: str | None = None
    has_ports: bool = False
    """Nutch and StormCrawler look a rule up by name alone, and would block every other port."""
    opening: str = ""
    separator: str = ""
    closing: str = ""

    def nameable(self, hosts: Iterable[str]) -> list[str]:
        """Leave out the hosts that this format has no rule for."""
        return [host for host in hosts if self.has_ports or without_port(host) == host]

    def domains(self, policy: Policy) -> list[str]:
        """List the domains that get a rule. Neither crawler can make an exception to one."""
        return policy.wholly_denied_domains() if self.domain_rule else []

    def text(self, hosts: Iterable[str], policy: Policy) -> Iterator[str]:
        """Yield the file's text in pieces."""
        domain_rules = map((self.domain_rule or "").format, self.domains(policy))
        rules = chain(domain_rules, map(self.host_rule.format, hosts))
        yield self.opening
        for number, chunk in enumerate(iter(lambda: list(islice(rules, _HOSTS_PER_CHUNK)), [])):
            yield (self.separator if number else "") + self.separator.join(chunk)
        yield self.closing

    def write(self, path: Path, hosts: Iterable[str], policy: Policy) -> None:
        """Replace a file atomically."""
        with replacing(path) as file:
            file.writelines(map(str.encode, self.text(hosts, policy)))


# The pattern is .* and not .+, which would let http://host through by its empty path.
FORMATS: dict[FormatName, Format] = {
    "hosts": Format("{}\n", has_ports=True),
    "nutch": Format("Host {}\n  DenyPath .*\n", "Domain {}\n  DenyPath .*\n"),
    "stormcrawler": Format(
        '\n{{"scope": "host:{}", "patterns": ["DenyPath .*"]}}',
        '\n{{"scope": "domain:{}", "patterns": ["DenyPath .*"]}}',
        opening='{"rules": [',
        separator=",",
        closing="\n]}\n",
    ),
}


def hosts_in_file(path: Path) -> Iterator[str]:
    """Yield the hosts that have a rule in a file of any of the formats."""
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        yield from (match[1] for match in map(_match_host_rule, lines) if match)


def age_in_milliseconds(text: str) -> int:
    match = _match_age(text.strip())
    if not match or not float(match[1]):
        raise SpamicityError(f"{text!r} is not an age: give --max-age as 90m, 12h, 30d or 8w")
    return round(float(match[1]) * _MILLISECONDS[match[2].lower()])


def _with_override(rules: Iterable[tuple[str, Override]], wanted: Override) -> Iterator[str]:
    return (name for name, override in rules if override == wanted)


def _domains_of(host: str) -> list[str]:
    """List the domains that a host is under, from its own name to the top level."""
    labels = without_port(host).split(".")
    return [".".join(labels[start:]) for start in range(len(labels))]

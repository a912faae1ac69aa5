"""From each host's latest verdict to a crawler's filter file."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from spamicity.errors import SpamicityError
from spamicity.files import replacing
from spamicity.hosts import without_port
from spamicity.overrides import Overrides
from stream.verdicts.latest import LatestLabel

FormatName = Literal["hosts", "nutch", "stormcrawler"]

GROWTH_ALWAYS_ALLOWED = 50
"""In hosts. A short list can double by chance."""

_HOSTS_A_CHUNK = 65_536
_MILLISECONDS = {"s": 1_000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_match_age = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdwSHDW])").fullmatch  # M may mean months.


@dataclass(frozen=True)
class Format:
    """Canonical hosts hold no character that any of the formats would have to escape."""

    rule: Callable[[str], str]
    host_pattern: str
    """Matches the first line of a rule, and no other line, with its host as the group."""
    has_ports: bool = False
    opening: str = ""
    separator: str = ""
    closing: str = ""

    def can_name(self, host: str) -> bool:
        """Both crawlers look rules up by the name alone, and would block every other port too."""
        return self.has_ports or without_port(host) == host

    def text(self, hosts: Sequence[str]) -> Iterator[str]:
        yield self.opening
        for start in range(0, len(hosts), _HOSTS_A_CHUNK):
            rules = self.separator.join(map(self.rule, hosts[start : start + _HOSTS_A_CHUNK]))
            yield self.separator + rules if start else rules
        yield self.closing

    def write(self, path: Path, hosts: Sequence[str]) -> None:
        with replacing(path) as file:
            file.writelines(map(str.encode, self.text(hosts)))

    def hosts_in(self, path: Path) -> Iterator[str]:
        with path.open(encoding="utf-8", errors="replace") as lines:
            matches = map(re.compile(self.host_pattern).match, lines)
            yield from (match[1] for match in matches if match)


# The pattern is .* and not .+, which would let http://host through by its empty path.
FORMATS: dict[FormatName, Format] = {
    "hosts": Format("{}\n".format, r"(\S+)", has_ports=True),
    "nutch": Format("Host {}\n  DenyPath .*\n".format, r"Host (\S+)"),
    "stormcrawler": Format(
        '\n{{"scope": "host:{}", "patterns": ["DenyPath .*"]}}'.format,
        r'{"scope": "host:([^"]+)"',
        opening="[",
        separator=",",
        closing="\n]\n",
    ),
}


def age_in_milliseconds(text: str) -> int:
    if not (match := _match_age(text.strip())) or not float(match[1]):
        raise SpamicityError(f"{text!r} is not an age: give --max-age as 90m, 12h, 30d or 8w")
    return round(float(match[1]) * _MILLISECONDS[match[2].lower()])


def blocked_hosts(
    standings: Mapping[str, LatestLabel], overrides: Overrides | None, observed_since: int
) -> list[str]:
    """In order. A verdict expires; an override holds for as long as it is in the file."""
    hosts = list(standings)
    denied = overrides.denied_hosts() if overrides else []
    blocked = [host for host in denied if host not in standings]
    for start in range(0, len(hosts), _HOSTS_A_CHUNK):
        chunk = hosts[start : start + _HOSTS_A_CHUNK]
        overridden = overrides.matches(chunk) if overrides else {}
        for row, host in enumerate(chunk):
            override = overridden.get(row)
            if override == "deny" or (not override and standings[host].blocks(observed_since)):
                blocked.append(host)
    blocked.sort()
    return blocked


def check_growth(
    path: Path,
    format: Format,
    hosts: Sequence[str],
    max_growth: float,
    is_known: Callable[[str], bool],
) -> None:
    """A bad model or feature feed shows as a jump, and must not reach the crawler unseen.

    Hosts that are known, and no longer among `hosts`, are taken off the list all the same.
    """
    if not path.is_file():
        return
    before = sum(1 for _ in format.hosts_in(path))
    if len(hosts) - before <= max(before * max_growth, GROWTH_ALWAYS_ALLOWED):
        return
    blocked, outcome = set(hosts), "it is left as it was"
    kept = [host for host in format.hosts_in(path) if host in blocked or not is_known(host)]
    if len(kept) < before:
        format.write(path, kept)
        outcome = f"none was added, and {before - len(kept):,} no longer blocked were taken off"
    raise SpamicityError(
        f"{path} would grow from {before:,} to {len(hosts):,} hosts, so {outcome}: "
        "check the model and its input, then use --force if the growth is right"
    )

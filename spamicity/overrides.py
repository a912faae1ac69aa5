"""An operator's last word on hosts and whole domains.

    www.example.com   allow    # this host only
    *.example.net     deny     # example.net and every host under it, on any port

The most specific rule wins, and where the same rule says both, allow does.
"""

import re
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast, get_args

import numpy as np

from spamicity.errors import SpamicityError
from spamicity.hosts import canonical_host, without_port
from spamicity.kernels import Bools, Bytes, kernel
from spamicity.verdicts import Override

MAX_OVERRIDES_BYTES = 50_000_000

_SMALLEST_BATCH_TO_FILTER = 8
_FILTER_SLOTS_A_RULE = 64
_NEWLINE, _DOT, _COLON = b"\n.:"

_words = re.compile(r"""[^\s,;"']+""").findall
_split_at_comment = re.compile(r"""(?:^|(?<=[\s,;"'])|(?<=allow)|(?<=deny))#""", re.I).split
_names_a_page = re.compile(r"(?:(?:\w+:)?//)?+[^/?#]*+(?:/.|[?#])").match


class Overrides:
    """Rules by canonical host and by domain. The hosts asked about must be canonical too."""

    def __init__(self, hosts: Mapping[str, Override], domains: Mapping[str, Override]) -> None:
        self._hosts, self._domains = dict(hosts), dict(domains)
        self._filter = np.zeros(1 << (len(self) * _FILTER_SLOTS_A_RULE).bit_length(), np.bool_)
        if len(self):
            _mark_names(_as_lines([*hosts, *domains]), self._filter)
            _may_match(_as_lines([""]), 1, self._filter)  # Compiled now, not in the first batch.

    def __len__(self) -> int:
        return len(self._hosts) + len(self._domains)

    def denied_hosts(self) -> list[str]:
        """Those denied by name. A domain's rule names no hosts."""
        return [host for host, override in self._hosts.items() if override == "deny"]

    def match(self, host: str) -> Override | None:
        if override := self._hosts.get(host):
            return override
        domain = without_port(host)
        while domain and domain not in self._domains:
            domain = domain.partition(".")[2]
        return self._domains.get(domain)

    def matches(self, hosts: Sequence[str]) -> dict[int, Override]:
        """The overrides in a batch, by position."""
        if not len(self):
            return {}
        rows: Sequence[int] = range(len(hosts))
        if len(hosts) >= _SMALLEST_BATCH_TO_FILTER:
            rows = _may_match(_as_lines(hosts), len(hosts), self._filter).nonzero()[0].tolist()
        return {row: override for row in rows if (override := self.match(hosts[row]))}


def read_overrides(path: str | Path) -> Overrides:
    """All of the file or nothing: a line that is not a rule raises SpamicityError."""
    hosts: dict[str, Override] = {}
    domains: dict[str, Override] = {}
    for number, line in enumerate(_read_lines(Path(path)), start=1):
        if not (words := _words(_split_at_comment(line)[0])):
            continue
        try:
            pattern, override = _split_rule(words, may_be_cut=line.endswith(words[-1]))
            is_domain = pattern.startswith(("*.", "."))
            rules = domains if is_domain else hosts
            name = _domain(pattern) if is_domain else canonical_host(pattern)
        except SpamicityError as error:
            raise SpamicityError(
                f"{path}, line {number}: {error}; "
                "write rules as `www.example.com allow` or `*.example.com deny`"
            ) from None
        if rules.get(name) != "allow":
            rules[name] = override
    return Overrides(hosts, domains)


def _read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_OVERRIDES_BYTES:
            raise SpamicityError(f"{path} is over {MAX_OVERRIDES_BYTES:,} bytes: shorten it")
        # A stray byte does no harm in a comment, and in a rule it is refused with its line.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.readlines()
    except OSError as error:
        raise SpamicityError(f"cannot read {path} ({error.strerror}): check the path") from None


def _split_rule(words: list[str], may_be_cut: bool) -> tuple[str, Override]:
    if "\N{REPLACEMENT CHARACTER}" in "".join(words):
        raise SpamicityError("this is not UTF-8 text, so save it as that")
    is_action = [word.lower() in get_args(Override) for word in words]
    if sorted(is_action) != [False, True]:
        raise SpamicityError(f"{reprlib.repr(' '.join(words))} is not a rule")
    # Cut short, `deny *.corp.example` would read as `deny *.co`. With the action last it cannot.
    if is_action[0] and may_be_cut:
        raise SpamicityError("the file may be half written, as no line break follows this host")
    action, pattern = words if is_action[0] else reversed(words)
    if action.lower() == "deny" and _names_a_page(pattern):
        raise SpamicityError(
            f"{reprlib.repr(pattern)} is a page, but its whole host would be denied"
        )
    return pattern, cast(Override, action.lower())


def _domain(pattern: str) -> str:
    domain = canonical_host(pattern.partition(".")[2])
    if ":" in pattern:
        raise SpamicityError("a domain's rule covers every port, so it cannot name one")
    return domain


# Looking up every suffix of every host in Python would cost a tenth of the service's time. So a
# kernel hashes the names from their ends, and only hosts with a suffix in the filter are looked up.


def _as_lines(names: Sequence[str]) -> Bytes:
    return np.frombuffer(("\n" + "\n".join(names)).encode(), np.uint8)


@kernel
def _extend_hash(suffix_hash: int, byte: int) -> int:
    """FNV-1a. It starts again at a line break, and at a colon, which leaves the port out."""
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

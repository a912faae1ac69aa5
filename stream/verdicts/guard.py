"""Update a crawler's filter file, and refuse the changes that look like an accident.

Two are refused. Hosts that vanish from the topic stay listed until their blocks expire. Growth is
measured against the list of a week ago, so that it cannot pass in small steps. Both need to know
more than the file says, so a history is kept beside it.
"""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from spamicity.errors import SpamicityError, counted, listed
from spamicity.files import replacing
from spamicity.verdicts import Label
from stream.verdicts.blocklist import DAY_MS, Format, Policy, hosts_in_file
from stream.verdicts.latest import LatestLabel

GROWTH_PERIOD_MS = 7 * DAY_MS
GROWTH_ALWAYS_ALLOWED = 50
"""In hosts. A short list can double by chance."""

_ACCEPTED = 0
"""Stands for the time of adding where a first run or --force added a host. That is no growth."""


class _Listing(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """The history of a host that is on the list or lately was. Times are in milliseconds."""

    added_at: int
    last_listed_at: int
    recorded_at: int | None
    """The time that its block expires by, or None if only an override blocks it."""


_History = dict[str, _Listing]


class Update(NamedTuple):
    hosts: list[str]
    """The hosts that the file now lists."""
    refusals: list[str]
    """What was refused and what to do about it, each in one line."""


def update_file(
    path: Path,
    format: Format,
    latest: Mapping[str, LatestLabel],
    policy: Policy,
    max_growth: float,
    force: bool = False,
) -> Update:
    """Write the blocked hosts to a file. Whatever is refused, every other change is made."""
    on_file = format.nameable(hosts_in_file(path)) if path.is_file() else []
    history = _read_history(path, on_file, policy) if path.is_file() else {}
    refusals = []

    vanished = {host: _last_known(history[host]) for host in on_file if host not in latest}
    if force:
        vanished = {}
    hosts = format.nameable(policy.blocked_hosts(chain(latest.items(), vanished.items())))
    lost = [host for host in hosts if host in vanished and not policy.overrides.match(host)]
    if lost:
        refusals.append(
            f"{counted(len(lost), 'blocked host')} vanished from the topic ({listed(lost, 2)}) "
            "and will stay listed until the blocks expire: if the topic was lost, send the "
            "records again; to drop the hosts, use --force"
        )

    is_accepted = force or not history
    before = _size_before(history, hosts, policy.now_ms - GROWTH_PERIOD_MS)
    has_grown = len(hosts) - before > max(before * max_growth, GROWTH_ALWAYS_ALLOWED)
    if has_grown and not is_accepted and any(host not in history for host in hosts):
        refusals.append(
            f"the list would grow from {before:,} to {len(hosts):,} hosts within a week, so no "
            "new host was added: check the model and its input, then use --force if the growth "
            "is right"
        )
        hosts = [host for host in hosts if host in history]

    for host in hosts:
        added_at = history[host].added_at if host in history else policy.now_ms
        label = latest.get(host) or vanished.get(host)
        recorded_at = label.recorded_at if label and label.label == "spam" else None
        history[host] = _Listing(_ACCEPTED if is_accepted else added_at, policy.now_ms, recorded_at)
    format.write(path, hosts, policy)
    _write_history(path, history, policy)
    return Update(hosts, refusals)


def _last_known(listing: _Listing) -> LatestLabel:
    """Stand in for the verdict that a host had when it was last listed."""
    recorded_at = listing.recorded_at or 0
    label: Label = "normal" if listing.recorded_at is None else "spam"
    return LatestLabel(observed_at=recorded_at, partition=0, label=label, recorded_at=recorded_at)


def _size_before(history: _History, hosts: list[str], start_ms: int) -> int:
    """Count the hosts listed at the period's start, and those that return from before it."""
    blocked = set(hosts)
    return sum(
        listing.added_at <= start_ms and (listing.last_listed_at > start_ms or host in blocked)
        for host, listing in history.items()
    )


def _history_path(path: Path) -> Path:
    target = path.resolve()
    return target.with_name(f".{target.name}.history")


def _read_history(path: Path, on_file: list[str], policy: Policy) -> _History:
    """Read the history up to now. A listed host that it lacks dates from the file's writing."""
    try:
        history = msgspec.msgpack.decode(_history_path(path).read_bytes(), type=_History)
    except FileNotFoundError:
        history = {}
    except msgspec.DecodeError:
        raise SpamicityError(f"{_history_path(path)} is damaged: delete it") from None
    written_at = path.stat().st_mtime_ns // 1_000_000
    for host in on_file:
        listing = history.get(host)
        if listing is None:
            is_denied = policy.overrides.match(host) == "deny"
            listing = _Listing(_ACCEPTED, written_at, None if is_denied else written_at)
        history[host] = _Listing(listing.added_at, policy.now_ms, listing.recorded_at)
    return history


def _write_history(path: Path, history: _History, policy: Policy) -> None:
    forget_before = policy.now_ms - max(policy.max_age_ms, GROWTH_PERIOD_MS)
    kept = {host: each for host, each in history.items() if each.last_listed_at >= forget_before}
    with replacing(_history_path(path)) as file:
        file.write(msgspec.msgpack.encode(kept))

"""A bounded summary of a host's captures, which is the same whatever their order and repeats.

Each part of a summary is a sorted list that keeps its smallest keys, each at its latest capture.
Which keys are the smallest does not depend on the order of merging, so neither does the summary.
"""

import math
from operator import attrgetter
from typing import NamedTuple, TypeVar

import msgspec
from xxhash import xxh3_64_intdigest

from spamicity.errors import SpamicityError
from spamicity.pages.content import Content, content_of
from spamicity.pages.page import NotAPage, Page, html_of
from spamicity.pages.urls import Address, address_of, distance_from_root

SAMPLED_PAGES = 12
NEAREST_PAGES = 3
"""These are the candidates for the home page."""
COUNTED_ADDRESSES = 256
"""Counts are exact below this, and estimated above it, with a standard error of 6%."""

_REDIRECTS = (301, 302, 303, 307, 308)
_GONE = (404, 410)
_PAGES = (200, 201, 202, 203, 206, 226)
# One crawl can meet several answers at one address, and then the page is the one that matters.
_SECONDS_BEFORE_A_PAGE_IS_REPLACED = 86400
_MAX_URL_LENGTH = 200
_KEYS = 1 << 64
_ROOT = 0


class BadSummary(SpamicityError):
    """The bytes are not a summary of this version."""


class Sighting(NamedTuple):
    """An address had a page."""

    key: int
    fetched_at: float


class Removal(NamedTuple):
    """An address had a redirect, or said that its page is gone."""

    key: int
    fetched_at: float
    is_redirect: bool
    target: int
    """The key of the address on the same host that it redirects to, or else its own key."""


class KeptPage(NamedTuple):
    """A page and its content. Of two captures at the same time, the greater tuple is kept."""

    key: int
    fetched_at: float
    distance: tuple[int, int, int]
    """The steps from the root, the length of the path, and the key."""
    url: str
    content: Content


_Entry = TypeVar("_Entry", Sighting, Removal, KeptPage)


class HostSummary(msgspec.Struct, frozen=True, array_like=True, gc=False, tag="crawl-v2"):
    """All that is remembered of one host."""

    host: str
    pages: tuple[KeptPage, ...] = ()
    sightings: tuple[Sighting, ...] = ()
    removals: tuple[Removal, ...] = ()

    def merge(self, other: "HostSummary") -> "HostSummary":
        """Return the summary of both. Merging is commutative, associative and idempotent."""
        if other.host != self.host:
            raise ValueError(f"cannot merge summaries of {self.host} and {other.host}")
        return HostSummary(
            self.host,
            _sampled_or_nearest(_latest(self.pages + other.pages)),
            _smallest(self.sightings, other.sightings),
            _smallest(self.removals, other.removals),
        )

    def revisited(self, url: str, fetched_at: float) -> "HostSummary":
        """Summarize a capture that had the same body as this summary's one page."""
        return _of_one_page(_page_address(url), float(fetched_at), self.pages[0].content)

    def to_bytes(self) -> bytes:
        """Encode the summary. Equal summaries give equal bytes."""
        return _encode(self)

    @staticmethod
    def from_bytes(data: bytes) -> "HostSummary":
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BadSummary(f"not a summary of a host's pages: {error}") from None

    def current_pages(self) -> list[KeptPage]:
        """Return the kept pages that nothing has replaced, the home page first."""
        removals = {removal.key: removal for removal in self.removals}
        pages = {page.key: page for page in self.pages if not _is_replaced(page, removals)}
        key = _ROOT
        for _ in range(10):  # The page that the root redirects to stands in for the root.
            if key in pages or key not in removals:
                break
            key = removals[key].target
        return sorted(pages.values(), key=lambda page: (page.key != key, page.distance))

    def counts(self) -> tuple[float, float]:
        """Count the addresses that now have a page, and those that now have a redirect."""
        removals = {removal.key: removal for removal in self.removals}
        pages = {seen.key for seen in self.sightings if not _is_replaced(seen, removals)}
        redirects = {removal.key for removal in self.removals if removal.is_redirect} - pages
        return _estimate(len(pages), self.sightings), _estimate(len(redirects), self.removals)


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(HostSummary).decode


def summarize(page: Page) -> HostSummary:
    """Summarize one capture, or raise NotAPage if it says nothing about its host's pages."""
    address = _page_address(page.url)
    fetched_at = float(page.fetched_at) if math.isfinite(page.fetched_at) else 0.0
    if page.status in _REDIRECTS or page.status in _GONE:
        return HostSummary(address.host, removals=(_removal(page, address, fetched_at),))
    if page.status not in _PAGES:
        raise NotAPage("other_status", f"a response with status {page.status} is not a page")
    return _of_one_page(address, fetched_at, content_of(html_of(page), address))


def _page_address(url: str) -> Address:
    address = address_of(url)
    if address is None:
        raise NotAPage("bad_url", f"{url[:_MAX_URL_LENGTH]!r} is not a web address")
    if address.path == "/robots.txt":
        raise NotAPage("robots_txt", "/robots.txt is not a page")
    return address


def _of_one_page(address: Address, fetched_at: float, content: Content) -> HostSummary:
    key = _key_of(address.path)
    distance = distance_from_root(address.path), len(address.path), key
    url = address.url.replace("\\", "%5C")[:_MAX_URL_LENGTH]  # JSON would double a backslash.
    page = KeptPage(key, fetched_at, distance, url, content)
    return HostSummary(address.host, (page,), (Sighting(key, fetched_at),))


def _removal(page: Page, address: Address, fetched_at: float) -> Removal:
    key = _key_of(address.path)
    if page.status in _GONE:
        return Removal(key, fetched_at, False, key)
    target = address_of(page.location, address.url) if page.location else None
    if target is None or target.host != address.host:
        return Removal(key, fetched_at, True, key)
    if target.path == address.path:  # It only changes the scheme, so it replaces nothing.
        return Removal(key, -math.inf, True, key)
    return Removal(key, fetched_at, True, _key_of(target.path))


def _key_of(path: str) -> int:
    """Hash a path. The root has the smallest key, so that it is never forgotten."""
    return _ROOT if path == "/" else xxh3_64_intdigest(path.encode(errors="replace"))


def _latest(entries: tuple[_Entry, ...]) -> tuple[_Entry, ...]:
    """Keep the latest entry of each key, in the order of the keys."""
    return tuple({entry.key: entry for entry in sorted(entries)}.values())


def _smallest(first: tuple[_Entry, ...], second: tuple[_Entry, ...]) -> tuple[_Entry, ...]:
    if len(first) < len(second):
        first, second = second, first
    if not second or (len(first) == COUNTED_ADDRESSES and second[0].key > first[-1].key):
        return first  # This is so for nearly every page of a large host.
    return _latest(first + second)[:COUNTED_ADDRESSES]


def _sampled_or_nearest(pages: tuple[KeptPage, ...]) -> tuple[KeptPage, ...]:
    if len(pages) <= SAMPLED_PAGES:
        return pages
    farthest = sorted(map(attrgetter("distance"), pages))[NEAREST_PAGES - 1]
    nearest = [page for page in pages[SAMPLED_PAGES:] if page.distance <= farthest]
    return (*pages[:SAMPLED_PAGES], *nearest)


def _is_replaced(page: KeptPage | Sighting, removals: dict[int, Removal]) -> bool:
    removal = removals.get(page.key)
    if removal is None:
        return False
    return removal.fetched_at > page.fetched_at + _SECONDS_BEFORE_A_PAGE_IS_REPLACED


def _estimate(count: int, entries: tuple[_Entry, ...]) -> float:
    """Scale a count among the smallest keys to all keys (Bar-Yossef et al., 2002)."""
    if len(entries) < COUNTED_ADDRESSES:
        return count
    share_seen = entries[-1].key / _KEYS * COUNTED_ADDRESSES / (COUNTED_ADDRESSES - 1)
    return round(count / min(share_seen, 1))

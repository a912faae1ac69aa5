"""Made-up web sites for the demo, the tutorial and tests. They say nothing about the real web."""

import gzip
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from random import Random
from typing import BinaryIO

SPAM_SHARE = 0.08

_PLAIN_WORDS = """the a of and to in for with on at our your this that from about more new every
    some we you is are was has can will week day year people time home local good small next last
    first open help read find make see know plan visit notes news story guide friends"""
_TOPICS = {
    "garden": "roses compost seeds spring pruning soil tomatoes greenhouse bees hedge bulbs frost",
    "bakery": "bread sourdough flour oven rye butter pastry morning recipe yeast cakes crust",
    "cycling": "bicycle ride route gears saddle hills club repair wheels tour helmet brakes",
    "library": "books reading shelves authors loan archive poetry lecture novels catalogue",
    "astronomy": "telescope planets comet orbit stars eclipse moon observatory nebula lens",
    "school": "pupils teachers lessons term exams science sports parents homework concert",
    "software": "release compiler tests library bug database patch server manual download",
    "travel": "train coast hotel museum island harbour tickets walking castle ferry cheap",
    # These two share words with spam, as real sites do.
    "pharmacy": "prescription pharmacy pills advice vaccine opening dose doctor allergy delivery",
    "cards": "poker bridge tournament players table club rules evening cards win league",
}
_PITCHES = {
    "casino": "casino jackpot bonus slots poker roulette betting win spins deposit payout vip",
    "pills": "cheap pills discount generic prescription overnight miracle pharmacy slimming order",
    "loans": "payday loans instant cash approval credit guaranteed crypto profit lenders apply",
    "replica": "replica watches outlet luxury handbags clearance cheap designer wholesale sale",
}
_PLACES = "alder birch cedar delta elm fern harbor iris juniper lake maple north oak pine river"
_TRICKS = ("stuffed", "hidden", "link farm")
_MAX_PAGES = 5


@dataclass(frozen=True)
class Site:
    host: str
    is_spam: bool
    pages: dict[str, str]
    """The HTML at each path."""

    @property
    def label(self) -> str:
        return "spam" if self.is_spam else "normal"


def synthetic_sites(count: int, seed: int, pages: int | None = None) -> list[Site]:
    """Make sites of one to five pages, or of `pages`. Spam sites use one of three tricks."""
    rng = Random(seed)
    return [_site(f"{seed}-{number}", pages, rng) for number in range(count)]


def page_documents(sites: Iterable[Site]) -> Iterator[dict[str, str]]:
    """Give each page as a crawler would send it to `ingest`."""
    for site in sites:
        for path, html in site.pages.items():
            yield {"url": f"http://{site.host}{path}", "html": html}


def write_archive(file: BinaryIO, sites: Iterable[Site]) -> None:
    """Write the sites as a compressed WARC file."""
    for number, page in enumerate(page_documents(sites)):
        response = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n{page['html']}".encode()
        header = (
            "WARC/1.1\r\nWARC-Type: response\r\nWARC-Date: 2000-01-01T00:00:00Z\r\n"
            f"WARC-Record-ID: <urn:synthetic:{number}>\r\nWARC-Target-URI: {page['url']}\r\n"
            "Content-Type: application/http; msgtype=response\r\n"
            f"Content-Length: {len(response)}\r\n\r\n"
        )
        file.write(gzip.compress(header.encode() + response + b"\r\n\r\n", 1, mtime=0))


def _site(number: str, pages: int | None, rng: Random) -> Site:
    place, topic = rng.choice(_PLACES.split()), rng.choice(list(_TOPICS))
    is_spam = rng.random() < SPAM_SHARE
    pitch, trick = rng.choice(list(_PITCHES)), rng.choice(_TRICKS) if is_spam else ""
    page_count = pages or rng.randint(1, _MAX_PAGES)
    paths = ["/", *(f"/page-{page}" for page in range(1, page_count))]
    html = {
        path: _page(f"{place} {topic}".title(), topic, pitch, trick, paths, rng) for path in paths
    }
    return Site(f"www.{place}-{topic}-{number}.example", is_spam, html)


def _page(name: str, topic: str, pitch: str, trick: str, paths: list[str], rng: Random) -> str:
    own_words, spam_words = _TOPICS[topic].split(), _PITCHES[pitch].split()
    vocabulary = _PLAIN_WORDS.split() + own_words * 3
    if trick == "stuffed":
        vocabulary += spam_words * rng.randint(1, 8)

    def phrase(words: list[str], fewest: int, most: int) -> str:
        return " ".join(rng.choices(words, k=rng.randint(fewest, most)))

    def links(domain: str, words: list[str], count: int) -> str:
        return " ".join(
            f'<a href="http://{domain}-{rng.randrange(20)}.example/">{phrase(words, 1, 3)}</a>'
            for _ in range(count)
        )

    title = f"{name}: {phrase(spam_words if trick == 'stuffed' else own_words, 1, 5)}"
    menu = " ".join(f'<a href="{path}">{rng.choice(own_words)}</a>' for path in paths)
    text = [f"<p>{phrase(vocabulary, 8, 40).capitalize()}.</p>" for _ in range(rng.randint(1, 8))]
    footer = links(topic, own_words, rng.randint(0, 12))
    if trick == "hidden":
        footer += f'<div style="display:none">{links(pitch, spam_words, rng.randint(2, 15))}</div>'
    elif trick == "link farm":
        footer += links(pitch, spam_words, rng.randint(3, 30))
    return (
        f"<!doctype html><html><head><title>{title}</title></head><body><nav>{menu}</nav>"
        f"<h1>{name}</h1>{''.join(text)}<footer>{footer}</footer></body></html>"
    )

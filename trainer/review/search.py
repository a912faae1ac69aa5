"""Find hosts by a word, and read the parts of their terms that people can understand."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import islice, pairwise

from trainer.review.crawl import Host

MOST_MATCHES = 500

_READABLE_FIELDS = (b"head: ", b"text: ", b"link: ")
_HASHED_FIELDS = (b"tags: ", b"shape: ", b"markup: ")


def terms_in(host: Host, field: str, most: int) -> list[str]:
    """List the first terms of one field, such as the commonest words of `text`."""
    found = re.search(rb"(?:^| )%b:((?: [^ :]+(?= |$)){0,%d})" % (field.encode(), most), host.terms)
    return found[1].decode(errors="replace").split() if found else []


def search(hosts: Iterable[Host], query: str) -> list[Host]:
    """List hosts that have all the query's words, those with one in their name or title first."""
    words = _folded(query).split()
    spellings = [_spellings(word) for word in words]

    def matches(host: Host) -> bool:
        text = _text_of(host)
        return all(any(all(part in text for part in way) for way in ways) for ways in spellings)

    def is_minor(host: Host) -> bool:
        return not any(word in _folded(f"{host.name} {host.title}") for word in words)

    return sorted(islice(filter(matches, hosts), MOST_MATCHES), key=is_minor)


def _spellings(word: str) -> list[list[bytes]]:
    """Terms hold a script without spaces, such as Chinese, as pairs of neighbouring letters."""
    pairs = [f" {first}{second} ".encode() for first, second in pairwise(word)]
    return [[word.encode()], pairs] if pairs and not word.isascii() else [[word.encode()]]


def _text_of(host: Host) -> bytes:
    terms = host.terms
    for name in _HASHED_FIELDS:
        terms = terms.partition(name)[0]
    for name in _READABLE_FIELDS:
        terms = terms.replace(name, b"", 1)
    return b"%b %b " % (_folded(f"{host.name} {host.title} {host.snippet}").encode(), terms)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()

"""The features of a page and of a host. docs/extract.md defines each."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamicity.archives.markup import Content, content_of
from spamicity.archives.urls import linked_host
from spamicity.archives.word_list import WordList
from spamicity.archives.words import words_of
from spamicity.hosts import without_port

DEFINITION = 1
"""Raise it with any change that gives a crawl other values, so that old models refuse them."""

_TOPS = (100, 200, 500, 1000)
PAGE_FEATURES = (
    "words",
    "title_words",
    "word_length",
    "anchor_fraction",
    "visible_fraction",
    "compression_rate",
    *(f"precision_{top}" for top in _TOPS),
    *(f"recall_{top}" for top in _TOPS),
    "trigram_entropy",
    "trigram_likelihood",
    "links",
    "external_links",
    "external_hosts",
)
NAMES = (
    *(f"{summary}_{name}" for summary in ("home", "mean", "std") for name in PAGE_FEATURES),
    "page_count",
    "redirect_count",
    "name_length",
    "name_labels",
    "name_digits",
    "name_hyphens",
    "name_has_www",
    "name_has_port",
    "name_is_address",
)

_is_address = re.compile(r"\[.*\]|\d+(?:\.\d+){3}").fullmatch


class HostRow(NamedTuple):
    host: str
    features: NDArray[np.float32]
    """In the order of NAMES."""


def feature_set(popular: WordList) -> str:
    """The identity that tables, records and models carry."""
    return f"crawl-v{DEFINITION}-{popular.digest}"


def page_features(html: str, host: str, popular: WordList) -> list[float]:
    """In the order of PAGE_FEATURES. A ratio with nothing to divide by is 0."""
    content = content_of(html)
    words = words_of("".join(content.text))
    letters = sum(map(len, words))
    text = " ".join(words).encode()
    return [
        len(words),
        len(words_of("".join(content.title))),
        _ratio(letters, len(words)),
        _ratio(len(words_of("".join(content.anchor_text))), len(words)),
        _ratio(letters, len(html)),
        len(text) / len(zlib.compress(text)),
        *_precision_and_recall(words, popular),
        *_trigram_entropy_and_likelihood(words),
        *_link_counts(content, host),
    ]


def host_row(host: str, pages: NDArray[np.float64], page_count: int, redirects: int) -> HostRow:
    """`pages` is (measured pages, PAGE_FEATURES), with the home page first."""
    from_home = pages - pages[0]  # So that equal pages have a spread of exactly 0.
    summaries = pages[0], pages.mean(axis=0), from_home.std(axis=0)
    row = np.concatenate([*summaries, [page_count, redirects, *_name_shape(host)]])
    return HostRow(host, row.astype(np.float32))


def _precision_and_recall(words: Sequence[str], popular: WordList) -> list[float]:
    counts, ranks = Counter(words), popular.ranks
    known = counts.keys() & ranks.keys()
    precision, recall = [], []
    for top in _TOPS:
        hits = [counts[word] for word in known if ranks[word] < top]
        precision.append(_ratio(sum(hits), len(words)))
        recall.append(_ratio(len(hits), min(top, len(ranks))))
    return precision + recall


def _trigram_entropy_and_likelihood(words: Sequence[str]) -> tuple[float, float]:
    total = len(words) - 2
    trigrams = Counter(zip(words, words[1:], words[2:], strict=False))
    entropy = likelihood = 0.0
    for count, distinct in Counter(trigrams.values()).items():
        surprise = distinct * math.log(total / count) / total
        entropy += count * surprise
        likelihood += surprise
    return entropy, likelihood


def _link_counts(content: Content, host: str) -> tuple[int, int, int]:
    base_host = linked_host(content.base or "", host) or host
    targets = [target for href in content.links if (target := linked_host(href, base_host))]
    site = host.removeprefix("www.")
    external = [target for target in targets if target.removeprefix("www.") != site]
    return len(targets), len(external), len(set(external))


def _name_shape(host: str) -> list[int]:
    name = without_port(host)
    return [
        len(name),
        name.count(".") + 1,
        sum(map(str.isdigit, name)),
        name.count("-"),
        name.startswith("www."),
        name != host,
        bool(_is_address(name)),
    ]


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else 0

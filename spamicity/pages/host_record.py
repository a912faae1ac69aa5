"""A host's record, made from its summary. docs/pages.md defines each feature."""

import struct
from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import orjson

from spamicity.hosts import is_address, without_port
from spamicity.kernels import Float32s
from spamicity.pages import hashes
from spamicity.pages.content import (
    HEAD,
    LINK,
    MARKUP,
    PAGE_FEATURES,
    SHAPE,
    TAGS,
    TEXT,
    Content,
    Limit,
    within,
)
from spamicity.pages.page import NotAPage, Page
from spamicity.pages.summary import HostSummary, summarize
from spamicity.records.texts import TERMS

FEATURE_SET = "crawl-v2"
"""Rename it with any change that gives a crawl other values, so that old models refuse them."""

# A record has room for the spread of only some features.
_WITH_SPREAD = (
    *("words", "title_words", "word_length", "anchor_fraction", "visible_fraction"),
    *("links", "external_links", "external_hosts"),
)
NAMES = (
    *(f"home_{name}" for name in PAGE_FEATURES),
    *(f"mean_{name}" for name in PAGE_FEATURES),
    *(f"std_{name}" for name in _WITH_SPREAD),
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

# These limits keep any record under 10 kB of JSON.
_TERMS_BYTES = 6800
_ADDRESSES = Limit(3, 300)

_SPREAD_COLUMNS = [PAGE_FEATURES.index(name) for name in _WITH_SPREAD]
_pack_host_features = struct.Struct(f"<{len(NAMES) - NAMES.index('page_count')}f").pack


class HostRecord(NamedTuple):
    host: str
    features: Float32s
    """The values of NAMES."""
    texts: dict[str, str]
    """The terms, title, snippet and addresses."""

    def as_dict(self) -> dict[str, Any]:
        """Return the record in the form that it has as JSON."""
        # This gives each number the few digits that it has as a float32.
        values = orjson.loads(orjson.dumps(self.features, option=orjson.OPT_SERIALIZE_NUMPY))
        features = dict(zip(NAMES, values, strict=True))
        return {"host": self.host, "feature_set": FEATURE_SET, "features": features, **self.texts}


def record_of(summary: HostSummary) -> HostRecord | None:
    """Make a host's record, or return None if it has no page, as when it only redirects."""
    pages = summary.current_pages()
    if not pages:
        return None
    contents = [page.content for page in pages]
    of_host = _pack_host_features(*summary.counts(), *_name_shape(summary.host))
    features = np.frombuffer(_home_mean_and_spread(contents) + of_host, np.float32)
    addresses = " ".join([*(page.url for page in pages[: _ADDRESSES.tokens]), ""])
    texts = {
        TERMS: _terms(contents),
        "title": contents[0].title,
        "snippet": contents[0].snippet,
        "addresses": within(_ADDRESSES.size, addresses.encode())[:-1].decode(),
    }
    return HostRecord(summary.host, features, texts)


def records_from_pages(pages: Iterable[Page]) -> list[dict[str, Any]]:
    """Make a record for each host that has a page, in the order of the hosts' names.

    Captures that are not pages, such as images and server errors, add nothing. A URL that is not a
    web address raises NotAPage.
    """
    summaries: dict[str, HostSummary] = {}
    for page in pages:
        try:
            summary = summarize(page)
        except NotAPage as refusal:
            if refusal.reason == "bad_url":
                raise
            continue
        known = summaries.get(summary.host)
        summaries[summary.host] = known.merge(summary) if known else summary
    records = (record_of(summaries[host]) for host in sorted(summaries))
    return [record.as_dict() for record in records if record]


def _home_mean_and_spread(pages: list[Content]) -> bytes:
    home = pages[0].statistics
    if len(pages) == 1:  # Most hosts of a broad crawl are so.
        return home + home + bytes(4 * len(_WITH_SPREAD))
    packed = b"".join([page.statistics for page in pages])
    rows = np.frombuffer(packed, np.float32).reshape(len(pages), -1).astype(np.float64)
    mean = rows.sum(axis=0) / len(pages)
    spread = np.sqrt(np.square(rows - mean).sum(axis=0) / len(pages))[_SPREAD_COLUMNS]
    return home + np.concatenate([mean, spread], dtype=np.float32).tobytes()


def _terms(pages: list[Content]) -> str:
    """Join the fields. The markup comes last, and gets the room that the others leave."""
    fields = {
        b"head: ": _in_turns([page.head for page in pages], HEAD),
        b"text: ": _in_turns([page.text for page in pages], TEXT),
        b"link: ": _in_turns([page.link for page in pages], LINK),
        b"tags: ": hashes.union([page.tags for page in pages], TAGS),
        b"shape: ": hashes.union([page.shape for page in pages], SHAPE),
        b"markup: ": hashes.union([page.markup for page in pages], MARKUP),
    }
    terms = b"".join([name + tokens for name, tokens in fields.items() if tokens])
    return within(_TERMS_BYTES, terms)[:-1].decode()


def _in_turns(fields: list[bytes], limit: Limit) -> bytes:
    """Take each page's commonest token, then each page's second, so that every page has a say."""
    if len(fields) == 1:
        return fields[0]
    turns = zip_longest(*(field.split() for field in fields))
    tokens = list(dict.fromkeys(filter(None, chain.from_iterable(turns))))
    return within(limit.size, b" ".join([*tokens[: limit.tokens], b""]))


def _name_shape(host: str) -> list[int]:
    name = without_port(host)
    return [
        len(name),
        name.count(".") + 1,
        sum(map(str.isdigit, name)),
        name.count("-"),
        name.startswith("www."),
        name != host,
        is_address(name),
    ]

"""A host's record, made from its summary. docs/pages.md defines each feature."""

import re
from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from spamicity.hosts import without_port
from spamicity.kernels import Float32s
from spamicity.pages import hashes
from spamicity.pages.content import (
    HEAD,
    LINK,
    MARKUP,
    PAGE_FEATURES,
    TAGS,
    TEXT,
    Content,
    Limit,
    within,
)
from spamicity.pages.page import NotAPage, Page
from spamicity.pages.summary import HostSummary, summarize

FEATURE_SET = "crawl-v2"
"""Rename it with any change that gives a crawl other values, so that old models refuse them."""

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


class HostRecord(NamedTuple):
    host: str
    features: Float32s
    """The values of NAMES."""
    texts: dict[str, str]
    """The terms, title, snippet and addresses."""

    def as_dict(self) -> dict[str, Any]:
        """Return the record in the form that it has as JSON."""
        features = dict(zip(NAMES, self.features.tolist(), strict=True))
        return {"host": self.host, "feature_set": FEATURE_SET, "features": features, **self.texts}


def record_of(summary: HostSummary) -> HostRecord | None:
    """Make a host's record, or return None if it has no page, as when it only redirects."""
    pages = summary.current_pages()
    if not pages:
        return None
    packed = b"".join(page.content.statistics for page in pages)
    rows = np.frombuffer(packed, np.float32).reshape(len(pages), -1)
    of_host = [*summary.counts(), *_name_shape(summary.host)]
    features = np.concatenate([rows[0], rows.mean(axis=0), rows.std(axis=0), of_host])
    home = pages[0].content
    texts = {
        "terms": _terms([page.content for page in pages]),
        "title": home.title,
        "snippet": home.snippet,
    }
    texts["addresses"] = " ".join(page.url for page in pages[:3])
    return HostRecord(summary.host, features.astype(np.float32), texts)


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


def _terms(pages: list[Content]) -> str:
    fields = {
        b"head: ": _in_turns([page.head for page in pages], HEAD),
        b"text: ": _in_turns([page.text for page in pages], TEXT),
        b"link: ": _in_turns([page.link for page in pages], LINK),
        b"tags: ": hashes.union([page.tags for page in pages], TAGS),
        b"markup: ": hashes.union([page.markup for page in pages], MARKUP),
    }
    return b"".join([name + tokens for name, tokens in fields.items() if tokens])[:-1].decode()


def _in_turns(fields: list[bytes], limit: Limit) -> bytes:
    """Take each page's commonest token, then each page's second, so that every page has a say."""
    if len(fields) == 1:
        return fields[0]
    turns = zip_longest(*(field.split() for field in fields))
    tokens = list(dict.fromkeys(filter(None, chain.from_iterable(turns))))
    return within(limit, b" ".join([*tokens[: limit.tokens], b""]))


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

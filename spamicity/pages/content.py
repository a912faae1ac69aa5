"""The statistics, terms and evidence of one page. docs/pages.md defines each statistic."""

import math
import struct
from typing import NamedTuple

import numpy as np

from spamicity.kernels import Int32s
from spamicity.pages import alphabet, hashes, words
from spamicity.pages.html.output import CHARACTER, IN_BODY, IN_META, IN_TITLE
from spamicity.pages.html.parser import parse
from spamicity.pages.links import domain_of, links_of
from spamicity.pages.urls import Address
from spamicity.pages.words import Words, commonest_terms, count_distinct, words_of

PAGE_FEATURES = (
    *("words", "title_words", "meta_words", "word_length", "anchor_fraction", "visible_fraction"),
    *("hidden_fraction", "capitalized_fraction", "upper_case_fraction", "number_fraction"),
    *("comma_rate", "sentence_rate", "symbol_rate", "distinct_fraction", "top_term_fraction"),
    *("trigram_entropy", "trigram_likelihood"),
    *("links", "external_links", "hidden_links", "external_hosts", "external_frames"),
    *("external_scripts", "redirects_away", "truncated"),
)


class Limit(NamedTuple):
    tokens: int
    size: int
    """The most bytes, in UTF-8."""


HEAD, TEXT, LINK = Limit(64, 450), Limit(256, 1800), Limit(32, 400)
TAGS, MARKUP = 128, 1024
TITLE_BYTES, SNIPPET_BYTES = 120, 200

_pack = struct.Struct(f"<{len(PAGE_FEATURES)}f").pack


class Content(NamedTuple):
    """What is kept of a page. Each field of terms is tokens in UTF-8, each with a space after it."""

    statistics: bytes
    """PAGE_FEATURES as float32."""
    head: bytes
    text: bytes
    link: bytes
    tags: bytes
    markup: bytes
    title: str
    snippet: str


def content_of(html: bytes, address: Address, is_cut: bool) -> Content:
    document = parse(html)
    links = links_of(document, address)
    head, body = words_of(document.text, IN_TITLE | IN_META), words_of(document.text, IN_BODY)
    firsts, counts = count_distinct(body.term_hashes)
    statistics = _pack(
        *_text_statistics(head, body, counts, len(html)),
        *_trigram_entropy_and_likelihood(body),
        *links[:-1],
        is_cut or document.has_too_many_names,
    )
    return Content(
        statistics,
        within(
            HEAD, commonest_terms(head, *count_distinct(head.term_hashes), HEAD.tokens).encode()
        ),
        within(TEXT, commonest_terms(body, firsts, counts, TEXT.tokens).encode()),
        within(LINK, "".join([f"{domain} " for domain in links.domains[: LINK.tokens]]).encode()),
        hashes.sketch(document.tags, TAGS),
        hashes.sketch(hashes.four_grams(_without_own_name(html, address.host)), MARKUP),
        _excerpt(document.text, IN_TITLE, TITLE_BYTES),
        _excerpt(document.text, IN_BODY, SNIPPET_BYTES),
    )


def within(limit: Limit, tokens: bytes) -> bytes:
    """Keep the first tokens that fit into the limit's bytes."""
    return tokens[: tokens.rfind(b" ", 0, limit.size) + 1]


def _text_statistics(head: Words, body: Words, term_counts: Int32s, html_bytes: int) -> list[float]:
    counts, title_words = body.counts.tolist(), int(head.counts[words.TITLED])
    total, terms = len(body.hashes) or 1, len(body.term_hashes) or 1
    return [
        len(body.hashes),
        title_words,
        len(head.hashes) - title_words,
        counts[words.LETTERS] / total,
        counts[words.LINKED] / total,
        counts[words.LETTERS] / (html_bytes or 1),
        counts[words.HIDDEN] / total,
        counts[words.CAPITALIZED] / total,
        counts[words.ALL_CAPITALS] / total,
        counts[words.NUMBERS] / total,
        counts[alphabet.COMMA] / total,
        counts[alphabet.STOP] / total,
        counts[alphabet.SYMBOL] / total,
        len(term_counts) / terms,
        int(term_counts.max(initial=0)) / terms,
    ]


def _trigram_entropy_and_likelihood(body: Words) -> tuple[float, float]:
    total = len(body.hashes) - 2
    if total <= 0:
        return 0, 0
    counts = words.trigram_counts(body)
    repeats = counts[counts > 1]
    logarithms = np.log(repeats)
    entropy = math.log(total) - float(repeats @ logarithms) / total
    return entropy, (len(counts) * math.log(total) - float(logarithms.sum())) / total


def _without_own_name(html: bytes, host: str) -> bytes:
    """Take out the host's domain, or else a model would learn names from self links."""
    return html.replace(host.removeprefix("www.").encode(), b"").replace(
        domain_of(host).encode(), b""
    )


def _excerpt(text: Int32s, context: int, size: int) -> str:
    """Return the start of the text that has this context, in at most `size` bytes of JSON."""
    start = int((text & context).argmax())
    part = text[start : start + size]
    part = np.where(part & context, part & CHARACTER, ord(" ")).astype(np.int32)
    return " ".join(words.as_str(part).split()).encode()[:size].decode(errors="ignore")

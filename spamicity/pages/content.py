"""The statistics, terms and evidence of one page. docs/pages.md defines each statistic."""

import struct
from typing import NamedTuple

from spamicity.pages import alphabet, hashes, words
from spamicity.pages.counting import Terms, count_terms, shapes_of
from spamicity.pages.html.output import IN_BODY, IN_META, IN_TITLE
from spamicity.pages.html.parser import parse
from spamicity.pages.links import domain_of, links_of
from spamicity.pages.page import Html
from spamicity.pages.urls import Address
from spamicity.pages.words import Words, excerpt, words_of

PAGE_FEATURES = (
    *("words", "title_words", "meta_words", "word_length", "anchor_fraction", "visible_fraction"),
    *("capitalized_fraction", "upper_case_fraction", "number_fraction"),
    *("comma_rate", "sentence_rate", "symbol_rate", "distinct_fraction", "top_term_fraction"),
    *("links", "external_links", "external_hosts", "external_frames", "external_scripts"),
    *("redirects_away", "truncated"),
)


class Limit(NamedTuple):
    tokens: int
    size: int
    """The most bytes, in UTF-8."""


HEAD, TEXT, LINK = Limit(64, 450), Limit(256, 1800), Limit(32, 400)
TAGS, SHAPE, MARKUP = 128, 192, 1024
TITLE_BYTES, SNIPPET_BYTES = 120, 200

_pack = struct.Struct(f"<{len(PAGE_FEATURES)}f").pack


class Content(NamedTuple):
    """What is kept of a page. Terms are tokens in UTF-8, each with a space after it."""

    statistics: bytes
    """PAGE_FEATURES as float32."""
    head: bytes
    text: bytes
    link: bytes
    tags: bytes
    shape: bytes
    markup: bytes
    title: str
    snippet: str


def content_of(html: Html, address: Address) -> Content:
    document = parse(html.data, html.is_xml)
    links = links_of(document, address)
    head, body = words_of(document.head, IN_TITLE | IN_META), words_of(document.text, IN_BODY)
    terms = count_terms(body, TEXT.tokens)
    statistics = _pack(
        *_text_statistics(head, body, terms, len(html.data)),
        *links[:-1],
        html.is_cut or document.has_too_many_names,
    )
    # A model would otherwise learn the names of hosts from their links to themselves.
    own_names = address.host.removeprefix("www.").encode(), domain_of(address.host).encode()
    return Content(
        statistics,
        within(HEAD.size, count_terms(head, HEAD.tokens).commonest.encode()),
        within(TEXT.size, terms.commonest.encode()),
        within(LINK.size, " ".join([*links.domains[: LINK.tokens], ""]).encode()),
        hashes.sketch(document.tags, TAGS),
        hashes.sketch(shapes_of(body), SHAPE),
        hashes.sketch(hashes.four_grams(html.data, *own_names), MARKUP),
        excerpt(document.head, IN_TITLE, TITLE_BYTES),
        excerpt(document.text, IN_BODY, SNIPPET_BYTES),
    )


def within(size: int, tokens: bytes) -> bytes:
    """Keep the first tokens that fit into `size` bytes."""
    return tokens[: tokens.rfind(b" ", 0, size) + 1]


def _text_statistics(head: Words, body: Words, terms: Terms, html_bytes: int) -> list[float]:
    counts, head_counts = body.counts.tolist(), head.counts.tolist()
    total, term_total = counts[words.WORDS] or 1, len(body.term_hashes) or 1
    return [
        counts[words.WORDS],
        head_counts[words.TITLED],
        head_counts[words.WORDS] - head_counts[words.TITLED],
        counts[words.LETTERS] / total,
        counts[words.LINKED] / total,
        counts[words.LETTERS] / (html_bytes or 1),
        counts[words.CAPITALIZED] / total,
        counts[words.ALL_CAPITALS] / total,
        counts[words.NUMBERS] / total,
        counts[alphabet.COMMA] / total,
        counts[alphabet.STOP] / total,
        counts[alphabet.SYMBOL] / total,
        terms.distinct / term_total,
        terms.top_count / term_total,
    ]

"""The statistics, terms and evidence of one page. docs/pages.md defines each statistic."""

import struct
from typing import NamedTuple

import numpy as np

from spamicity.kernels import Bytes, Int32s, Int64s, kernel, step
from spamicity.pages import hashes, words
from spamicity.pages.alphabet import COMMA, STOP, SYMBOL, Alphabet, alphabet
from spamicity.pages.counting import SALT, commonest_terms, shapes_of
from spamicity.pages.html.output import IN_BODY, IN_META, IN_TITLE
from spamicity.pages.html.parser import parse
from spamicity.pages.links import domain_of, links_of
from spamicity.pages.page import Html
from spamicity.pages.urls import Address
from spamicity.pages.words import Words, as_str, excerpt, words_of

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
    # A model would otherwise learn the names of hosts from their links to themselves.
    own_names = _array(address.host.removeprefix("www.")), _array(domain_of(address.host))
    data = np.frombuffer(html.data, np.uint8)
    statistics, head, text, title, snippet, tags, shape, markup = _describe(
        data, own_names, document.text, document.head_end, document.tags, alphabet(), SALT
    )
    return Content(
        _pack(*statistics, *links[:-1], html.is_cut or document.has_too_many_names),
        within(HEAD.size, as_str(head).encode()),
        within(TEXT.size, as_str(text).encode()),
        within(LINK.size, " ".join([*links.domains[: LINK.tokens], ""]).encode()),
        tags.tobytes(),
        shape.tobytes(),
        markup.tobytes(),
        as_str(title).strip(),
        as_str(snippet).strip(),
    )


def within(size: int, tokens: bytes) -> bytes:
    """Keep the first tokens that fit into `size` bytes."""
    return tokens[: tokens.rfind(b" ", 0, size) + 1]


def _array(name: str) -> Bytes:
    return np.frombuffer(name.encode(), np.uint8)


@kernel
def _describe(
    html: Bytes,
    own_names: tuple[Bytes, Bytes],
    text: Int32s,
    head_end: int,
    tags: Int64s,
    tables: Alphabet,
    salt: int,
) -> tuple[tuple[float, ...], Int32s, Int32s, Int32s, Int32s, Bytes, Bytes, Bytes]:
    """Run all the kernels that follow the parser, as each call from Python has a cost."""
    head = words_of(text[:head_end], IN_TITLE | IN_META, tables)
    body = words_of(text, IN_BODY, tables)
    terms, distinct, top_count = commonest_terms(body, TEXT.tokens, salt)
    grams = hashes.four_grams(html, own_names[0], own_names[1])
    return (
        _text_statistics(head, body, distinct, top_count, len(html)),
        commonest_terms(head, HEAD.tokens, salt)[0],
        terms,
        excerpt(text[:head_end], IN_TITLE, TITLE_BYTES),
        excerpt(text, IN_BODY, SNIPPET_BYTES),
        hashes.sketch(tags, TAGS),
        hashes.sketch(shapes_of(body.shape, salt), SHAPE),
        hashes.sketch(grams, MARKUP),
    )


@step
def _text_statistics(
    head: Words, body: Words, distinct: int, top_count: int, html_bytes: int
) -> tuple[float, ...]:
    counts = body.counts
    total, term_total = max(counts[words.WORDS], 1), max(len(body.term_hashes), 1)
    return (
        counts[words.WORDS],
        head.counts[words.TITLED],
        head.counts[words.WORDS] - head.counts[words.TITLED],
        counts[words.LETTERS] / total,
        counts[words.LINKED] / total,
        counts[words.LETTERS] / max(html_bytes, 1),
        counts[words.CAPITALIZED] / total,
        counts[words.ALL_CAPITALS] / total,
        counts[words.NUMBERS] / total,
        counts[COMMA] / total,
        counts[STOP] / total,
        counts[SYMBOL] / total,
        distinct / term_total,
        top_count / term_total,
    )

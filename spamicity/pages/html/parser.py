"""The loop over a page's text and tags."""

from typing import Any, NamedTuple

import numpy as np

from spamicity.kernels import Bytes, Int32s, Int64s, kernel, step
from spamicity.kernels.searching import find
from spamicity.pages import hashes
from spamicity.pages.html import output as out
from spamicity.pages.html import tags, tokens, tree
from spamicity.pages.html.characters import (
    BANG,
    GREATER,
    HYPHEN,
    LESS,
    QUESTION,
    SLASH,
    SPACE,
    is_letter,
    key_at,
    key_of,
    peek,
)
from spamicity.pages.html.tags import HTML, MATHML, MAX_TAGS, SVG, TRAITS, has, number_of

_A, _AREA, _BASE, _META, _FONT = map(number_of, ("a", "area", "base", "meta", "font"))
_FRAME, _IFRAME, _SCRIPT, _TITLE = map(number_of, ("frame", "iframe", "script", "title"))
_NOSCRIPT, _TEXTAREA = map(number_of, ("noscript", "textarea"))
_PLAINTEXT, _SVG, _MATH, _ANNOTATION = map(
    number_of, ("plaintext", "svg", "math", "annotation-xml")
)
_CDATA, _REFRESH = key_of("[CDATA["), key_of("refresh")
_HTML_TYPES = key_of("text/html"), key_of("application/xhtml+xml")
_SUMMARIES = key_of("keywords"), key_of("description")
_FONT_STYLES = 1 << tokens.COLOR | 1 << tokens.FACE | 1 << tokens.SIZE

_PARSER_STATE = (
    "is_xml",
    "names",  # How many names of tags have a number.
    "attributes",  # A bit for each attribute of the latest tag.
    "titles",
    "head_end",
    "noscript_end",
    "noscript_depth",
    "refresh_start",
    "refresh_end",
)
_FIELDS = (*_PARSER_STATE, *tree.TREE_STATE, *out.OUTPUT_STATE)
_STATE = np.dtype([(name, np.int64) for name in _FIELDS])


class Document(NamedTuple):
    """What a page shows. output.py describes the text and the origins."""

    text: Int32s
    head_end: int
    """Where the title and the meta tags end in the text."""
    origins: Int32s
    refresh: bytes
    """The content of the first `<meta http-equiv=refresh>`."""
    tags: Int64s
    """The set of the names of tags, and of tags with attributes, as they are written."""
    has_too_many_names: bool


class _Token(NamedTuple):
    """The text that a token adds, if any, and the place after the token."""

    start: int
    end: int
    context: int
    has_references: bool
    after: int


class _Parser(NamedTuple):
    state: Any
    """A record of the type _STATE. Steps share numbers through it."""
    values: Int64s
    """(ATTRIBUTE_COUNT, 2): where the values of the latest tag's attributes start and end."""
    numbers: Int64s
    """The hash table from the names of tags to their numbers."""
    spellings: Int64s
    tree: tree.Tree
    output: out.Output


def parse(html: bytes, is_xml: bool = False) -> Document:
    """Read HTML in UTF-8, with time and memory in proportion to its length.

    In XHTML that is served as XML, `<script/>` is a whole element and CDATA is text.
    """
    data = np.frombuffer(html, np.uint8)
    text, origins, spellings, head_end, refresh_start, refresh_end, names = _parse(data, is_xml)
    refresh = html[refresh_start:refresh_end]
    return Document(text, head_end, origins, refresh, spellings, names == MAX_TAGS)


@kernel
def _parse(html: Bytes, is_xml: bool) -> tuple[Int32s, Int32s, Int64s, int, int, int, int]:
    states = np.zeros(1, _STATE)  # A record does not keep its array alive, so the end uses this.
    state = states[0]
    state["is_xml"] = is_xml
    numbers, spellings = np.copy(tags.KNOWN_NUMBERS), np.zeros(hashes.SMALL_SET, np.int64)
    depths = len(html) // 2 + 2  # The densest markup, `<table><td>`, opens 4 elements in 11 bytes.
    stack = tree.Tree(
        state,
        np.empty(depths, tree.ELEMENT),
        np.empty((depths, tags.GROUPS), np.int32),
        np.zeros((2, MAX_TAGS), np.int64),
        np.zeros(MAX_TAGS, np.int64),
    )
    text, origins = np.empty(len(html) + 2, np.int32), np.empty(len(html) + 2, np.int32)
    values = np.zeros((tokens.ATTRIBUTE_COUNT, 2), np.int64)
    output = out.Output(state, text, origins)
    _read_page(_Parser(state, values, numbers, spellings, stack, output), html)
    return (
        text[: state["text_length"]],
        origins[: state["origins_length"]],
        spellings,
        state["head_end"],
        state["refresh_start"],
        state["refresh_end"],
        states[0]["names"],
    )


@step
def _read_page(parser: _Parser, html: Bytes) -> None:
    state = parser.state
    state["names"], state["text_length"], parser.output.text[0] = tags.KNOWN_TAGS, 1, SPACE
    tree.plant(parser.tree)
    at = 0
    while at < len(html):
        # A browser that runs scripts goes on at `</noscript>`, whatever was left open before it.
        part = html[: state["noscript_end"] if at < state["noscript_end"] else len(html)]
        start, end, context, has_references, after = _read_token(parser, part, at)
        if context and end > start:
            out.write_text(parser.output, part[start:end], context, has_references)
        if context & (out.IN_TITLE | out.IN_META):
            state["head_end"] = state["text_length"]
        at = min(after, len(part))
        if at == state["noscript_end"]:
            tree.pop_to(parser.tree, state["noscript_depth"])


@step
def _read_token(parser: _Parser, html: Bytes, at: int) -> _Token:
    """Read a run of text, a tag or a comment."""
    second = peek(html, at + 1)
    is_end_tag = second == SLASH
    is_markup = is_letter(second) or second in (BANG, QUESTION)
    if peek(html, at) != LESS or not (is_markup or (is_end_tag and at + 2 < len(html))):
        end = find(html, LESS, at + 1)
        return _Token(at, end, _context(parser), True, end)
    if is_letter(peek(html, at + 1 + is_end_tag)):
        return _read_tag(parser, html, at + 1 + is_end_tag, is_end_tag)
    if second == BANG and tokens.are_two(html, at + 2, HYPHEN):
        return _no_text(tokens.comment_end(html, at) + 1)
    is_cdata = second == BANG and key_at(html, at + 2, min(at + 9, len(html)), False) == _CDATA
    if is_cdata and (parser.state["is_xml"] or tree.current(parser.tree)["namespace"] != HTML):
        end = tokens.cdata_end(html, at + 9)
        return _Token(at + 9, end, _context(parser), False, end + 3)
    return _no_text(find(html, GREATER, at + 2) + 1)


@step
def _no_text(after: int) -> _Token:
    return _Token(0, 0, 0, False, after)


@step
def _context(parser: _Parser) -> int:
    """Return the context of text in the current element, or 0 if it is not text."""
    element = tree.current(parser.tree)
    if has(element["traits"], tags.UNSEEN):
        return 0
    return out.IN_BODY | (out.IN_LINK if tree.is_in_link(parser.tree) else 0)


@step
def _read_tag(parser: _Parser, html: Bytes, start: int, is_end_tag: bool) -> _Token:
    name_end = tokens.name_end(html, start, GREATER)
    key = key_at(html, start, name_end, True)
    spelling = key_at(html, start, name_end, False)
    end, parser.state["attributes"], closes_itself = tokens.read_attributes(
        html, name_end, parser.values, parser.spellings, spelling
    )
    if end >= len(html):
        return _no_text(end)
    tag = _number(parser, key)
    if is_end_tag:
        tree.close(parser.tree, tag)
        return _no_text(end + 1)
    hashes.add(parser.spellings, spelling)
    if not _open_element(parser, html, tag, closes_itself):
        return _no_text(end + 1)
    if tag == _META:
        return _read_meta(parser, html, end + 1)
    if tag == _NOSCRIPT and end >= parser.state["noscript_end"]:
        parser.state["noscript_depth"] = parser.state["depth"]
        parser.state["noscript_end"] = tokens.raw_text_end(html, end + 1, key)
    if has(TRAITS[HTML, tag], tags.RAW):
        return _read_raw_text(parser, html, end + 1, tag, key)
    return _no_text(end + 1)


@step
def _number(parser: _Parser, key: int) -> int:
    """Return the number of a tag's name, and give it one if it is new."""
    slot, numbers = tags.slot_of(parser.numbers, key), parser.numbers
    if numbers[slot, 0] == 0 and parser.state["names"] < MAX_TAGS:
        numbers[slot, 0], numbers[slot, 1] = key, parser.state["names"]
        parser.state["names"] += 1
    return numbers[slot, 1]  # type: ignore[no-any-return]


@step
def _value(parser: _Parser, attribute: int) -> tuple[int, int]:
    """Return the start and end of an attribute of the latest tag. A missing one is empty."""
    if not has(parser.state["attributes"], attribute):
        return 0, 0
    return parser.values[attribute, 0], parser.values[attribute, 1]


@step
def _value_key(parser: _Parser, html: Bytes, attribute: int) -> int:
    start, end = _value(parser, attribute)
    return key_at(html, start, end, True)


@step
def _open_element(parser: _Parser, html: Bytes, tag: int, closes_itself: bool) -> bool:
    """Act on a start tag, and return whether the rules for HTML content apply to it."""
    stack, attributes = parser.tree, parser.state["attributes"]
    is_styled_font = tag == _FONT and attributes & _FONT_STYLES != 0
    leaves_foreign = is_styled_font or has(TRAITS[HTML, tag], tags.LEAVES_FOREIGN)
    namespace = tree.namespace_for(stack, tag, leaves_foreign)
    if namespace == HTML:
        if not tree.make_room_for(stack, tag):
            return False
        namespace = SVG if tag == _SVG else MATHML if tag == _MATH else HTML
    traits = TRAITS[namespace, tag]
    parser.state["ends_word"] |= has(traits, tags.BLOCK)
    _note_address(parser, html, tag, namespace)
    is_empty = closes_itself and (namespace != HTML or parser.state["is_xml"] != 0)
    if not (is_empty or has(traits, tags.VOID)):
        tree.push(stack, tag, namespace)
        is_annotation = namespace == MATHML and tag == _ANNOTATION
        if is_annotation and _value_key(parser, html, tokens.ENCODING) in _HTML_TYPES:
            tree.current(stack)["traits"] |= 1 << tags.HOLDS_HTML
    return namespace == HTML and (tag == _META or not is_empty)


@step
def _note_address(parser: _Parser, html: Bytes, tag: int, namespace: int) -> None:
    """Write down where a link, frame, script or base leads."""
    attribute, has_href = tokens.HREF, has(parser.state["attributes"], tokens.HREF)
    if tag in (_A, _AREA):
        kind = out.LINK
        if namespace == SVG and not has_href:
            attribute = tokens.XLINK_HREF
    elif tag in (_FRAME, _IFRAME, _SCRIPT) and namespace == HTML:
        kind, attribute = out.SCRIPT if tag == _SCRIPT else out.FRAME, tokens.SRC
    elif tag == _BASE and namespace == HTML:
        kind = out.BASE
    else:
        return
    start, end = _value(parser, attribute)
    out.write_origin(parser.output, html[start:end], kind)
    if tag == _A and namespace == HTML and has_href:
        tree.cell(parser.tree)["has_open_link"] = True
        last_character = parser.output.text[parser.state["text_length"] - 1]
        parser.state["ends_word"] |= last_character & out.IN_LINK != 0  # Two links in a row.


@step
def _read_meta(parser: _Parser, html: Bytes, after: int) -> _Token:
    state = parser.state
    start, end = _value(parser, tokens.CONTENT)
    if not state["refresh_end"] and _value_key(parser, html, tokens.HTTP_EQUIV) == _REFRESH:
        state["refresh_start"], state["refresh_end"] = start, end
    if _value_key(parser, html, tokens.NAME) not in _SUMMARIES:
        return _no_text(after)
    state["ends_word"] |= end > start
    return _Token(start, end, out.IN_META, True, after)


@step
def _read_raw_text(parser: _Parser, html: Bytes, start: int, tag: int, key: int) -> _Token:
    """Read the whole of an element in which no tag counts, such as `script` or `title`."""
    end = len(html) if tag == _PLAINTEXT else tokens.raw_text_end(html, start, key)
    parser.state["titles"] += tag == _TITLE
    context = out.IN_TITLE if tag == _TITLE and parser.state["titles"] == 1 else _context(parser)
    return _Token(start, end, context, tag in (_TITLE, _TEXTAREA), end)

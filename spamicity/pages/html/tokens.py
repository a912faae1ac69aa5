"""Steps that find where a tag, a comment or raw text ends (HTML Standard, 13.2.5)."""

import numpy as np

from spamicity.kernels import Bytes, Int64s, step
from spamicity.kernels.bytewise import EACH_BYTE, WORD, byte_at, word_at
from spamicity.kernels.searching import find, lowest_bit
from spamicity.pages import hashes
from spamicity.pages.html.characters import (
    APOSTROPHE,
    BANG,
    BRACKET,
    EQUALS,
    GREATER,
    HYPHEN,
    LESS,
    QUOTE,
    SLASH,
    is_space,
    key_at,
    key_of,
    peek,
    skip_spaces,
)

_ATTRIBUTE_NAMES = "href src name content http-equiv encoding xlink:href color face size"
_ATTRIBUTE_KEYS = np.array([key_of(name) for name in _ATTRIBUTE_NAMES.split()])
ATTRIBUTE_COUNT = len(_ATTRIBUTE_KEYS)
HREF, SRC, NAME, CONTENT, HTTP_EQUIV, ENCODING, XLINK_HREF, COLOR, FACE, SIZE = range(10)
_SCRIPT = key_of("script")


@step
def ends_name(byte: int) -> bool:
    return byte <= GREATER and (byte in (GREATER, SLASH, -1) or is_space(byte))


@step
def name_end(html: Bytes, at: int, also_ends: int) -> int:
    """Return the end of a name. It passes over letters, which have bit 6, eight at a time."""
    while True:
        others = ~word_at(html, at) >> 6 & EACH_BYTE
        at += lowest_bit(others) >> 3 if others else WORD - 1
        if ends_name(peek(html, at)) or peek(html, at) == also_ends:
            return at
        at += 1


@step
def read_attributes(
    html: Bytes, at: int, values: Int64s, spellings: Int64s, tag_spelling: int
) -> tuple[int, int, bool]:
    """Read the rest of a tag, and note the start and end of each wanted attribute in `values`.

    Each attribute's name as written, together with the tag's, is added to the set `spellings`.
    Return the place of the tag's `>`, a bit for each attribute found, and whether `/>` ends it.
    """
    found, closes_itself = 0, False
    while at < len(html) and byte_at(html, at) != GREATER:
        closes_itself = byte_at(html, at) == SLASH
        if ends_name(byte_at(html, at)):
            at += 1
            continue
        name_start = at
        at = name_end(html, at + 1, EQUALS)
        key = key_at(html, name_start, at, True)
        hashes.add(spellings, hashes.mix(tag_spelling, key_at(html, name_start, at, False)))
        start, end, at = _value_at(html, at)
        for attribute in range(ATTRIBUTE_COUNT):
            if key == _ATTRIBUTE_KEYS[attribute] and not found >> attribute & 1:
                found |= 1 << attribute
                values[attribute, 0], values[attribute, 1] = start, end
    return at, found, closes_itself


@step
def _value_at(html: Bytes, at: int) -> tuple[int, int, int]:
    """Return the start and end of the value after an attribute's name, and the place after it."""
    at = skip_spaces(html, at)
    if peek(html, at) != EQUALS:
        return at, at, at
    start = end = skip_spaces(html, at + 1)
    quote = peek(html, start)
    if quote in (QUOTE, APOSTROPHE):
        end = find(html, quote, start + 1)
        return start + 1, end, end + 1
    while end < len(html) and byte_at(html, end) != GREATER and not is_space(byte_at(html, end)):
        end += 1
    return start, end, end


@step
def are_two(html: Bytes, at: int, byte: int) -> bool:
    return peek(html, at) == byte and peek(html, at + 1) == byte


@step
def comment_end(html: Bytes, start: int) -> int:
    """Return the place of the `>` that ends the comment whose `<!--` is at `start`."""
    at = find(html, GREATER, start + 4)
    while at < len(html) and not are_two(html, at - 2, HYPHEN):
        if at >= start + 7 and byte_at(html, at - 1) == BANG and are_two(html, at - 3, HYPHEN):
            break
        at = find(html, GREATER, at + 1)
    return at


@step
def cdata_end(html: Bytes, at: int) -> int:
    """Return the place of the next `]]>`."""
    while at < len(html) and not (are_two(html, at, BRACKET) and peek(html, at + 2) == GREATER):
        at += 1
    return at


@step
def raw_text_end(html: Bytes, at: int, key: int) -> int:
    """Return the place of the end tag of an element such as `style`, in which no tag counts."""
    at = find(html, LESS, at)
    while at < len(html):
        if peek(html, at + 1) == SLASH and _is_name_at(html, at + 2, key):
            break
        if key == _SCRIPT and peek(html, at + 1) == BANG and are_two(html, at + 2, HYPHEN):
            at = _escaped_script_end(html, at + 2) - 1
        at = find(html, LESS, at + 1)
    return at


@step
def _escaped_script_end(html: Bytes, at: int) -> int:
    """Pass over a script's `<!-- -->`, in which an inner `<script>` takes the next end tag."""
    in_inner_script = False
    while at < len(html) and not (are_two(html, at, HYPHEN) and peek(html, at + 2) == GREATER):
        if byte_at(html, at) == LESS:
            is_end_tag = peek(html, at + 1) == SLASH
            if _is_name_at(html, at + 1 + is_end_tag, _SCRIPT):
                if is_end_tag and not in_inner_script:
                    break
                in_inner_script = not is_end_tag
        at += 1
    return at


@step
def _is_name_at(html: Bytes, at: int, key: int) -> bool:
    end = name_end(html[: at + WORD + 1], at, GREATER)  # No name of raw text is longer.
    return end < len(html) and key_at(html, at, end, True) == key

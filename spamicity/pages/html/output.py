"""Steps that write down a page's text and the origins of its links."""

from typing import Any, NamedTuple

import numpy as np

from spamicity.kernels import Bytes, Int32s, step
from spamicity.kernels.bytewise import byte_at
from spamicity.pages.html.characters import (
    AMPERSAND,
    BACKSLASH,
    COLON,
    HASH,
    NEWLINE,
    QUESTION,
    RETURN,
    SLASH,
    SPACE,
    TAB,
    lower,
    reference_at,
    utf8_at,
)

CHARACTER = (1 << 21) - 1
"""Each item of a text has a code point in these bits, and its context in the next ones."""
IN_BODY, IN_LINK, IN_TITLE, IN_META = (1 << bit for bit in range(21, 25))

LINK, FRAME, SCRIPT, BASE = b"afsb"
"""One of these letters starts each line of the origins."""

OUTPUT_STATE = ("text_length", "origins_length")


class Output(NamedTuple):
    state: Any
    """A record with the fields OUTPUT_STATE, and the tree's `ends_word`."""
    text: Int32s
    """It starts with a space, and never has two spaces in a row."""
    origins: Int32s
    """Lines of code points, such as `ahttp://example.com`. A relative address is left empty."""


@step
def write_text(output: Output, source: Bytes, context: int, has_references: bool) -> None:
    """Add text. A new word starts after a block, and at the edges of links and of the head."""
    text, length = output.text, output.state["text_length"]
    last = text[length - 1]
    if last != SPACE and (output.state["ends_word"] or last & ~CHARACTER != context):
        text[length] = SPACE
        length += 1
    output.state["ends_word"] = False
    at, follows_word = 0, text[length - 1] != SPACE
    while at < len(source):
        character, at = _character_at(source, at, has_references)
        if character:  # Browsers drop NUL.
            is_visible = character > SPACE  # A branch on this would be missed at each word.
            text[np.uint64(length)] = character | context if is_visible else SPACE
            length += is_visible | follows_word
            follows_word = is_visible
    output.state["text_length"] = length


@step
def write_origin(output: Output, url: Bytes, kind: int) -> None:
    """Write a URL up to the end of its host, in lower case. One such as `#top` is left out."""
    origins = output.origins
    start = length = output.state["origins_length"] + 1
    at = slashes = previous = 0
    has_scheme = False
    while at < len(url):
        character, at = _character_at(url, at, True)
        if character in (TAB, NEWLINE, RETURN) or (character <= SPACE and length == start):
            continue
        if character == BACKSLASH:
            character = SLASH
        if character == HASH:
            break
        origins[np.uint64(length)] = lower(character)
        length += 1
        may_precede_host = previous in (0, SLASH) or (previous == COLON and not slashes)
        if character == QUESTION or (character == SLASH and not may_precede_host):
            break
        has_scheme |= character == COLON and not slashes
        slashes += character == SLASH
        previous = character
    if length > start:
        end = length if has_scheme or slashes > 1 else start
        origins[start - 1], origins[end] = kind, NEWLINE
        output.state["origins_length"] = end + 1


@step
def _character_at(source: Bytes, at: int, has_references: bool) -> tuple[int, int]:
    byte = byte_at(source, at)
    if byte >= 0x80:
        return utf8_at(source, at)
    if byte == AMPERSAND and has_references:
        return reference_at(source, at)
    return byte, at + 1

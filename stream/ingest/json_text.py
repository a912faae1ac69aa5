"""Turn a JSON string into UTF-8 bytes.

JSON libraries give a `str`, which would be encoded again for the HTML parser. That round trip
takes twice as long as this, and was the largest cost of `ingest` after the parser.
"""

import msgspec
import numpy as np

from spamicity.kernels import Bytes, kernel, step
from spamicity.kernels.bytewise import EACH_BYTE, WORD, byte_at, bytes_below, word_at
from spamicity.kernels.searching import lowest_bit

_BACKSLASH, _SMALL_U, _NINE = b"\\u9"
_UNESCAPED = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)
_LONG_ESCAPE = len(r"\u0000")
_HIGH_SURROGATES, _LOW_SURROGATES = 0xD800, 0xDC00


def utf8_of(string: msgspec.Raw) -> bytes:
    """Decode a string whose escapes msgspec has checked. It may raise UnicodeDecodeError."""
    text = np.frombuffer(string, np.uint8)
    if not _has_whole_characters(text):
        str(string, "utf-8")  # This finds and names any fault.
    return _unescape(text[1:-1]).tobytes()


@kernel
def _has_whole_characters(text: Bytes) -> bool:
    """Tell whether each byte continues a character exactly when an earlier one asks for that."""
    faults = False
    for at in range(3, len(text)):
        is_wanted = (
            (text[np.uint64(at - 1)] >= 0xC0)
            | (text[np.uint64(at - 2)] >= 0xE0)
            | (text[np.uint64(at - 3)] >= 0xF0)
        )
        faults |= is_wanted != (text[np.uint64(at)] & 0xC0 == 0x80)
    return not faults and text[:3].max() < 0x80


@kernel
def _unescape(text: Bytes) -> Bytes:
    output = np.empty(len(text) + WORD, np.uint8)
    at = size = 0
    while at < len(text):
        word = word_at(text, at)
        for offset in range(WORD):
            output[np.uint64(size + offset)] = word >> 8 * offset
        backslashes = bytes_below(word ^ _BACKSLASH * EACH_BYTE, 1)
        if not backslashes:
            at, size = at + WORD, size + WORD
            continue
        plain = lowest_bit(backslashes) // 8
        at, size = at + plain, size + plain
        if byte_at(text, at + 1) == _SMALL_U:
            character, at = _character_at(text, at)
            size = _put_character(output, size, character)
        else:
            output[np.uint64(size)] = _UNESCAPED[byte_at(text, at + 1)]
            at, size = at + 2, size + 1
    return output[: size - (at - len(text))]  # The last word may reach past the end.


@step
def _character_at(text: Bytes, at: int) -> tuple[int, int]:
    """Read an escape with four digits, or a surrogate pair of them. Give its end too."""
    unit = _code_unit(text, at)
    if not _HIGH_SURROGATES <= unit < _LOW_SURROGATES:
        return unit, at + _LONG_ESCAPE
    low = _code_unit(text, at + _LONG_ESCAPE) - _LOW_SURROGATES
    return 0x10000 + (unit - _HIGH_SURROGATES << 10) + low, at + 2 * _LONG_ESCAPE


@step
def _code_unit(text: Bytes, at: int) -> int:
    unit = 0
    for offset in range(2, _LONG_ESCAPE):
        digit = byte_at(text, at + offset)
        unit = 16 * unit + (digit & 15) + 9 * (digit > _NINE)
    return unit


@step
def _put_character(output: Bytes, at: int, character: int) -> int:
    """Write a character in UTF-8, and give its end."""
    if character < 0x80:
        output[at] = character
        return at + 1
    following = 1 + (character >= 0x800) + (character >= 0x10000)
    output[at] = 0xFF80 >> following | character >> 6 * following
    for place in range(1, following + 1):
        output[at + place] = 0x80 | character >> 6 * (following - place) & 0x3F
    return at + following + 1

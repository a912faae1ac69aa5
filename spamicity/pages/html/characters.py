"""Steps that read bytes, names, UTF-8 and character references."""

from html.entities import html5

import numpy as np

from spamicity.kernels import Bytes, Int64s, step
from spamicity.kernels.bytewise import EACH_BYTE, WORD, byte_at, first_bytes, word_at
from spamicity.pages.hashes import MIXER, mix

SPACE, BANG, QUOTE, HASH, AMPERSAND, APOSTROPHE, HYPHEN, SLASH = b" !\"#&'-/"
ZERO, NINE, COLON, SEMICOLON, LESS, EQUALS, GREATER, QUESTION = b"09:;<=>?"
BACKSLASH, BRACKET, TAB, NEWLINE, FORM_FEED, RETURN = b"\\]\t\n\f\r"
UPPER_A, UPPER_Z, LOWER_A, LOWER_F, LOWER_X, LOWER_Z = b"AZafxz"
REPLACEMENT = 0xFFFD
CODE_POINTS = 0x110000

_LONGEST_REFERENCE, _LONGEST_WITHOUT_SEMICOLON = 31, 6


def key_of(name: str) -> int:
    """Return the number that stands for a name, as `key_at` computes it in a kernel."""
    data = name.encode()
    first, last = int.from_bytes(data[:WORD], "little"), int.from_bytes(data[-WORD:], "little")
    if len(data) < WORD:
        key = first << 8 * (WORD - len(data)) | len(data)
    elif len(data) == WORD and data[:1].isalpha():
        key = first
    else:
        key = ((first * MIXER ^ len(data)) * MIXER ^ last) * MIXER | 0xFF
    return (key + 2**63) % 2**64 - 2**63


_REFERENCES = sorted((key_of(name), ord(text[0])) for name, text in html5.items())
_REFERENCE_KEYS, _REFERENCE_CHARACTERS = np.array(_REFERENCES).T.copy()
_WINDOWS_1252 = np.array([ord(bytes([b]).decode("cp1252", "replace")) for b in range(0x80, 0xA0)])


@step
def key_at(html: Bytes, start: int, end: int, ignore_case: bool) -> int:
    """Return the number that stands for a name.

    A name of up to eight bytes is its own key, so no other name can pass for `style` or `href`.
    """
    length, first = end - start, _lower_word(word_at(html, start), ignore_case)
    if length < WORD:
        return first_bytes(first, length) | length
    if length == WORD and is_letter(first & 0xFF):
        return first
    last = _lower_word(word_at(html, end - WORD), ignore_case)
    return mix(mix(mix(first, length), last), 0) | 0xFF


@step
def _lower_word(word: int, ignore_case: bool) -> int:
    """Put eight bytes in lower case. A capital is the bits 010, and then a number from 1 to 26."""
    low_bits = word & 0x1F * EACH_BYTE
    from_a, past_z = low_bits + 0x1F * EACH_BYTE, low_bits + 0x05 * EACH_BYTE
    capitals = (from_a & ~past_z & ~word & word >> 1 & ~word >> 2) >> 5 & EACH_BYTE
    return word | capitals << 5 if ignore_case else word


@step
def peek(html: Bytes, at: int) -> int:
    """Return a byte, or -1 past the end."""
    return byte_at(html, at) if at < len(html) else -1


@step
def lower(byte: int) -> int:
    return byte | 32 if UPPER_A <= byte <= UPPER_Z else byte


@step
def is_letter(byte: int) -> bool:
    return LOWER_A <= byte | 32 <= LOWER_Z


@step
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= NINE


@step
def is_space(byte: int) -> bool:
    return byte == SPACE or (TAB <= byte <= RETURN and byte != 0x0B)


@step
def skip_spaces(html: Bytes, at: int) -> int:
    while is_space(peek(html, at)):
        at += 1
    return at


@step
def look_up(keys: Int64s, values: Int64s, key: int) -> int:
    """Find a key among sorted keys by bisection, and return its value, or 0."""
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return values[low] if keys[low] == key else 0


@step
def utf8_at(html: Bytes, at: int) -> tuple[int, int]:
    """Return the character that starts with a byte beyond ASCII, and the place after it."""
    first = byte_at(html, at)
    if not 0xC2 <= first <= 0xF4:
        return REPLACEMENT, at + 1
    length = 2 + (first >= 0xE0) + (first >= 0xF0)
    character = first & 0x7F >> length
    for offset in range(1, length):
        byte = peek(html, at + offset)
        if byte & 0xC0 != 0x80:
            return REPLACEMENT, at + offset
        character = character << 6 | byte & 0x3F
    is_overlong = length > 2 and character < 1 << 5 * length - 4
    return REPLACEMENT if is_overlong else _if_valid(character), at + length


@step
def reference_at(html: Bytes, at: int) -> tuple[int, int]:
    """Return the character that an ampersand starts, as in `&amp;`, and the place after it."""
    start = at + 1
    if peek(html, start) == HASH:
        return _numeric_reference_at(html, at)
    end = start
    while end - start < _LONGEST_REFERENCE and (
        is_letter(peek(html, end)) or is_digit(peek(html, end))
    ):
        end += 1
    end += peek(html, end) == SEMICOLON
    while end > start + 1:
        character = look_up(_REFERENCE_KEYS, _REFERENCE_CHARACTERS, key_at(html, start, end, False))
        if character:
            return character, end
        end = min(end - 1, start + _LONGEST_WITHOUT_SEMICOLON)
    return AMPERSAND, start


@step
def _numeric_reference_at(html: Bytes, at: int) -> tuple[int, int]:
    is_hexadecimal = lower(peek(html, at + 2)) == LOWER_X
    start = end = at + 2 + is_hexadecimal
    number = 0
    while True:
        byte = lower(peek(html, end))
        if not (is_digit(byte) or (is_hexadecimal and LOWER_A <= byte <= LOWER_F)):
            break
        digit = byte - ZERO if is_digit(byte) else byte - LOWER_A + 10
        number = min(number * (16 if is_hexadecimal else 10) + digit, CODE_POINTS)
        end += 1
    if end == start:
        return AMPERSAND, at + 1
    if 0x80 <= number < 0xA0:
        number = _WINDOWS_1252[number - 0x80]
    return _if_valid(number), end + (peek(html, end) == SEMICOLON)


@step
def _if_valid(character: int) -> int:
    is_valid = 0 < character < 0xD800 or 0xE000 <= character < CODE_POINTS
    return character if is_valid else REPLACEMENT

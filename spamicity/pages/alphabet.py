"""What each Unicode character is to a word, as tables that a kernel can read."""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from spamicity.kernels import Bytes, Int64s

KINDS = 10
OTHER, COMMA, STOP, SYMBOL, INVISIBLE, MARK, UNSPACED, LOWER, UPPER, DIGIT = range(KINDS)
"""The kinds from MARK on belong to words. LOWER includes the letters of scripts without case."""

CHARACTER_BITS = 21
MAX_FOLDED = 3

_CODE_POINTS = 0x110000
# Thai, Lao, Myanmar, Khmer, kana and Han. Without a dictionary, each letter counts as a word.
_UNSPACED_SCRIPTS = (
    "THAI",
    "LAO",
    "MYANMAR",
    "KHMER",
    "HIRAGANA",
    "KATAKANA",
    "CJK",
    "IDEOGRAPHIC",
)
_COMMAS = ",;،؛、"
_STOPS = ".!?。؟।॥።။។\N{ARABIC FULL STOP}\N{ARMENIAN FULL STOP}"
_FILLERS = "\u034f\u115f\u1160"
_UNIFORM_BLOCKS = (
    (0x3400, 0x4DC0, UNSPACED),
    (0x4E00, 0xA000, UNSPACED),
    (0xAC00, 0xD7A4, LOWER),  # Hangul
    (0xFE00, 0xFE10, INVISIBLE),  # Variation selectors
    (0x20000, 0x40000, UNSPACED),
    (0xE0000, 0xE1000, INVISIBLE),
)
_VARIED_BLOCKS = (
    (0x21, 0x3400),
    (0xA000, 0xAC00),
    (0xF900, 0xFE00),
    (0xFE10, 0x12000),
    (0x1D400, 0x1FC00),
)


class Alphabet(NamedTuple):
    kinds: Bytes
    """The kind of each code point."""
    folded: Int64s
    """Each code point in NFKC and folded case: up to MAX_FOLDED code points, or 0 if unchanged."""
    pairs: Int64s
    """A letter above a combining mark's bits, for each pair that makes one letter, sorted."""
    composed: Int64s
    """The letter that each pair makes."""


@cache
def alphabet() -> Alphabet:
    """Build the tables. They take too long to be made at import."""
    kinds, folded = np.zeros(_CODE_POINTS, np.uint8), np.zeros(_CODE_POINTS, np.int64)
    for start, end, kind in _UNIFORM_BLOCKS:
        kinds[start:end] = kind
    compositions: dict[int, int] = {}
    for code in (code for start, end in _VARIED_BLOCKS for code in range(start, end)):
        character = chr(code)
        normal = unicodedata.normalize("NFKC", character)
        kinds[code] = _kind_of(character, normal)
        if kinds[code] < MARK:
            continue
        plain = unicodedata.normalize("NFC", normal.casefold())
        if plain != character:
            folded[code] = sum(ord(part) << CHARACTER_BITS * i for i, part in enumerate(plain))
        elif not unicodedata.is_normalized("NFD", character):
            compositions.update(dict.fromkeys(_pairs_that_make(character), code))
    pairs, composed = np.array(sorted(compositions.items())).T.copy()
    return Alphabet(kinds, folded, pairs, composed)


def _kind_of(character: str, normal: str) -> int:
    first = normal[0]
    category = unicodedata.category(first)
    if category == "Cf" or first in _FILLERS:
        return INVISIBLE
    if category[0] in "CZ":
        return OTHER
    if category[0] in "PS":
        return COMMA if first in _COMMAS else STOP if first in _STOPS else SYMBOL
    if len(normal) > 1 and not _is_ligature(character, normal):
        return SYMBOL
    if category[0] == "M":
        return MARK
    if category == "Nd":
        return DIGIT
    if unicodedata.name(first, "").startswith(_UNSPACED_SCRIPTS):
        return UNSPACED
    return UPPER if first.isupper() else LOWER


def _is_ligature(character: str, normal: str) -> bool:
    """Tell a letter that stands for several, such as `ﬁ`, from a sign such as `™` or `½`."""
    are_letters = all(unicodedata.category(part)[0] in "LM" for part in character + normal)
    return are_letters and len(normal.casefold()) <= MAX_FOLDED


def _pairs_that_make(letter: str) -> list[int]:
    parts = unicodedata.normalize("NFD", letter)
    pairs = []
    for at, mark in enumerate(parts[1:], start=1):
        rest = unicodedata.normalize("NFC", parts[:at] + parts[at + 1 :])
        if len(rest) == 1 and unicodedata.normalize("NFC", rest + mark) == letter:
            pairs.append(ord(rest) << CHARACTER_BITS | ord(mark))
    return pairs

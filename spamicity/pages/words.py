"""Split a page's text into words, in any script."""

import codecs
from typing import NamedTuple

import numpy as np

from spamicity.kernels import Int32s, Int64s, kernel, step
from spamicity.pages.alphabet import (
    CHARACTER_BITS,
    DIGIT,
    INVISIBLE,
    KINDS,
    MARK,
    MAX_FOLDED,
    OTHER,
    UNSPACED,
    UPPER,
    Alphabet,
)
from spamicity.pages.hashes import mix
from spamicity.pages.html.characters import BACKSLASH, QUOTE, SPACE, look_up
from spamicity.pages.html.output import CHARACTER, IN_LINK, IN_TITLE

WORDS, LETTERS, LINKED, TITLED, CAPITALIZED, ALL_CAPITALS, NUMBERS = range(KINDS, KINDS + 7)
"""These are the places in `Words.counts` after those of the kinds of character."""

MAX_TERM_LETTERS = 30
_SHAPE_ITEMS = 1000
_SHORT_WORD_LETTERS = 3
_PROSE_CHARACTERS = 60


class Words(NamedTuple):
    """The words of a text, and its terms.

    A term is a word, or in a script without spaces each pair of neighbouring letters.
    """

    term_hashes: Int64s
    term_spans: Int32s
    """(terms, 2): where each term starts and ends in `letters`."""
    letters: Int32s
    shape: Int32s
    """The start of the text: each sign as itself, and each word as its class, negated."""
    counts: Int64s
    """How many signs of each kind lie between the words, then WORDS and so on."""


def as_str(code_points: Int32s) -> str:
    return codecs.utf_32_le_decode(code_points.tobytes())[0]


@kernel
def words_of(text: Int32s, contexts: int, tables: Alphabet) -> Words:
    """Find the words that have any of these contexts, in NFKC and folded case."""
    hashes, spans = np.empty(len(text), np.int64), np.empty((len(text), 2), np.int32)
    letters, shape = np.empty(MAX_FOLDED * len(text), np.int32), np.empty(len(text), np.int32)
    counts = np.zeros(NUMBERS + 1, np.int64)
    at = terms = items = start = previous_start = 0
    unspaced_run = 0  # How many letters of a script without spaces came in a row.
    while at < len(text):
        item = text[np.uint64(at)]
        kind = tables.kinds[item & CHARACTER] if item & contexts else OTHER
        if kind <= MARK:
            if OTHER < kind < INVISIBLE:
                counts[kind] += 1
                shape[items] = item & CHARACTER
                items += 1
            unspaced_run, at = 0, at + 1
            continue
        at, end, capitals = _read_word(text, at, kind == UNSPACED, tables, letters, start)
        word_class = _count_word(counts, item, kind, end - start, capitals)
        end = min(end, start + MAX_TERM_LETTERS)
        unspaced_run = unspaced_run + 1 if kind == UNSPACED else 0
        if unspaced_run < 2:
            shape[items], previous_start = -word_class, start
            items += 1
        elif unspaced_run == 2:
            terms -= 1  # The first pair takes the place of its first letter.
        term = np.uint64(terms)
        spans[term, 0], spans[term, 1] = previous_start, end
        hashes[term] = _hash(letters, previous_start, end)
        terms, previous_start, start = terms + 1, start, end
    return Words(hashes[:terms], spans, letters, shape[: min(items, _SHAPE_ITEMS)], counts)


@step
def _read_word(
    text: Int32s, at: int, is_unspaced: bool, tables: Alphabet, letters: Int32s, start: int
) -> tuple[int, int, int]:
    """Fold a word into `letters`. Return its ends in `text` and `letters`, and its capitals."""
    end, capitals = start, 0
    while at < len(text):
        character = text[np.uint64(at)] & CHARACTER
        kind = tables.kinds[character]
        if kind < INVISIBLE or (kind > MARK and end > start and (is_unspaced or kind == UNSPACED)):
            break
        at += 1
        capitals += kind == UPPER
        parts = tables.folded[character]
        if kind > MARK and parts <= CHARACTER:  # Nearly every letter folds to one letter.
            letters[np.uint64(end)] = parts or character
            end += 1
            continue
        parts = 0 if kind == INVISIBLE else parts or character
        if kind == MARK:
            letter = look_up(
                tables.pairs, tables.composed, letters[end - 1] << CHARACTER_BITS | parts
            )
            if letter:
                parts, end = letter, end - 1
        while parts:
            letters[end] = parts & CHARACTER
            parts, end = parts >> CHARACTER_BITS, end + 1
    return at, end, capitals


@step
def _count_word(counts: Int64s, first: int, first_kind: int, length: int, capitals: int) -> int:
    """Count a word, and return its class: its first letter's kind, its case and its length."""
    is_all_capitals = capitals == length and length > 1
    counts[WORDS] += 1
    counts[LETTERS] += length
    counts[LINKED] += first & IN_LINK != 0
    counts[TITLED] += first & IN_TITLE != 0
    counts[CAPITALIZED] += first_kind == UPPER and not is_all_capitals
    counts[ALL_CAPITALS] += is_all_capitals
    counts[NUMBERS] += first_kind == DIGIT
    return 4 * first_kind + 2 * is_all_capitals + (length <= _SHORT_WORD_LETTERS)


@step
def _hash(letters: Int32s, start: int, end: int) -> int:
    value = 0
    for at in range(start, end):
        value = mix(value, letters[np.uint64(at)])
    value = mix(value, 0)
    return value ^ value >> 29


@kernel
def excerpt(text: Int32s, context: int, size: int) -> Int32s:
    """Return some of the text that has this context, in at most `size` bytes of JSON."""
    start = _start_of_prose(text, context)
    chosen, length = np.empty(size, np.int32), 0
    for item in text[start:]:
        character = item & CHARACTER
        size -= 1 + (character in (QUOTE, BACKSLASH) or character >= 0x80)
        size -= (character >= 0x800) + (character >= 0x10000)
        if size < 0 or not (item & context or item == SPACE):
            break
        chosen[length] = character
        length += 1
    return chosen[:length]


@step
def _start_of_prose(text: Int32s, context: int) -> int:
    """Find the first long run of text that is not in a link, or else the first text."""
    first, start = len(text), 0
    for at in range(len(text)):
        if text[at] & context:
            first = min(first, at)
        if text[at] & ~CHARACTER != context and text[at] != SPACE:
            start = at + 1
        elif at - start >= _PROSE_CHARACTERS:
            return start
    return first

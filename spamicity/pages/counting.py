"""Kernels that count a text's terms and shapes, and spell the commonest terms."""

import secrets

import numpy as np

from spamicity.kernels import Int32s, Int64s, kernel
from spamicity.pages.hashes import SMALL_SET, add, mix, times
from spamicity.pages.html.characters import SPACE
from spamicity.pages.words import MAX_TERM_LETTERS, Words

SALT = secrets.randbits(63) | 1
"""No result depends on it. It keeps a page from choosing words that crowd a hash table."""

_MAX_COUNT = 255
"""Terms that are more frequent than this rank as equals."""


@kernel
def commonest_terms(words: Words, limit: int, salt: int) -> tuple[Int32s, int, int]:
    """Spell the commonest terms, each with a space after it. Of two equals, the earlier is first.

    Also return the number of distinct terms, and the count of the commonest.
    """
    hashes, spans, letters = words.term_hashes, words.term_spans, words.letters
    counts = count_at_first_place(hashes, salt)
    terms_with_count = np.zeros(_MAX_COUNT + 1, np.int64)
    top_count = 0
    for count in counts:
        terms_with_count[min(count, _MAX_COUNT)] += 1
        top_count = max(top_count, count)

    # This is a counting sort: each count gets the next places, the highest count first.
    next_place, distinct = terms_with_count, 0
    for count in range(_MAX_COUNT, 0, -1):
        next_place[count], distinct = distinct, distinct + terms_with_count[count]
    next_place[0] = distinct
    order = np.empty(len(hashes), np.int32)
    for term in range(len(hashes)):
        count = min(counts[term], _MAX_COUNT)
        order[next_place[count]] = term
        next_place[count] += 1

    spelt, length = np.empty(limit * (2 * MAX_TERM_LETTERS + 1), np.int32), 0
    for term in order[: min(limit, distinct)]:
        for at in range(spans[term, 0], spans[term, 1]):
            spelt[length] = letters[at]
            length += 1
        spelt[length] = SPACE
        length += 1
    return spelt[:length], distinct, top_count


@kernel
def shapes_of(shape: Int32s, salt: int) -> Int64s:
    """Return the set of the runs of four items in a text's shape, with their rough counts.

    It tells sentences from lists of keywords, whatever the language.
    """
    bits = np.zeros(SMALL_SET, np.int64)
    runs = np.empty(max(len(shape) - 3, 0), np.int64)
    for at in range(len(runs)):
        runs[at] = mix(mix(mix(shape[at], shape[at + 1]), shape[at + 2]), shape[at + 3])
    counts = count_at_first_place(runs, salt)
    for at in range(len(runs)):
        reached = 1
        while reached <= counts[at]:  # A run adds one member for each doubling of its count.
            add(bits, mix(runs[at], reached))
            reached *= 2
    return bits


@kernel
def count_at_first_place(hashes: Int64s, salt: int) -> Int32s:
    """Return how often each hash occurs, at its first place. Its other places get 0."""
    bits = 4
    while 1 << bits < 3 * len(hashes):
        bits += 1
    mask = (1 << bits) - 1
    slots = np.zeros(mask + 1, np.int32)  # Each holds 1 more than a hash's first place, or 0.
    counts = np.zeros(len(hashes), np.int32)
    for at in range(len(hashes)):
        slot = times(hashes[at], salt) >> 64 - bits & mask
        while slots[slot] and hashes[slots[slot] - 1] != hashes[at]:
            slot = slot + 1 & mask
        slots[slot] = slots[slot] or at + 1
        counts[slots[slot] - 1] += 1
    return counts

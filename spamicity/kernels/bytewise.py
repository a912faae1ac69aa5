"""Steps that read a text's bytes inside a kernel, one or eight at a time."""

import numpy as np

from spamicity.kernels import Bytes, step

WORD = 8
EACH_BYTE = 0x0101010101010101


@step
def byte_at(text: Bytes, at: int) -> int:
    """Read one byte. An unsigned index spares numba the check for counting from the end."""
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@step
def word_at(text: Bytes, at: int) -> int:
    """Read eight bytes in one load, the first lowest, with zeros past the text's end."""
    word = 0
    if at + WORD <= len(text):
        for offset in range(WORD):
            word |= byte_at(text, at + offset) << 8 * offset
    else:
        for offset in range(len(text) - at):
            word |= byte_at(text, at + offset) << 8 * offset
    return word


@step
def first_bytes(word: int, count: int) -> int:
    """Move from 0 to 8 of a word's first bytes to its end, and drop the others."""
    half = 4 * (WORD - count)  # One shift by 64 would be undefined.
    return word << half << half


@step
def bytes_below(word: int, limit: int) -> int:
    """Give a word that is 0 only if no byte of this one is below `limit`, which is at most 128."""
    return ((word - limit * EACH_BYTE) & ~word) >> 7 & EACH_BYTE


@step
def are_equal(text: Bytes, at: int, other: Bytes, other_at: int, length: int) -> bool:
    while length > WORD:
        if word_at(text, at) != word_at(other, other_at):
            return False
        at, other_at, length = at + WORD, other_at + WORD, length - WORD
    return not first_bytes(word_at(text, at) ^ word_at(other, other_at), length)

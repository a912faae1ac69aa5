"""Steps that read a text's bytes inside a kernel, one or eight at a time."""

import numpy as np

from spamicity.kernels import Bytes, step

WORD = 8


@step
def byte_at(text: Bytes, at: int) -> int:
    """An unsigned index spares numba the check for counting from the end."""
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@step
def word_at(text: Bytes, at: int) -> int:
    """Eight bytes, the first lowest, with zeros past the text's end. It compiles to one load."""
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
    """From 0 to 8 of a word's first bytes, moved to its end. One shift by 64 would be undefined."""
    half = 4 * (WORD - count)
    return word << half << half


@step
def are_equal(text: Bytes, at: int, other: Bytes, other_at: int, length: int) -> bool:
    while length > WORD:
        if word_at(text, at) != word_at(other, other_at):
            return False
        at, other_at, length = at + WORD, other_at + WORD, length - WORD
    return not first_bytes(word_at(text, at) ^ word_at(other, other_at), length)

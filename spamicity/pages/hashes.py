"""Sketches of sets by their smallest hashes, which are written as tokens of three characters.

Similar sets share many of their smallest hashes, and the sketch of a union follows from the
sketches of its parts (Broder, 1997).
"""

from collections.abc import Sequence

import numpy as np

from spamicity.kernels import Bytes, Int64s, kernel, step
from spamicity.kernels.bytewise import byte_at
from spamicity.kernels.searching import find_part, lowest_bit

# These are the printable characters that mean nothing to JSON, CSV, HTML or the terms' own syntax.
_DIGITS = np.array([byte for byte in range(0x21, 0x7F) if byte not in b"\"&',:<>\\`"], np.uint8)
_BASE = len(_DIGITS)
_GRAM_BYTES = 4
_HASH_BITS = 19
_TOKEN_BYTES = 4
_SPACE = ord(" ")

SMALL_SET, _LARGE_SET = (1 << 17) // 64, (1 << _HASH_BITS) // 64
"""A set is an array of so many words, with a bit for each hash."""
MIXER = 0x2545F4914F6CDD1D
"""The top bits of a product with this odd number depend on all bits of the other factor."""


@step
def times(first: int, second: int) -> int:
    """Multiply, and keep the last 64 bits. In numba, an overflow of signed numbers is undefined."""
    return np.int64(np.uint64(first) * np.uint64(second))  # type: ignore[return-value]


@step
def mix(first: int, second: int) -> int:
    """Combine a hash with one more value."""
    return times(first, MIXER) ^ second


@step
def add(bits: Int64s, value: int) -> None:
    """Add a value to a set, by a hash from the top bits of a product."""
    number = times(value, MIXER) >> 64 - _HASH_BITS & 64 * len(bits) - 1
    bits[np.uint64(number >> 6)] |= 1 << (number & 63)


def union(sketches: Sequence[bytes], limit: int) -> bytes:
    """Return the sketch of a union. Tokens sort as their hashes do."""
    if len(sketches) == 1:
        return sketches[0]
    tokens = np.sort(np.frombuffer(b"".join(sketches), ">u4").astype(np.uint32))
    is_new = np.ones(len(tokens), bool)
    is_new[1:] = tokens[1:] != tokens[:-1]
    return tokens[is_new][:limit].astype(">u4").tobytes()


@kernel
def sketch(bits: Int64s, limit: int) -> Bytes:
    """Spell the smallest hashes of a set, in order, each with a space after it."""
    used_words, used, word = np.empty(limit, np.int64), 0, 0
    while used < limit and word < len(bits):  # A branch on each word would often be missed.
        used_words[np.uint64(used)] = word
        used += bits[word] != 0
        word += 1
    tokens, count = np.empty((limit, _TOKEN_BYTES), np.uint8), 0
    for word in used_words[:used]:
        rest = bits[word]
        while rest and count < limit:
            _spell(tokens[count], 64 * word + lowest_bit(rest))
            rest ^= rest & times(rest, -1)
            count += 1
    return tokens[:count]


@step
def _spell(token: Bytes, number: int) -> None:
    number &= (1 << _HASH_BITS) - 1  # Dividing is quicker when the number cannot be negative.
    token[0] = _DIGITS[number // (_BASE * _BASE)]
    token[1] = _DIGITS[number // _BASE % _BASE]
    token[2] = _DIGITS[number % _BASE]
    token[3] = _SPACE


@kernel
def four_grams(data: Bytes, first_name: Bytes, second_name: Bytes) -> Int64s:
    """Return the set of all runs of four bytes, as in Cormack, Smucker and Clarke (2011).

    Runs that overlap either name are left out.
    """
    bits = np.zeros(_LARGE_SET, np.int64)
    start, first_at, second_at = 0, -1, -1
    while start < len(data):
        earliest = start + _GRAM_BYTES - 1  # The last byte of the first run.
        if first_at < earliest:
            first_at = _find_name(data, first_name, earliest)
        if second_at < earliest:
            second_at = _find_name(data, second_name, earliest)
        end = min(first_at, second_at)
        for at in range(start, end - _GRAM_BYTES + 1):
            add(bits, _gram_at(data, at))
        start = end + len(first_name if first_at == end else second_name)
    return bits


@step
def _find_name(data: Bytes, name: Bytes, at: int) -> int:
    return find_part(data, name, at) if len(name) >= _GRAM_BYTES else len(data)


@step
def _gram_at(data: Bytes, at: int) -> int:
    gram = 0
    for offset in range(_GRAM_BYTES):
        gram |= byte_at(data, at + offset) << 8 * offset
    return gram

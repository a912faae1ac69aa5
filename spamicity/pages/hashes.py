"""Sketches of sets by their smallest hashes, which are written as tokens of three characters.

Similar sets share many of their smallest hashes, and the sketch of a union follows from the
sketches of its parts (Broder, 1997).
"""

from collections.abc import Sequence

import numpy as np

from spamicity.kernels import Bytes, Int64s, kernel, step
from spamicity.kernels.bytewise import WORD, are_equal, word_at

# These are the printable characters that mean nothing to JSON, CSV, HTML or the terms' own syntax.
_DIGITS = np.array([byte for byte in range(0x21, 0x7F) if byte not in b"\"&',:<>\\`"], np.uint8)
_BASE = len(_DIGITS)
_GRAM_BYTES, _GRAMS_IN_A_WORD, _GRAM = 4, 5, 0xFFFFFFFF
_HASH_BITS = 19
_TOKEN_BYTES = 4
_SPACE = ord(" ")

SMALL_SET, LARGE_SET = 1 << 17, 1 << _HASH_BITS
MIXER = 0x2545F4914F6CDD1D
"""The top bits of a product with this odd number depend on all bits of the other factor."""


def empty_set(size: int) -> Int64s:
    """Return a bit for each of `size` hashes, which is SMALL_SET or LARGE_SET."""
    return np.zeros(size // 64, np.int64)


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


def four_grams(data: bytes, first_name: bytes, second_name: bytes) -> Int64s:
    """Return the set of all runs of four bytes, as in Cormack, Smucker and Clarke (2011).

    Runs that overlap either name are left out.
    """
    bits = empty_set(LARGE_SET)
    _add_four_grams(
        bits, *(np.frombuffer(part, np.uint8) for part in (data, first_name, second_name))
    )
    return bits


def sketch(bits: Int64s, limit: int) -> bytes:
    """Spell the smallest hashes of a set, in order, each with a space after it."""
    return _smallest(bits, limit).tobytes()


def union(sketches: Sequence[bytes], limit: int) -> bytes:
    """Return the sketch of a union. Tokens sort as their hashes do."""
    if len(sketches) == 1:
        return sketches[0]
    tokens = np.sort(np.frombuffer(b"".join(sketches), ">u4").astype(np.uint32))
    is_new = np.ones(len(tokens), bool)
    is_new[1:] = tokens[1:] != tokens[:-1]
    return tokens[is_new][:limit].astype(">u4").tobytes()


@kernel
def _add_four_grams(bits: Int64s, data: Bytes, first_name: Bytes, second_name: Bytes) -> None:
    starts = word_at(first_name, 0) & _GRAM, word_at(second_name, 0) & _GRAM
    at = 0
    while at + _GRAM_BYTES <= len(data):
        # A name that starts at the last byte of a run overlaps it.
        word, ahead = word_at(data, at), word_at(data, at + _GRAM_BYTES - 1)
        if at + WORD <= len(data) and not _holds_either(ahead, starts):
            for offset in range(_GRAMS_IN_A_WORD):  # One load for several is much faster.
                add(bits, word >> 8 * offset & _GRAM)
            at += _GRAMS_IN_A_WORD
            continue
        rest = data[at + _GRAM_BYTES - 1 :]
        name_length = _length_if_first(rest, first_name) or _length_if_first(rest, second_name)
        if name_length:
            at += _GRAM_BYTES - 1 + name_length
        else:
            add(bits, word & _GRAM)
            at += 1


@step
def _holds_either(word: int, grams: tuple[int, int]) -> bool:
    found = False
    for offset in range(_GRAMS_IN_A_WORD):
        gram = word >> 8 * offset & _GRAM
        found |= (gram == grams[0]) | (gram == grams[1])
    return found


@step
def _length_if_first(data: Bytes, name: Bytes) -> int:
    """Return the length of the name if the data starts with it, or else 0."""
    is_first = _GRAM_BYTES <= len(name) <= len(data) and are_equal(data, 0, name, 0, len(name))
    return len(name) if is_first else 0


@kernel
def _smallest(bits: Int64s, limit: int) -> Bytes:
    tokens = np.empty(_TOKEN_BYTES * limit, np.uint8)
    length = 0
    for word, rest in enumerate(bits):
        while rest:
            if length == len(tokens):
                return tokens
            lowest = rest & times(rest, -1)
            rest ^= lowest
            number = (64 * word + _bit_number(lowest)) % LARGE_SET  # Dividing is then quicker.
            tokens[length] = _DIGITS[number // (_BASE * _BASE)]
            tokens[length + 1] = _DIGITS[number // _BASE % _BASE]
            tokens[length + 2] = _DIGITS[number % _BASE]
            tokens[length + 3] = _SPACE
            length += _TOKEN_BYTES
    return tokens[:length]


@step
def _bit_number(bit: int) -> int:
    """Return n for 2**n, from the exponent of the nearest float."""
    return (np.float64(bit).view(np.int64) >> 52 & 0x7FF) - 1023  # type: ignore[return-value]

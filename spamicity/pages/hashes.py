"""Sketches of sets by their smallest hashes, which are written as tokens of three characters.

Similar sets share many of their smallest hashes, and the sketch of a union follows from the
sketches of its parts (Broder, 1997).
"""

from collections.abc import Sequence

import numpy as np

from spamicity.kernels import Bytes, Int64s, kernel, step
from spamicity.kernels.bytewise import byte_at

# These are the printable characters that mean nothing to JSON, CSV, HTML or the terms' own syntax.
_DIGITS = np.array([byte for byte in range(0x21, 0x7F) if byte not in b"\"&',:<>\\`"], np.uint8)
_BASE = len(_DIGITS)
_HASHES = _BASE**3
_TOKEN_BYTES = 4
_SPACE = ord(" ")


def empty_set() -> Int64s:
    """Return a bit for each hash."""
    return np.zeros(_HASHES // 64 + 1, np.int64)


@step
def add(bits: Int64s, value: int) -> None:
    mixed = value * 0x2545F4914F6CDD1D >> 32 & 0xFFFFFFFF
    number = mixed * _HASHES >> 32
    bits[np.uint64(number >> 6)] |= 1 << (number & 63)


def four_grams(data: bytes) -> Int64s:
    """Return the set of all runs of four bytes, as in Cormack, Smucker and Clarke (2011)."""
    bits = empty_set()
    _add_four_grams(bits, np.frombuffer(data, np.uint8))
    return bits


def sketch(bits: Int64s, limit: int) -> bytes:
    """Spell the smallest hashes of a set, in order, each with a space after it."""
    return _smallest(bits, limit).tobytes()


def union(sketches: Sequence[bytes], limit: int) -> bytes:
    if len(sketches) == 1:
        return sketches[0]
    tokens = np.sort(np.frombuffer(b"".join(sketches), ">u4").astype(np.uint32))
    is_new = np.ones(len(tokens), bool)
    is_new[1:] = tokens[1:] != tokens[:-1]
    return tokens[is_new][:limit].astype(">u4").tobytes()


@kernel
def _add_four_grams(bits: Int64s, data: Bytes) -> None:
    gram = 0
    for at in range(len(data)):
        gram = (gram << 8 | byte_at(data, at)) & 0xFFFFFFFF
        if at >= 3:
            add(bits, gram)


@kernel
def _smallest(bits: Int64s, limit: int) -> Bytes:
    tokens = np.empty(_TOKEN_BYTES * limit, np.uint8)
    length = 0
    for word in range(len(bits)):
        rest = bits[word]
        while rest and length < len(tokens):
            lowest = rest & -rest
            rest ^= lowest
            number = 64 * word + _bit_number(lowest)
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

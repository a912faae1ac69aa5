"""Choose partitions as the Java client does, for a whole batch of keys at once."""

from collections.abc import Sequence

import numpy as np

from spamicity.kernels import Bytes, Int64s, kernel

_SEED = 0x9747B28C
_MULTIPLIER = 0x5BD1E995
_LOW_32 = 0xFFFFFFFF


def partitions_of(keys: Sequence[bytes], count: int) -> Int64s:
    lengths = np.fromiter(map(len, keys), np.int64, len(keys))
    return _positive_hashes(np.frombuffer(b"".join(keys), np.uint8), lengths) % count


@kernel
def _positive_hashes(joined: Bytes, lengths: Int64s) -> Int64s:
    hashes = np.empty(len(lengths), np.int64)
    start = 0
    for index, length in enumerate(lengths):
        hashes[index] = _murmur2(joined[start : start + length]) & 0x7FFFFFFF
        start += length
    return hashes


@kernel
def _murmur2(key: Bytes) -> int:
    state = _SEED ^ len(key)
    for start in range(0, len(key), 4):
        size = min(4, len(key) - start)
        word = 0
        for offset in range(size):
            word |= int(np.int64(key[start + offset])) << 8 * offset
        if size == 4:
            word = _mixed(word)
            state = _mixed(state) ^ _mixed(word ^ word >> 24)
        else:
            state = _mixed(state ^ word)
    state = _mixed(state ^ state >> 13)
    return state ^ state >> 15


@kernel
def _mixed(word: int) -> int:
    return word * _MULTIPLIER & _LOW_32

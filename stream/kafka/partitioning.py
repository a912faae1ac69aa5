"""Choose partitions as the Java client does, for a whole batch of keys at once."""

from collections.abc import Sequence

import numpy as np

from spamicity.kernels import Bytes, Int64s, kernel, step
from spamicity.kernels.bytewise import word_at
from spamicity.records.messages import Messages, Spans

_SEED = 0x9747B28C
_MULTIPLIER = 0x5BD1E995
_LOW_32 = 0xFFFFFFFF


def partitions_of(keys: Sequence[bytes], count: int) -> Int64s:
    joined = Messages.of_values(keys)
    return partitions_at(joined.array, joined.values, count)


@kernel
def partitions_at(data: Bytes, keys: Spans, count: int) -> Int64s:
    """Choose the partitions of keys that lie in one buffer."""
    partitions = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        partitions[row] = (_murmur2(data, keys[row, 0], keys[row, 1]) & 0x7FFFFFFF) % count
    return partitions


@step
def _murmur2(data: Bytes, at: int, end: int) -> int:
    state = _SEED ^ end - at
    while at + 4 <= end:
        word = _mixed(word_at(data, at))
        state, at = _mixed(state) ^ _mixed(word ^ word >> 24), at + 4
    if at < end:
        state = _mixed(state ^ word_at(data, at) & (1 << 8 * (end - at)) - 1)
    state = _mixed(state ^ state >> 13)
    return state ^ state >> 15


@step
def _mixed(word: int) -> int:
    return word * _MULTIPLIER & _LOW_32

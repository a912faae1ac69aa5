"""The hosts that a tree learns from, laid out for the kernels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamicity.kernels import Float32s, Int64s

Hosts = NDArray[np.uint32]
Features = NDArray[np.uint32]
"""Both are indexes into a sample. Being unsigned, they spare numba a test for negative ones."""

BIT = 2**30
"""Information is counted in fixed point, where sums are exact and comparisons are quick."""


class Sample(NamedTuple):
    columns: Float32s
    """(features, hosts)"""
    order: Hosts
    """(features, hosts) The hosts by ascending value, with missing values last."""
    first_spam: int
    """Normal hosts come first, so a host's index tells its class."""
    n_log_n: Int64s
    """(hosts + 1,) n log2 n, in units of 1 / BIT."""


def n_log_n_table(hosts: int) -> Int64s:
    n = np.arange(hosts + 1)
    return np.asarray(np.round(n * np.log2(np.maximum(n, 1)) * BIT), np.int64)
